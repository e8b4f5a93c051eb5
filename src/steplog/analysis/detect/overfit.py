"""Validation that turned for the worse while training kept improving, or held its level."""

from collections.abc import Callable
from statistics import median
from typing import NamedTuple

from steplog.analysis.detect.curve import Curve, largest_fall, scatter
from steplog.analysis.finding import Note
from steplog.analysis.phrases import apart, number
from steplog.analysis.scan import Roles
from steplog.records.meaning import Goal, meaning_of

NOISES = 4.0
SHARE_OF_LEVEL = {"min": 0.05, "max": 0.02}
SHARE_OF_PROGRESS = 0.02
TRAINING_GAIN = 0.05
TIMES_IF_FLAT = 5.0
"""How much further validation must worsen where the training loss only held its level."""
LEAST_POINTS, LEAST_AFTER = 5, 3


class Overfit(NamedTuple):
    note: Note
    training_fell: bool


def overfit(validation: Curve, goal: Goal, training: Curve) -> Overfit | None:
    """`training` is a loss."""
    if min(len(validation), len(training)) < LEAST_POINTS or not _same_axis(validation, training):
        return None
    sign, width = (1 if goal == "min" else -1), validation.width
    levels = [sign * level for level in validation.levels]
    lowest = min(range(len(levels)), key=levels.__getitem__)
    last = max(LEAST_AFTER, width)
    if (lowest + 1) * width + last > len(validation):
        return None
    tail = [sign * value for value in validation.part(len(validation) - last, len(validation))]
    low = levels[lowest]
    rise = median(tail) - low
    if rise <= max(SHARE_OF_LEVEL[goal] * abs(low), SHARE_OF_PROGRESS * (levels[0] - low)):
        return None
    noise = scatter(validation.part(max(lowest * width, len(validation) - 400), len(validation)))
    if width == 1:
        settled = levels[min(lowest, len(levels) // 2) :]
        noise = max(scatter(settled), largest_fall(levels[lowest:]) / 2)
    later = levels[(lowest + len(levels) + 1) // 2 :]
    if rise <= NOISES * noise or min(*tail, *later) - low < rise / 8:
        return None
    first = max(0, lowest - 1) * width
    near = validation.part(first, (lowest + 2) * width)
    best = min(range(len(near)), key=lambda n: sign * near[n])
    step, end_step = validation.steps[first + best], validation.steps[-1]
    then, now = _level_at(training, step), _level_at(training, end_step)
    fell, flat = then - now > TRAINING_GAIN * abs(then), now - then <= TRAINING_GAIN * abs(then)
    if not (fell or (flat and rise > TIMES_IF_FLAT * SHARE_OF_LEVEL[goal] * abs(low))):
        return None
    was, end = apart(near[best], validation.logged[-1])
    text = f"{validation.key} was best at step {step:,} ({was}) and has worsened to {end} "
    text += f"by step {end_step:,}, while {training.key} "
    before, after = apart(then, now)
    text += f"fell from {before} to {after}" if fell else f"stayed at about {number(now)}"
    return Overfit(Note("overfit", "warning", validation.key, step, text), fell)


def _same_axis(validation: Curve, training: Curve) -> bool:
    """False for values by the validation batch or the epoch, whose steps count those."""
    first, last, trained = validation.steps[0], validation.steps[-1], training.steps[-1]
    slack = 2 * (trained - training.steps[0]) / (len(training) - 1)
    counts = last - first < len(validation)
    return bool(last <= trained + slack and (not counts or last >= trained - slack))


def _level_at(curve: Curve, step: int) -> float:
    place, reach = min(curve.place(step), len(curve) - 1), min(len(curve) // 40, 500)
    reach = min(reach, place) if place < len(curve) - 1 else reach
    return median(curve.part(place - reach, place + reach + 1))


def turns(roles: Roles, curve: Callable[[str], Curve]) -> list[Overfit]:
    """The validation series that turned for the worse, the most important first."""
    found = []
    for key, goal in roles.validation.items() if roles.steady else ():
        twins = [name for name in roles.steady if meaning_of(name).metric == meaning_of(key).metric]
        if not meaning_of(key).counts_batches:
            found.append(overfit(curve(key), goal, curve((twins or roles.steady)[0])))
    return [each for each in found if each]
