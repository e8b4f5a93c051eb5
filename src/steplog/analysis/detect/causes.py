"""Turns what the detectors saw in a run's curves into notes, one for each cause."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import accumulate
from statistics import median

from steplog.analysis.detect import nonfinite, overfit, resume
from steplog.analysis.detect.curve import Curve, scatter
from steplog.analysis.detect.divergence import LEARNED, Divergence, divergence, is_beyond_start
from steplog.analysis.detect.spike import Spike, spikes
from steplog.analysis.finding import Note
from steplog.analysis.phrases import apart, counted, listed, number
from steplog.analysis.scan import Roles, Scan
from steplog.records.meaning import meaning_of

Curves = Callable[[str], Curve]

_MOST_SPIKES = 5
_GRADIENT_JUMP = 5.0
_POINTS_TO_SETTLE = 20

_DECAYED = 0.5
_SAME_PEAK = 1.05
_SPENT = 0.3
_GIVEN_BACK = 0.25

LEAST_SHARE_OF_RUN = 0.2
SETBACK, MOST_SETBACKS = 0.05, 0.15
"""A setback gives back this share of the progress, and this share of the levels may be one."""
_LEAST_LEVELS = 6


def detect(scan: Scan) -> list[Note | None]:
    """The kinds that may explain each other, and so are judged together."""
    lapse, undone = nonfinite.notes(scan)
    mismatches = resume.mismatches(scan)
    return [*curve_notes(scan.roles, scan.curve, lapse, mismatches), *mismatches, undone]


def curve_notes(
    roles: Roles, curve: Curves, lapse: Note | None, mismatches: Sequence[Note]
) -> list[Note]:
    """Notes of divergence, spikes and overfitting, with `lapse`, the note of non-finite values."""
    roles = _settled(roles, curve)
    rises = _rises(roles, curve)
    rise = rises[0] if rises else None
    found = [
        spike
        for key in (roles.steady if roles.losses else _held_out(roles, curve))
        for spike in spikes(curve(key))
        if not (rise and (spike.back is None or spike.back >= rise.step))
        and not _follows(spike, mismatches, curve(key))
        and not _is_scheduled(roles, curve, spike)
    ]
    notes = []
    if lapse and lapse.severity == "error" and lapse.step is not None:
        lead = rise or next((s for s in found if s.back is None and s.step <= lapse.step), None)
        ended = lead and curve(lead.key).steps[-1] <= lapse.step + curve(lead.key).spacing
        if lead and lead.step <= lapse.step and (ended or lead is rise):
            who = "it" if lead.key == lapse.key else lead.key
            peak = curve(lead.key).peak(lead.step, lapse.step)
            clause = f", after {who} rose from {number(lead.low)} to {number(peak)}"
            lapse, rise = lapse.adding(f"{clause}, starting at step {lead.step:,}"), None
            found = [spike for spike in found if spike.back is not None]
    if rise:
        notes.append(_diverged(rises, curve))
    notes += _spiked(found, roles, curve)
    if not rise and not (lapse and lapse.severity == "error"):
        notes += _validated(roles, curve)
    return [lapse, *notes] if lapse else notes


def _settled(roles: Roles, curve: Curves) -> Roles:
    """Beside a reward, a plain `loss` may be DPO's or a policy's. Only its shape tells."""
    if not roles.reinforcement:
        return roles
    steady = [key for key in roles.steady if _fell_steadily(curve(key))]
    return replace(roles, steady=steady, objectives=[k for k in roles.objectives if k in steady])


def _held_out(roles: Roles, curve: Curves) -> list[str]:
    """The validation losses that follow no moving target."""
    falling = (meaning_of(key) for key, goal in roles.validation.items() if goal == "min")
    losses = (own for own in falling if own.role == "loss")
    keys = (own.key for own in losses if not (own.is_contested or own.counts_batches))
    return [key for key in keys if not roles.reinforcement or _fell_steadily(curve(key))]


def _rises(roles: Roles, curve: Curves) -> list[Divergence]:
    falling = roles.losses or [key for key, goal in roles.validation.items() if goal == "min"]
    found = (divergence(curve(key), objective=key in roles.objectives) for key in falling)
    return [rise for rise in found if rise and not _is_scheduled(roles, curve, rise)]


def _is_scheduled(roles: Roles, curve: Curves, rise: Spike | Divergence) -> bool:
    """Whether a restart of the learning rate explains it."""
    loss = curve(rise.key)
    if is_beyond_start(loss, rise.low, rise.high):
        return False
    points = max(_POINTS_TO_SETTLE, loss.width)
    if isinstance(rise, Spike) and rise.points <= _POINTS_TO_SETTLE:
        points = 3
    rates = [r for r in map(curve, roles.rates) if _restarted(r, rise.step, points * loss.spacing)]
    if isinstance(rise, Spike):
        return bool(rates)
    return any(not _overdue(rate, loss, rise.step, rise.low, rise.end) for rate in rates)


def _follows(spike: Spike, mismatches: Sequence[Note], curve: Curve) -> bool:
    reach = _POINTS_TO_SETTLE * curve.spacing
    return any(0 <= spike.step - (note.step or 0) <= reach for note in mismatches)


def _diverged(rises: Sequence[Divergence], curve: Curves) -> Note:
    rise, others = rises[0], [each.key for each in rises[1:]]
    last = curve(rise.key).logged[-1]
    # The last batch of an erratic loss may be a lucky one, which would belie the sentence.
    typical = last - rise.low > (rise.end - rise.low) / 2
    low, end = apart(rise.low, last if typical else rise.end)
    text = f"{rise.key} began to rise at step {rise.step:,} and has not come back: "
    text += f"it went from {low} to {'' if typical else 'about '}{end} by step {rise.end_step:,}"
    text += f", and {listed(others)} rose too" if others else ""
    return Note("divergence", "error", rise.key, rise.step, text)


def _spiked(found: Sequence[Spike], roles: Roles, curve: Curves) -> list[Note]:
    """Spikes that overlap are one, under the name of the most important series."""
    groups: list[list[Spike]] = []
    for spike in found:
        group = next((each for each in groups if _overlap(each[0], spike)), None)
        groups.append([spike]) if group is None else group.append(spike)
    groups.sort(key=lambda group: (group[0].low - group[0].high) / (abs(group[0].low) or 1))
    shown = sorted(groups[:_MOST_SPIKES], key=lambda group: group[0].step)
    notes = [_spike_note(group, roles, curve) for group in shown]
    if rest := sorted(group[0].step for group in groups[_MOST_SPIKES:]):
        steps = listed([f"{step:,}" for step in rest])
        noun = "steps" if rest[1:] else "step"
        notes[-1] = notes[-1].adding(f"; there were smaller spikes at {noun} {steps}")
    return notes


def _overlap(one: Spike, other: Spike) -> bool:
    first, second = sorted((one, other), key=lambda spike: spike.step)
    return one.key != other.key and second.step <= (first.back or first.peak_step)


def _spike_note(group: Sequence[Spike], roles: Roles, curve: Curves) -> Note:
    spike = group[0]
    high = curve(spike.key).peak(spike.peak_step, spike.peak_step)
    level, peak = apart(spike.low, high)
    text = f"{spike.key} spiked at step {spike.step:,}, from about {level} to {peak}"
    if spike.peak_step != spike.step:
        text += f" at step {spike.peak_step:,}"
    if spike.low > 0 and 1.1 <= high / spike.low < math.inf:
        text += f" ({number(high / spike.low, 2)} times as high)"
    others = [each.key for each in group[1:]]
    others += [key for key in roles.gradients if _jumped(curve(key), spike)]
    if others:
        text += f", along with {listed(list(dict.fromkeys(others)))}"
    if spike.back is None:
        text += ", and has not yet come all the way back"
    else:
        text += f", and was back {counted(spike.back - spike.step, 'step')} later"
    return Note("spike", "warning", spike.key, spike.step, text)


def _jumped(gradient: Curve, spike: Spike) -> bool:
    first, stop = gradient.place(spike.step), gradient.place(spike.peak_step + 1)
    before, during = gradient.part(first - 30, first), gradient.part(first, stop)
    return bool(before and during) and max(during) > _GRADIENT_JUMP * median(before)


def _validated(roles: Roles, curve: Curves) -> list[Note]:
    """Overfitting or, where no progress in training explains it, an explosion of validation."""
    turned = overfit.turns(roles, curve)
    if roles.losses and not any(each.training_fell for each in turned):
        found = (divergence(curve(key), objective=True) for key in _held_out(roles, curve))
        if rises := [r for r in found if r and is_beyond_start(curve(r.key), r.low, r.end)]:
            return [_diverged(rises, curve)]
    notes = [each.note for each in turned]
    if others := [note.key for note in notes[1:]]:
        return [notes[0].adding(f"; {listed(others)} turned too")]
    return notes


# Why a healthy loss may rise: the learning rate was restarted, or it follows a moving target


def _restarted(rate: Curve, step: int, slack: int) -> bool:
    """Whether the rate rose around `step`, from a decayed value to no more than its earlier peak.

    `slack` is how many steps ahead of `step` the rise may lie.
    """
    first = max(0, rate.place(step - slack) - 1)
    around = rate.values.slice(first, rate.place(step + slack) + 1 - first)
    if not first or len(around) < 2:
        return False
    rose = (around.cum_min() < _DECAYED * around).any()
    return rose and (around <= _SAME_PEAK * max(rate.part(0, first + 1))).all()


def _overdue(rate: Curve, loss: Curve, step: int, low: float, end: float) -> bool:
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


def _fell_steadily(curve: Curve) -> bool:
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
