"""Why a healthy loss may rise: the learning rate was restarted, or it follows a moving target."""

from bisect import bisect_left
from itertools import accumulate

import polars as pl

from steplog.analysis.detect.curve import Curve, scatter
from steplog.analysis.detect.divergence import LEARNED

_DECAYED = 0.5
_SAME_PEAK = 1.05
_SPENT = 0.3
_GIVEN_BACK = 0.25

LEAST_SHARE_OF_RUN = 0.2
SETBACK, MOST_SETBACKS = 0.05, 0.15
"""A setback gives back this share of the progress, and this share of the levels may be one."""
_LEAST_LEVELS = 6


def restarted(rate: Curve, step: int, slack: int) -> bool:
    """Whether the rate rose around `step`, from a decayed value to no more than its earlier peak.

    `slack` is how many steps ahead of `step` the rise may lie.
    """
    first = max(0, bisect_left(rate.steps, step - slack) - 1)
    around = rate.values.slice(first, rate.place(step + slack) + 1 - first)
    if not first or len(around) < 2:
        return False
    frame = around.to_frame("rate").select(
        rose=(pl.col("rate").cum_min() < _DECAYED * pl.col("rate")).any(), top=pl.col("rate").max()
    )
    rose, top = frame.row(0)
    return bool(rose and top <= _SAME_PEAK * max(rate.part(0, first + 1)))


def overdue(rate: Curve, loss: Curve, step: int, low: float, end: float) -> bool:
    """Whether a loss that rose from `low` on a restart at `step` should have fallen, and has not.

    It should once the rate has decayed again, or the run has gone on for as long again.
    """
    top = max(loss.levels[loss.place(step) // loss.width :], default=end)
    if top - end > _GIVEN_BACK * (top - low):
        return False
    since = rate.values.slice(rate.place(step))
    since = since.slice(since.arg_max() or 0)
    decayed = len(since) > 0 and (since < _SPENT * since[0]).any()
    return bool(decayed or loss.steps[-1] - step >= step - loss.steps[0])


def fell_steadily(curve: Curve) -> bool:
    """Whether it stayed above zero and fell, with few setbacks, until it was at its lowest."""
    levels = curve.levels
    if len(levels) < _LEAST_LEVELS:
        return False
    fall = levels[: levels.index(min(levels)) + 1]
    progress, points = fall[0] - fall[-1], len(fall) * curve.width
    if len(fall) < max(_LEAST_LEVELS, LEAST_SHARE_OF_RUN * len(levels)):
        return False
    if progress <= LEARNED * fall[-1] or (curve.values.head(points) < 0).sum() > points / 100:
        return False
    noise = scatter(curve.part(points - 100, points))
    allowed = max(SETBACK * progress, 2 * noise / curve.width**0.5)
    setbacks = sum(a - b > allowed for a, b in zip(fall, accumulate(fall, min), strict=True))
    return progress > 2 * allowed and setbacks <= MOST_SETBACKS * len(fall)
