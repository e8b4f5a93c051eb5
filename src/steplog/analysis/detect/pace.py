"""How fast a journal goes: its rhythm, and a lasting slowdown."""

from statistics import median
from typing import Any

import polars as pl

from steplog.analysis.detect.curve import block_medians, parting, quantile
from steplog.analysis.digest import Note, Rhythm
from steplog.analysis.phrases import apart

SLOWDOWNS = ((1.5, 60.0), (2.5, 2.0))
"""Pairs of how many times slower, and for how many seconds at least."""
LEAST_SHARE = 0.15
LEAST_POINTS = 30

_BLOCKS = 60


def rhythm(records: pl.DataFrame) -> Rhythm:
    """From `elapsed` and `time` in file order. `elapsed` leaves out the time between attempts."""
    gaps = records["elapsed"].diff()
    usual: Any = gaps.filter(gaps > 0).median()
    longest: Any = gaps.max()
    last: Any = records["time"].max()
    return {"records": len(gaps), "usual": usual or 0.0, "longest": longest or 0.0, "last": last}


def paces(steps: pl.Series, elapsed: pl.Series) -> pl.Series:
    """The seconds that a step took, between each two points."""
    count = len(steps) - 1
    return (elapsed.slice(1) - elapsed.head(count)) / (steps.slice(1) - steps.head(count))


def slowdown(steps: pl.Series, elapsed: pl.Series) -> Note | None:
    """It goes by medians, so that pauses for evaluation or checkpoints count for nothing."""
    if len(steps) < LEAST_POINTS or elapsed.null_count():
        return None
    if elapsed[-1] - elapsed[0] < min(seconds for _, seconds in SLOWDOWNS):
        return None
    pace, width = paces(steps, elapsed), max(5, len(steps) // _BLOCKS)
    levels = block_medians(pace, width)
    least = max(2, round(LEAST_SHARE * len(levels)))
    fast, slow = min(median(levels[:least]), median(levels[:-least])), median(levels[-least:])
    if not 0 < fast * min(ratio for ratio, _ in SLOWDOWNS) <= slow:
        return None
    between = (fast * slow) ** 0.5
    cut = parting(levels, between)
    if not least <= cut <= len(levels) - least:
        return None
    fast, slow = median(levels[:cut]), median(levels[cut:])
    if quantile(levels[cut:], 0.1) <= max(quantile(levels[:cut], 0.75), fast * 1.25):
        return None
    first = (cut - 1) * width
    place = first + parting(pace.slice(first, 2 * width).to_list(), between)
    lasted = elapsed[-1] - elapsed[place]
    if fast <= 0 or not any(slow >= fast * n and lasted >= seconds for n, seconds in SLOWDOWNS):
        return None
    step, (before, after) = steps[place + 1], apart(1 / fast, 1 / slow)
    text = f"Training slowed from {before} to {after} steps a second at step {step:,}"
    return Note("slowdown", "warning", None, step, f"{text}, and stayed that slow")
