"""Where a schedule took the learning rate back up, which makes a healthy loss rise."""

from bisect import bisect_left

import polars as pl

from steplog.analysis.detect.curve import Curve

_DECAYED = 0.5
_SAME_PEAK = 1.05
_SPENT = 0.3
_GIVEN_BACK = 0.25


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
