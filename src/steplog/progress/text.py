"""Numbers and durations as short text."""

from itertools import islice

from steplog.progress.model import Count, Snapshot
from steplog.records.errors import printable


def number(value: float) -> str:
    """Integers in full, and floats to four significant digits."""
    if isinstance(value, bool):
        return str(value)
    if isinstance(value, int) or 1e4 <= abs(value) < 1e7:
        return f"{value:,.0f}" if isinstance(value, float) else f"{value:,}"
    return f"{value:.4g}"


def duration(seconds: float) -> str:
    """`04:05`, `3:04:05` or `2d 03:04:05`."""
    minutes, second = divmod(int(seconds), 60)
    hours, minute = divmod(minutes, 60)
    days, hour = divmod(hours, 24)
    lead = f"{days}d {hour:02}:" if days else f"{hour}:" if hour else ""
    return f"{lead}{minute:02}:{second:02}"


def speed(rate: float) -> str:
    """Items a second, or seconds an item when that is the larger number."""
    if rate < 1:
        return f"{1 / rate:,.1f} s/it"
    return f"{rate:,.0f} it/s" if rate >= 100 else f"{rate:.3g} it/s"


def fraction(count: Count) -> str:
    """`250/1,000`, or `250` with no total."""
    return f"{count.done:,}" if count.total is None else f"{count.done:,}/{count.total:,}"


def position(count: Count) -> str:
    """`250/1,000 (25%)`, or `250` with no total."""
    return fraction(count) + ("" if count.percent is None else f" ({count.percent}%)")


def timing(count: Count) -> list[str]:
    """Time spent, time left and speed, as far as they are known."""
    parts = [duration(count.elapsed)]
    if count.remaining:
        parts.append(f"{duration(count.remaining)} left")
    if count.rate:
        parts.append(speed(count.rate))
    return parts


def readings(snapshot: Snapshot, most: int) -> list[tuple[str, str]]:
    """Peak GPU memory, up to `most` metrics and a count of the rest, as names and values."""
    peak, metrics = snapshot.gpu_peak_gb, snapshot.metrics
    pairs = [] if peak is None else [("gpu_peak", f"{peak:.1f}GiB")]
    pairs += [(printable(name), number(value)) for name, value in islice(metrics.items(), most)]
    return pairs + ([("more", f"{len(metrics) - most:,}")] if len(metrics) > most else [])
