"""A loss that goes up and comes back.

An abrupt spike leaps far out of the series' own noise. An excursion blows up over many points, and
no one jump of it need stand out.
"""

import math
from itertools import pairwise
from statistics import median
from typing import NamedTuple

import polars as pl

from steplog.analysis.detect.curve import RECENT, Curve, quantile, scatter
from steplog.analysis.detect.divergence import LEARNED

# For abrupt spikes
NOISES = 6.0
"""How many times the high jumps around it a spike's jump must be."""
HIGH_JUMP = 0.98
SIGMAS, SIGMAS_PER_DECADE = 7.5, 2.0
"""Enough where the jumps around it have a light tail, as normal noise has."""
MANY_SIGMAS, SHARE_IF_MANY_SIGMAS = 20.0, 0.05
"""A brief jump this far out of such noise need only be this share of the level."""
ROUGH = 0.25
"""A loss whose noise is this share of its level is taken to have a heavy tail."""
LEAST_SHARE_OF_LEVEL = 0.25
LEAST_SHARE_OF_PROGRESS = 0.05
LEAST_POINTS = 12

_BEFORE = RECENT  # the points whose median a jump is measured from
_AROUND, _FAR = 200, 500
_AFTERMATH = 10
_FIRST = 5  # the points that have too few ahead of them to show the noise
_ENOUGH_FOR_A_TAIL = 60
_QUANTILES = (0.02, 0.16, 0.5, 0.84, 0.98)
_CANDIDATE = 5.0
_MOST_CANDIDATES = 40
_LONGEST_RECOVERY = 2000

_ABRUPT = pl.col("jump") / pl.col("jump").abs().rolling_mean(32, min_samples=1).shift()

# For excursions
GRADUAL_NOISES = 10.0
SHARE_OF_LEVEL, SHARE_OF_PROGRESS = 0.5, 0.2
TIMES_IF_UNLEARNED = 3.0
BRIEF, SHARE_IF_LONG = 0.1, 0.7
"""A loss that is up for a larger share of the run must give back more: it may move in waves."""
LEAST_POINTS_IF_GRADUAL = 30

_MOST_EXCURSIONS = 6
_LAG = RECENT // 2
_NEARLY_BACK = 0.1
_LEAD = 10  # the points by which a jump may come ahead of the excursion that it set off


class Spike(NamedTuple):
    """`step` is where it began. `back` is the first step at the old level, if there is one."""

    key: str
    step: int
    low: float
    high: float
    peak_step: int
    back: int | None
    place: int
    points: int


def spikes(curve: Curve) -> list[Spike]:
    """The abrupt spikes and the gradual ones, in order. Where they overlap they are one."""
    found = _abrupt(curve)
    for wide in _excursions(curve):
        inside = [s for s in found if -_LEAD <= s.place - wide.place < wide.points]
        if inside and (first := inside[0]).place <= wide.place + _LAG:
            if first.place + first.points >= wide.place + wide.points - _LEAD:
                wide = first
            else:
                top = max(first, wide, key=lambda spike: spike.high)
                wide = first._replace(
                    high=top.high,
                    peak_step=top.peak_step,
                    back=wide.back,
                    points=wide.place + wide.points - first.place,
                )
        elif any(0 <= wide.place - spike.place < spike.points for spike in found):
            continue
        found = sorted([wide, *(s for s in found if s not in inside)], key=lambda s: s.place)
    return found


def _abrupt(curve: Curve) -> list[Spike]:
    """The spikes that begin with a jump, in order. Among very many, the most abrupt ones."""
    if len(curve) < LEAST_POINTS:
        return []
    jumps = curve.values - curve.recent.shift()
    abrupt = jumps.to_frame("jump").select(_ABRUPT).to_series()
    # Any spike passes this cheap test, and so few points are left for the careful one.
    places = (abrupt.fill_nan(0.0) > _CANDIDATE).arg_true()
    if len(places) > _MOST_CANDIDATES:
        places = places.gather(abrupt.gather(places).arg_sort().tail(_MOST_CANDIDATES)).sort()
    found: list[Spike] = []
    for place in [*_early(curve), *(place for place in places.to_list() if place >= _FIRST)]:
        within = found and place <= found[-1].place + found[-1].points
        if not within and (spike := _judge(curve, jumps, place)):
            found.append(spike)
    return found


