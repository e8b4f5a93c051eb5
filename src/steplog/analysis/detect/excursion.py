"""A loss that blows up over many points and comes back. No one jump of it need stand out."""

from collections.abc import Sequence

import polars as pl

from steplog.analysis.detect.curve import RECENT, Curve, scatter
from steplog.analysis.detect.divergence import LEARNED
from steplog.analysis.detect.spike import Spike

NOISES = 10.0
SHARE_OF_LEVEL, SHARE_OF_PROGRESS = 0.5, 0.2
TIMES_IF_UNLEARNED = 3.0
BRIEF, SHARE_IF_LONG = 0.1, 0.7
"""A loss that is up for a larger share of the run must give back more: it may move in waves."""
LEAST_POINTS = 30

_MOST = 6
_LAG = RECENT // 2
_NEARLY_BACK = 0.1
_LEAD = 10  # the points by which a jump may come ahead of the excursion that it set off


def with_excursions(curve: Curve, abrupt: Sequence[Spike]) -> list[Spike]:
    """The `abrupt` spikes and the gradual ones, in order. Where they overlap they are one."""
    found = list(abrupt)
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


def _excursions(curve: Curve) -> list[Spike]:
    if len(curve) < LEAST_POINTS:
        return []
    smooth, found = curve.recent, []
    excess = smooth - smooth.cum_min()
    least = SHARE_OF_PROGRESS * max(0.0, curve.levels[0] - min(curve.levels))
    for _ in range(_MOST):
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
    least = max(NOISES * noise, SHARE_OF_LEVEL * abs(low), SHARE_OF_PROGRESS * progress)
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
