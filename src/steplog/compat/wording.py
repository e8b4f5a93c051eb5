"""How the progress drop-ins spell times, speeds and metrics. People grep these."""

import re
from collections import Counter
from collections.abc import Mapping
from numbers import Real

from steplog.monitors import gpu
from steplog.progress import console
from steplog.progress.model import Count
from steplog.records.errors import printable

UNKNOWN = "?"
UNNAMED = "Unnamed Experiment"

_LONGEST = 500
_ASCII = {"→": "->", "█": "#"}
_EMOJI = re.compile("[🚀✅📝📌⌛]\ufe0f? ?")
_LAST_PART = re.compile(r"[^/]*(/dataloader_idx_\d+)?$")


def encodable(text: str) -> str:
    """`text` with ASCII for its arrows and bars, and no emoji, if stdout cannot encode it."""
    if console.can_show("🚀", "stdout"):
        return text
    return _EMOJI.sub("", text).translate(str.maketrans(_ASCII))


def say(*lines: str) -> None:
    """Print whole lines to stdout."""
    console.write(encodable("".join(f"{line}\n" for line in lines)), "stdout")


def plain(value: object) -> str:
    """A user's name, value or message, on one line."""
    return printable(str(value), _LONGEST)


def clock_time(seconds: float | None) -> str:
    """`04:05` or `25:04:05`."""
    if seconds is None:
        return UNKNOWN
    hours, minute, second = _split(seconds)
    return (f"{hours:02}:" if hours else "") + f"{minute:02}:{second:02}"


def unit_time(seconds: float | None) -> str:
    """`36s`, `7m 30s` or `25h 0m 5s`."""
    if seconds is None:
        return UNKNOWN
    hours, minute, second = _split(seconds)
    return (f"{hours}h {minute}m " if hours else f"{minute}m " if minute else "") + f"{second}s"


def _split(seconds: float) -> tuple[int, int, int]:
    minutes, second = divmod(round(seconds), 60)
    return *divmod(minutes, 60), second


def times(count: Count, arrow: str = "→") -> str:
    """Time spent and time left."""
    return f"{clock_time(count.elapsed)}{arrow}{clock_time(count.remaining)}"


def speed(rate: float | None) -> str:
    """`5.00it/s` or, under 1, `2.5s/it`."""
    if not rate:
        return f"{UNKNOWN}it/s"
    return f"{rate:.2f}it/s" if rate >= 1 else f"{1 / rate:.1f}s/it"


def readings(metrics: Mapping[str, object]) -> list[str]:
    """Sorted `name=value` pairs, each name cut to its last part unless two would collide."""
    # Lightning's own suffix for one of several loaders would be a name that says nothing.
    short = {name: match[0] for name in sorted(metrics) if (match := _LAST_PART.search(name))}
    uses = Counter(short.values())
    return [
        f"{plain(cut if uses[cut] == 1 else name)}={_number(metrics[name])}"
        for name, cut in short.items()
    ]


def _number(value: object) -> str:
    return f"{value:.3g}" if isinstance(value, Real) else plain(value)


def status(metrics: Mapping[str, object], message: object) -> str:
    """Peak GPU memory where a GPU is in use, the metrics, and the step's message."""
    peak = gpu.highest_peak()
    memory = [] if peak is None else [f"maxGPU={peak:.1f}GB"]
    note = "" if message is None else plain(message)
    return ", ".join(filter(None, [*memory, *readings(metrics), note]))