def _early(curve: Curve) -> list[int]:
    """The first steps are rough, so one counts only at a multiple of all that came before."""
    values = curve.part(0, _BEFORE + 1)
    # One or two points may just be lucky batches, and so may more of a noisy loss.
    noisy = scatter(values) > ROUGH / 2 * abs(median(values))
    return [
        n
        for n in range(1, len(values))
        if values[n] > (10 if noisy or n < 3 else 2) * max(map(abs, values[:n]))
    ]


def _judge(curve: Curve, jumps: pl.Series, candidate: int) -> Spike | None:
    level = median(curve.part(candidate - 2 * _BEFORE, candidate))
    level = min(level, median(curve.part(candidate - _BEFORE, candidate)), key=abs)
    ahead = curve.part(candidate, candidate + _AFTERMATH)
    progress = max(curve.levels[0], curve.values[0]) - level
    least = max(LEAST_SHARE_OF_LEVEL * abs(level), LEAST_SHARE_OF_PROGRESS * progress)
    slight = min(least, SHARE_IF_MANY_SIGMAS * abs(level)) or least
    if max(ahead) - level <= slight:
        return None
    start = max(_BEFORE, candidate - _AROUND)
    near = jumps.slice(start, candidate + _AROUND - start).to_list()
    before, after = near[: max(0, candidate - start)], near[candidate - start + _AFTERMATH :]
    if len(before) + len(after) < 2:
        return None
    noise = scatter(curve.part(candidate - 30, candidate))
    if candidate < _FIRST:
        noise = scatter(curve.part(candidate + 1, candidate + 30))
    high = max(quantile(before + after, HIGH_JUMP), 2 * noise)
    if sigma := _light_tail(before + after, noise):
        brief = ahead[-1] - level < (max(ahead) - level) / 2
        least = min(least, max(slight, MANY_SIGMAS * sigma)) if brief else least
        # A longer run has had more tries at a tail that the points nearby do not show.
        sigmas = SIGMAS + SIGMAS_PER_DECADE * max(0.0, math.log10(len(curve) / 1000))
        least = max(least, min(sigmas * sigma, NOISES * high))
    else:
        least = max(least, NOISES * high)
    rough = not sigma and level > 0 and noise > ROUGH * level
    if rough and min(ahead) >= 0 and max(ahead) - level > least:
        untrained = max(curve.part(0, min(candidate, 20)))
        least = max(least, _heavy_tail(jumps, candidate), 2 * untrained - level)
    if max(ahead) - level <= least:
        return None
    # It must stay up from its first point to its peak, or the candidate was noise ahead of it.
    top = next(n for n, value in enumerate(ahead) if value - level > least)
    if any(value - level <= 2 * high for value in ahead[:top]):
        return None
    spike = _follow(curve, candidate, level, level + max(high, 0.1 * abs(level)))
    # A step up to a level that the run has had before, as on a restart of the schedule, is none.
    rise = spike.high - level
    held = spike.points > 2 * _AFTERMATH and median(ahead) - level > 0.6 * rise
    return None if held and rise < progress else spike


def _light_tail(jumps: list[float], noise: float) -> float | None:
    """The standard deviation of the jumps, if their upper tail is no longer than normal noise's."""
    if len(jumps) < _ENOUGH_FOR_A_TAIL:
        return None
    ranked = sorted(jumps)
    low, lower, middle, upper, high = (ranked[int(n * len(ranked))] for n in _QUANTILES)
    sigma = max(upper - middle, (high - middle) / 2.05)
    # In normal noise these ratios are 2.05 and 1. Hard batches only raise a loss, so they skew it.
    light = high - low <= 2.45 * (upper - lower) and high - middle <= 1.4 * (middle - low)
    return max(sigma, noise) if light and ranked[-1] - middle <= 4.2 * sigma else None


