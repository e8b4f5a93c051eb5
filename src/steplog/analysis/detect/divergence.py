"""A loss that rose and stayed up: over a long stretch, or steeply in its last few points."""

from itertools import accumulate
from statistics import median
from typing import NamedTuple

from steplog.analysis.detect.curve import Curve, largest_fall, parting, quantile, scatter

NOISES = 5.0
SHARE_OF_LEVEL, SHARE_OF_PROGRESS = 0.15, 0.2
LEARNED = 0.3  # the least progress, as a share of the level, of a loss that has learned
MANY_TIMES, SHARE_IF_MANY_TIMES = 10.0, 0.05
EARLIER_RISES = 2.0
EXPLOSION = 100.0
LEAST_POINTS = 5

_FEW = 40
_ABRUPT = 3.0
_BRIEF = 30  # points within which a loss that falls again is taken for a spike's tail


class Divergence(NamedTuple):
    key: str
    step: int
    low: float
    end: float
    end_step: int
    high: float
    """The level that it kept for most of the time since, which is at least `end`."""


class _Best(NamedTuple):
    """A curve's lowest stretch. `least` is the smallest rise from there that matters."""

    place: int
    low: float
    start: float
    noise: float
    least: float


def divergence(curve: Curve, *, objective: bool) -> Divergence | None:
    """Of a series that is no `objective`, and may wander, only an explosion counts."""
    if len(curve) < LEAST_POINTS:
        return None
    levels = curve.levels
    best = _best(curve, levels, objective)
    if found := _rise(curve, best):
        return found
    # A wrecked model is erratic, and some of its batches score better than any did before.
    wrecked = next((n for n, level in enumerate(levels) if level > 10 * abs(levels[0])), None)
    if wrecked and wrecked < best.place:
        return _rise(curve, _best(curve, levels[:wrecked], objective))
    return None


