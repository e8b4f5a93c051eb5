"""Tells a loss that is being minimised from one that follows a moving target."""

from itertools import accumulate

from steplog.analysis.detect.curve import Curve, scatter
from steplog.analysis.detect.divergence import LEARNED

LEAST_SHARE_OF_RUN = 0.2
SETBACK, MOST_SETBACKS = 0.05, 0.15
"""A setback gives back this share of the progress, and this share of the levels may be one."""
_LEAST_LEVELS = 6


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
