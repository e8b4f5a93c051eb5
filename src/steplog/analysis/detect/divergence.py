"""A loss that rose and stayed up."""

from itertools import accumulate
from statistics import median
from typing import NamedTuple

from steplog.analysis.detect.curve import Curve, quantile, scatter

NOISES = 4.0
SHARE_OF_LEVEL = 0.3
SHARE_OF_PROGRESS = 0.2
MANY_TIMES, SHARE_IF_MANY_TIMES = 10.0, 0.05
EARLIER_RISES = 2.0
EXPLOSION = 100.0
LEAST_POINTS = 5

_RECOVERED = 0.5
_SHORTEST = 5


class Divergence(NamedTuple):
    """`beyond_start` says that the loss ended at over twice what it began with."""

    key: str
    step: int
    low: float
    end: float
    end_step: int
    beyond_start: bool


def divergence(curve: Curve, *, objective: bool) -> Divergence | None:
    """Of a series that is no `objective`, and may wander, only an explosion counts."""
    if len(curve) < LEAST_POINTS:
        return None
    shortest = 3 if len(curve) < 40 else _SHORTEST
    for last in dict.fromkeys((max(curve.width, shortest), shortest)):
        if found := _rise(curve, last, objective):
            return found
    return None


def _rise(curve: Curve, last: int, objective: bool) -> Divergence | None:
    """Judges the run by its `last` points."""
    tail = curve.part(len(curve) - last, len(curve))
    end, width = median(tail), curve.width
    levels = curve.levels[: (len(curve) - last // 2 - 1) // width]
    lowest = min(range(len(levels)), key=levels.__getitem__)
    low = levels[lowest]
    if end <= low:
        return None
    opening = curve.part(0, min(3, lowest * width + 1))
    start = max(median(opening), *levels[: lowest + 1])
    progress, rise = start - low, end - low
    span = min(max(4 * width, 20), 400)
    calm = curve.part((lowest + 1) * width - span, (lowest + 1) * width)
    noise = scatter(calm) if len(calm) > 4 else 0.0
    if not objective:
        usual = quantile([abs(level) for level in levels[: max(lowest + 1, len(levels) // 4)]], 0.9)
        if not end > EXPLOSION * max(usual, abs(start), noise) > 0:
            return None
    elif not _is_large(low, rise, progress) or rise <= NOISES * noise:
        return None
    margin = max(2 * noise, 0.05 * abs(low), 0.01 * progress)
    normal = low + min(margin, rise / 2)
    since = max(n for n, level in enumerate(levels) if level <= normal)
    earlier = levels[: since + 1]
    swings = (level - least for level, least in zip(earlier, accumulate(earlier, min), strict=True))
    beyond_start = end - start > max(abs(start), progress)
    if not beyond_start:
        # A rise like those that it came back from before is how this loss behaves.
        if rise <= EARLIER_RISES * max(swings) or _is_recovering([*levels[since:], end], low):
            return None
        if quantile(tail, 0.1) <= normal or _is_noise(curve, since, end, last):
            return None
    place = _onset(curve, since, normal)
    if len(curve) - place < 2:
        return None
    return Divergence(curve.key, curve.steps[place], low, end, curve.steps[-1], beyond_start)


def _is_large(low: float, rise: float, progress: float) -> bool:
    if low < 0:  # such a loss has no natural zero, so only its progress gives a scale
        return rise > max(progress / 2, SHARE_OF_LEVEL * -low - progress)
    if progress < SHARE_OF_LEVEL * low:  # it never learned, or is still warming up
        return rise > max(progress, low / 2)
    if rise > MANY_TIMES * low:
        return rise > SHARE_IF_MANY_TIMES * progress
    return rise > max(SHARE_OF_LEVEL * low, SHARE_OF_PROGRESS * progress)


def _is_noise(curve: Curve, since: int, end: float, last: int) -> bool:
    """Whether single batches before the rise were often as high as the loss is now."""
    stop = (since + 1) * curve.width
    before = curve.part(max(stop // 2, stop - 200), stop)
    return len(before) >= 20 and end <= quantile(before, 0.9 if last > 20 else 0.98)


def _is_recovering(levels: list[float], low: float) -> bool:
    """Whether it has come most of the way back from its peak, and is still falling."""
    top = max(range(len(levels)), key=levels.__getitem__)
    left = [level - low for level in levels[top:]]
    halfway = median(left[len(left) // 3 :][: max(1, len(left) // 3)])
    return left[-1] < _RECOVERED * left[0] and max(left[-2:]) < 0.7 * halfway


def _onset(curve: Curve, since: int, normal: float) -> int:
    """The place that best parts the points at the old level from those above it."""
    first = since * curve.width
    values = curve.part(first, first + 3 * curve.width + _SHORTEST)
    score = list(accumulate((1 if value <= normal else -1 for value in values), initial=0))
    return min(first + max(range(len(score)), key=lambda n: (score[n], n)), len(curve) - 1)