def _rise(curve: Curve, best: _Best) -> Divergence | None:
    last = 3 if len(curve) < _FEW else 5
    tail, levels = curve.part(len(curve) - last, len(curve)), curve.levels
    threshold = best.low + best.least / 2
    cut = best.place + parting(levels[best.place :], threshold)
    after = levels[cut:]
    if len(after) >= 2 and quantile(after, 0.3) > threshold:
        end = median(after[-max(2, len(after) // 4) :]) if curve.width > 1 else median(tail)
        high = max(end, median(after))
        # The median of many points is much less noisy than one point.
        noise = best.noise / (1 if len(curve) < _FEW else (2 * curve.width) ** 0.5)
        if end > threshold and high - best.low > max(best.least, NOISES * noise):
            end = median(tail) if min(tail) > end else end
            if found := _lasting(curve, best, cut, end, max(high, end)):
                return found
    end = median(tail)
    if end - best.low > max(best.least, NOISES * best.noise) and min(tail[-2:]) > threshold:
        stop = (cut - 1) * curve.width
        recent = curve.part(max(stop // 2, stop - 400), stop)
        if len(recent) < 20 or end > quantile(recent, 0.98):  # else it is a few hard batches
            return _lasting(curve, best, cut, end, end)
    return None


def is_beyond_start(curve: Curve, low: float, high: float) -> bool:
    """Whether `high` is far worse than the untrained model, which no schedule explains."""
    start = max(curve.levels[0], median(curve.part(0, 3)))
    return high - start > max(abs(start), start - low)


def _best(curve: Curve, levels: list[float], objective: bool) -> _Best:
    width = curve.width
    # The lowest of many noisy levels is lower than the loss ever was, so it is averaged.
    pairs = [max(levels[n : n + 2]) for n in range(len(levels))] if width > 3 else levels
    place = min(range(len(pairs)), key=pairs.__getitem__)
    low = median(levels[max(0, place - 1) : place + 2]) if width > 3 else levels[place]
    start = max(median(curve.part(0, min(3, place * width + 1))), low, *levels[: place + 1])
    calm = curve.part((place + 1) * width - min(max(4 * width, 20), 400), (place + 1) * width)
    noise = scatter(calm) if len(calm) > 4 else 0.0
    if len(curve) < _FEW:
        # The points ahead of the lowest are too few to show the noise, and the lowest is lucky.
        values = curve.part(0, _FEW)
        size = max(map(abs, values[: max(2, len(values) // 3)]))
        climbs = largest_fall(values[-4:]) < 0 and values[-1] > 3 * size
        if not climbs and median(values[-3:]) < MANY_TIMES * size:
            noise = max(noise, scatter(values), largest_fall(values[place * width + 1 :]) / 2)
    if objective:
        return _Best(place, low, start, noise, _least_rise(low, start - low))
    early = levels[: max(place + 1, len(levels) // 4)]
    size = max(quantile([abs(level) for level in early], 0.9), abs(start), noise)
    return _Best(place, low, start, noise, EXPLOSION * size or float("inf"))


def _least_rise(low: float, progress: float) -> float:
    if low <= 0:  # such a loss has no natural zero, so only its progress gives a scale
        return max(progress / 2, -low / 2 - progress) or float("inf")
    if progress < LEARNED * low:  # it never learned, or is still warming up
        return progress + low / 2
    return min(
        max(SHARE_OF_LEVEL * low, SHARE_OF_PROGRESS * progress),
        max(MANY_TIMES * low, SHARE_IF_MANY_TIMES * progress),
    )


def _lasting(curve: Curve, best: _Best, cut: int, end: float, high: float) -> Divergence | None:
    """Finds where the rise began, unless the loss has done this before or is on its way back."""
    levels, width, low = curve.levels, curve.width, best.low
    progress = best.start - low
    since, place = _onset(curve, best, cut, high)
    if (points := len(curve) - place) < 2:
        return None
    peak = max(curve.part(place, place + 2 * _BRIEF))
    brief = width > 1 and points < (_BRIEF // 3 if is_beyond_start(curve, low, end) else _BRIEF)
    if brief and max(curve.part(place + points // 2, len(curve))) - low < (peak - low) / 2:
        return None
    if not is_beyond_start(curve, low, high):
        earlier = levels[: since + 1]
        swing = max(a - b for a, b in zip(earlier, accumulate(earlier, min), strict=True))
        if high - low <= EARLIER_RISES * swing:
            return None
        if end - low < min(progress / 2, 0.7 * (high - low)):
            return None
    return Divergence(curve.key, curve.steps[place], low, end, curve.steps[-1], high)


def _onset(curve: Curve, best: _Best, cut: int, high: float) -> tuple[int, int]:
    """The last level ahead of the rise, and the place of the rise's first point."""
    levels, width, base = curve.levels, curve.width, best.low
    margin = max(2 * best.noise, 0.05 * abs(base), 0.01 * (best.start - base))
    if best.least >= EXPLOSION * max(abs(best.start), abs(base)):  # it wanders below that size
        margin = 2 * best.least / EXPLOSION
    margin = min(margin, (high - base) / 2)
    # A small drift ahead of an abrupt rise is not its beginning.
    leap = min((high - base) / 2, 4 * best.least)
    ahead = best.place + parting(levels[best.place :], base + leap) - 2
    drifted = ahead >= max(cut, 1) and levels[ahead] - levels[ahead - 1] < leap / 8
    if width > 1 and drifted and levels[ahead] - base < leap / 2:
        since, base = ahead, levels[ahead]
    else:
        below = (n for n in reversed(range(cut)) if levels[n] <= base + margin)
        since = next(below, best.place)
    values = curve.part(since * width, (since + 3) * width + 5)
    place = since * width + parting(values, base + margin)
    return since, _at_the_jump(curve, place, base, margin + 3 * best.noise)


def _at_the_jump(curve: Curve, place: int, base: float, margin: float) -> int:
    """Noise that happens to be high just ahead of an abrupt rise is no part of it."""
    rises = [value - base for value in curve.part(place, place + 3 * curve.width + _BRIEF)]
    for ahead, rise in enumerate(rises):
        if rise > margin:
            return place + ahead if ahead and rise > _ABRUPT * max(rises[:ahead]) else place
    return place
