"""Turns what the detectors saw in a run's curves into notes, one for each cause."""

from collections.abc import Callable, Sequence
from statistics import median

from steplog.analysis.detect.curve import Curve
from steplog.analysis.detect.divergence import Divergence, divergence, is_beyond_start
from steplog.analysis.detect.overfit import overfit
from steplog.analysis.detect.restarts import restarted
from steplog.analysis.detect.spike import Spike, spikes
from steplog.analysis.digest import Note
from steplog.analysis.phrases import apart, counted, listed, number
from steplog.analysis.roles import Roles
from steplog.read.goals import metric_of

Curves = Callable[[str], Curve]

_MOST_SPIKES = 5
_GRADIENT_JUMP = 5.0
_POINTS_TO_SETTLE = 20


def curve_notes(
    roles: Roles, curve: Curves, lapse: Note | None, mismatches: Sequence[Note]
) -> list[Note]:
    """Notes of divergence, spikes and overfitting, with `lapse`, the note of non-finite values."""
    rises = _rises(roles, curve)
    rise = rises[0] if rises else None
    found = [
        spike
        for key in roles.steady
        for spike in spikes(curve(key))
        if not (rise and (spike.back is None or spike.back >= rise.step))
        and not _follows(spike, mismatches, curve(key))
        and not _is_scheduled(roles, curve, spike)
    ]
    notes = []
    if lapse and lapse.severity == "error" and lapse.step is not None:
        lead = rise or next((s for s in found if s.back is None and s.step <= lapse.step), None)
        ended = lead and curve(lead.key).steps[-1] <= lapse.step + _spacing(curve(lead.key))
        if lead and lead.step <= lapse.step and (ended or lead is rise):
            who = "it" if lead.key == lapse.key else lead.key
            clause = f", after {who} rose from {number(lead.low)} to {number(lead.high)}"
            lapse, rise = lapse.adding(f"{clause}, starting at step {lead.step:,}"), None
            found = [spike for spike in found if spike.back is not None]
    if rise:
        notes.append(_diverged(rise, [each.key for each in rises[1:]]))
    notes += _spiked(found, roles, curve)
    if not rise and not (lapse and lapse.severity == "error"):
        notes += _overfitted(roles, curve)
    return [lapse, *notes] if lapse else notes


def _rises(roles: Roles, curve: Curves) -> list[Divergence]:
    falling = roles.losses or [key for key, goal in roles.validation.items() if goal == "min"]
    found = (divergence(curve(key), objective=key in roles.objectives) for key in falling)
    return [rise for rise in found if rise and not _is_scheduled(roles, curve, rise)]


def _spacing(curve: Curve) -> int:
    return max(1, int(curve.steps[-1] - curve.steps[0]) // max(1, len(curve) - 1))


def _is_scheduled(roles: Roles, curve: Curves, rise: Spike | Divergence) -> bool:
    """Whether a restart of the learning rate explains it."""
    loss = curve(rise.key)
    if is_beyond_start(loss, rise.low, rise.high):
        return False
    points = 3 if isinstance(rise, Spike) else max(_POINTS_TO_SETTLE, loss.width)
    return any(restarted(curve(rate), rise.step, points * _spacing(loss)) for rate in roles.rates)


def _follows(spike: Spike, mismatches: Sequence[Note], curve: Curve) -> bool:
    reach = _POINTS_TO_SETTLE * _spacing(curve)
    return any(0 <= spike.step - (note.step or 0) <= reach for note in mismatches)


def _diverged(rise: Divergence, others: Sequence[str]) -> Note:
    low, end = apart(rise.low, rise.end)
    text = f"{rise.key} began to rise at step {rise.step:,} and has not come back: "
    text += f"it went from {low} to {end} by step {rise.end_step:,}"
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
    notes = [_spike_note(group, [curve(key) for key in roles.gradients]) for group in shown]
    if rest := sorted(group[0].step for group in groups[_MOST_SPIKES:]):
        steps = listed([f"{step:,}" for step in rest])
        notes[-1] = notes[-1].adding(
            f"; there were smaller spikes at step{'s' * (len(rest) > 1)} {steps}"
        )
    return notes


def _overlap(one: Spike, other: Spike) -> bool:
    first, second = sorted((one, other), key=lambda spike: spike.step)
    return one.key != other.key and second.step <= (first.back or first.peak_step)


def _spike_note(group: Sequence[Spike], gradients: Sequence[Curve]) -> Note:
    spike = group[0]
    level, peak = apart(spike.low, spike.high)
    text = f"{spike.key} spiked at step {spike.step:,}, from about {level} to {peak}"
    if spike.peak_step != spike.step:
        text += f" at step {spike.peak_step:,}"
    if spike.low > 0:
        text += f" ({number(spike.high / spike.low, 2)} times as high)"
    others = [each.key for each in group[1:]]
    others += [each.key for each in gradients if _jumped(each, spike)]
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


def _overfitted(roles: Roles, curve: Curves) -> list[Note]:
    found = []
    for key, goal in roles.validation.items() if roles.steady else ():
        # Lightning's `val_loss_step` counts validation batches.
        twin = next((name for name in roles.steady if metric_of(name) == metric_of(key)), None)
        if not key.endswith("_step"):
            found.append(overfit(curve(key), goal, curve(twin or roles.steady[0])))
    if not (turned := [each for each in found if each]):
        return []
    first = turned[0]
    (best, end), (then, now) = apart(first.best, first.end), apart(*first[-2:])
    text = (
        f"{first.key} was best at step {first.step:,} ({best}) and has worsened to {end} by step "
    )
    text += f"{first.end_step:,}, while {first.training_key} fell from {then} to {now}"
    if turned[1:]:
        text += f"; {listed([each.key for each in turned[1:]])} turned too"
    return [Note("overfit", "warning", first.key, first.step, text)]