def _heavy_tail(jumps: pl.Series, candidate: int) -> float:
    """The jump that rare hard batches do not reach. A longer run has had more tries at it."""
    start = max(_BEFORE, candidate - _FAR)
    near = jumps.slice(start, candidate + _FAR - start).to_list()
    del near[max(0, candidate - start) : candidate - start + _AFTERMATH]
    peaks = sorted(jump for earlier, jump in pairwise([0.0, *near]) if jump > earlier)
    rare = peaks[-min(len(peaks), 2 + len(near) // 500)] if peaks else 0.0
    return float(NOISES * rare * max(1.0, math.log10(len(jumps) / 100)))


def _follow(curve: Curve, place: int, level: float, normal: float) -> Spike:
    values = curve.part(place, place + _LONGEST_RECOVERY)
    points = next((n for n, value in enumerate(values) if n and value <= normal), len(values))
    top = curve.logged.slice(place, points).arg_max() or 0
    steps = curve.steps
    back = steps[place + points] if points < len(values) else None
    return Spike(
        curve.key, steps[place], level, values[top], steps[place + top], back, place, points
    )


def _excursions(curve: Curve) -> list[Spike]:
    if len(curve) < LEAST_POINTS_IF_GRADUAL:
        return []
    smooth, found = curve.recent, []
    excess = smooth - smooth.cum_min()
    least = SHARE_OF_PROGRESS * max(0.0, curve.levels[0] - min(curve.levels))
    for _ in range(_MOST_EXCURSIONS):
        top = excess.arg_max() or 0
        if excess[top] <= max(least, SHARE_OF_LEVEL * abs(smooth[top] - excess[top])):
            break
        spike, first, stop = _around(curve, top)
        found += [spike] if spike else []
        quiet = pl.zeros(stop - first, pl.Float64, eager=True)
        excess = pl.concat([excess.head(first), quiet, excess.slice(stop)])
    return found


def _around(curve: Curve, top: int) -> tuple[Spike | None, int, int]:
    """The excursion that peaks at a place, if it is one, and the places that it takes up."""
    smooth, width = curve.recent, curve.width
    earlier = curve.levels[: max(1, top // width)]
    best = min(range(len(earlier)), key=earlier.__getitem__)
    low, calm = earlier[best], (best + 1) * width
    # From ahead of the onset, since a blow-up's own swings would hide it.
    noise = scatter(curve.part(calm - 100, calm))
    rise, progress = smooth[top] - low, max(earlier[0], curve.values[0]) - low
    normal = low + max(2 * noise, 0.1 * abs(low))
    first = _last_below(smooth.head(top), normal)
    back = _first_below(smooth, top, normal)
    nearly = back or _first_below(smooth, top, low + _NEARLY_BACK * rise)
    stop = back or len(curve)
    span = (min(first, top), max(stop, top + 1))
    least = max(GRADUAL_NOISES * noise, SHARE_OF_LEVEL * abs(low), SHARE_OF_PROGRESS * progress)
    if progress < LEARNED * abs(low):  # it may still be warming up
        least = max(least, TIMES_IF_UNLEARNED * abs(low))
    if not nearly or first < RECENT or rise <= least:
        return None, *span
    raised = (smooth - smooth.cum_min() > rise / 3).sum()
    if raised > BRIEF * len(curve) and rise < SHARE_IF_LONG * progress:
        return None, *span
    # The running median lags, so the values themselves say where it left and where it returned.
    place = _last_below(curve.values.head(first + 2), normal) + 1
    if back:
        stop = _first_below(curve.values, max(place + 1, back - _LAG), normal) or back
    peak = place + (curve.logged.slice(place, stop - place).arg_max() or 0)
    steps = curve.steps
    spike = Spike(
        key=curve.key,
        step=steps[place],
        low=low,
        high=curve.values[peak],
        peak_step=steps[peak],
        back=steps[stop] if back else None,
        place=place,
        points=stop - place,
    )
    return spike, *span


def _last_below(values: pl.Series, level: float) -> int:
    places = (values <= level).arg_true()
    return int(places[-1]) if len(places) else 0


def _first_below(values: pl.Series, start: int, level: float) -> int | None:
    places = (values.slice(start) <= level).arg_true()
    return start + int(places[0]) if len(places) else None
