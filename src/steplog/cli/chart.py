"""Series as charts made of characters."""

import math
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from steplog.cli import screen
from steplog.progress.text import number
from steplog.records.errors import require

if TYPE_CHECKING:
    import polars as pl

_COLOURS = ("blue", "yellow", "green", "magenta", "cyan", "red")
_PLOTEXT_COLOURS = (4, 3, 2, 5, 6, 1)
_MARKS = "*o+x#@%&"
_ASCII_FRAME = str.maketrans("─│┌┐└┘┤├┬┴┼", "-|+++++++++")
MOST_LINES = len(_COLOURS)


def sparkline(series: "pl.DataFrame", width: int) -> str:
    """Each span's median, or its extreme where that stands out as a spike. `!` is a NaN."""
    import polars as pl

    from steplog.analysis.reduction import bucket

    value = pl.col("value").cast(pl.Float64) / 4  # so that no difference overflows
    finite = value.filter(value.is_finite())
    spans = series.group_by(bucket("step", min(width, series.height))).agg(
        middle=finite.median(), low=finite.min(), high=finite.max(), bad=(~value.is_finite()).any()
    )
    rows = spans.sort("_bucket").select("middle", "low", "high", "bad").rows()
    reaches = sorted(max(hi - m, m - lo) for m, lo, hi, _ in rows if m is not None)
    noise = 3 * reaches[len(reaches) // 2] if reaches else 0
    picks = [
        m if m is None or max(hi - m, m - lo) <= noise else lo if m - lo > hi - m else hi
        for m, lo, hi, _ in rows
    ]
    known = [pick for pick in picks if pick is not None]
    low, span = min(known, default=0), max(known, default=0) - min(known, default=0)
    levels = "▁▂▃▄▅▆▇█" if screen.has_unicode() else "_.-=+*#@"
    return "".join(
        "!" if row[3] else levels[round(7 * ((pick - low) / span)) if span else 0]
        for pick, row in zip(picks, rows, strict=True)
    )


def chart(
    lines: Mapping[str, "pl.DataFrame"], width: int, height: int, *, log: bool = False
) -> list[str]:
    """Up to MOST_LINES series of finite values, with a legend. With `log`, they are above 0."""
    from steplog.analysis.reduction import extremes

    plotext = require("plotext", "view", "a chart")
    figure = plotext.figure
    figure.clear()
    plotext.terminal.limit(False, False)
    figure.theme("colorless")
    figure.plot_size(width, height)
    drawn = {name: extremes(rows, 2 * width) for name, rows in lines.items() if rows.height}
    steps = [step for rows in drawn.values() for step in rows["step"]]
    scale: Any = math.log10 if log else float
    values = [scale(value) for rows in drawn.values() for value in rows["value"]]
    if not values:
        return ["(no points)"]
    # Plotext is given 0 to 1 on both axes: its own arithmetic fails on very large or close values.
    x, y = _Axis(min(steps), max(steps)), _Axis(min(values), max(values))
    fine = screen.has_unicode() and (screen.has_colour() or len(drawn) == 1)
    legend: list[tuple[str, str, str]] = []
    for position, (name, rows) in reversed(list(enumerate(drawn.items()))):  # the best on top
        symbol = "braille" if fine else _MARKS[position]
        marker = plotext.marker(symbol, _PLOTEXT_COLOURS[position])
        places = [x.place(s) for s in rows["step"]], [y.place(scale(v)) for v in rows["value"]]
        figure.draw(figure.signal(*places, marker=marker).lines().density("full"))
        legend.insert(0, ("──" if fine else symbol * 2, _COLOURS[position], screen.clean(name)))
    x_ticks = sorted({round(tick) for tick in x.ticks(max(2, width // 16))})
    about = max(2, min(6, height // 3))
    y_ticks = _log_ticks(min(values), max(values), about) if log else y.ticks(about)
    figure.ruler("x").lim(0, 1).ticks(list(map(x.place, x_ticks)), list(map(number, x_ticks)))
    heights = [min(max(y.place(scale(tick)), 0), 1) for tick in y_ticks]
    figure.ruler("y").lim(0, 1).ticks(heights, _labels(y_ticks))
    picture = figure.build().string(colorless=not screen.has_colour())
    picture = picture if screen.has_unicode() else picture.translate(_ASCII_FRAME)
    return [row.rstrip() for row in picture.splitlines()] + _legend(legend, width)


class _Axis:
    def __init__(self, low: float, high: float) -> None:
        self._low, self._high = low, high

    def place(self, value: float) -> float:
        span = self._high / 2 - self._low / 2
        return (value / 2 - self._low / 2) / span if span else 0.5

    def ticks(self, about: int) -> list[float]:
        """Round values, or the two ends where too few of those fall between them."""
        rough = self._high / about - self._low / about
        if not 1e-300 < rough < 1e300:
            return list(dict.fromkeys([self._low, self._high]))
        unit = 10.0 ** math.floor(math.log10(rough))
        gap = next(unit * n for n in (1, 2, 5, 10) if unit * n >= 0.8 * rough)
        first, last = math.ceil(self._low / gap), math.floor(self._high / gap)
        if last <= first:
            return [self._low, self._high]
        return [n * gap for n in range(first, last + 1)]


def _log_ticks(low: float, high: float, about: int) -> list[float]:
    """Round values between two powers of ten."""
    low, high = (min(max(end, -307), 308) for end in (low, high))
    if high - low < 1:
        return _Axis(10**low, 10**high).ticks(about)
    powers = range(math.floor(low), math.floor(high) + 1)
    digits = (1, 3) if high - low < about / 2 else (1,)
    ticks = [d * 10.0**p for p in powers for d in digits if low <= math.log10(d) + p <= high]
    return ticks[:: math.ceil(len(ticks) / about)]


def _labels(values: Sequence[float]) -> list[str]:
    """With as many digits as tell them apart."""
    options = ([f"{value:.{digits}g}" for value in values] for digits in range(4, 18))
    return next((each for each in options if len(set(each)) == len(values)), list(map(str, values)))


def _legend(entries: Sequence[tuple[str, str, str]], width: int) -> list[str]:
    rows, used = [""], 0
    for symbol, colour, name in entries:
        name = screen.fit(name, width - 5, middle=True)
        size = screen.width_of(name) + 5
        if used + size > width:
            rows, used = [*rows, ""], 0
        rows[-1] += f"  {screen.paint(symbol, colour)} {name}"
        used += size
    return rows
