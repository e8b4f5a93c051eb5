"""The note for validation that got worse while the training loss did not diverge."""

from collections.abc import Callable

from steplog.analysis.detect.curve import Curve
from steplog.analysis.detect.overfit import Overfit, overfit
from steplog.analysis.digest import Note
from steplog.analysis.phrases import apart, listed, number
from steplog.analysis.roles import Roles
from steplog.records.meaning import meaning_of


def turns(roles: Roles, curve: Callable[[str], Curve]) -> list[Overfit]:
    """The validation series that turned for the worse, the most important first."""
    found = []
    for key, goal in roles.validation.items() if roles.steady else ():
        twin = next(
            (name for name in roles.steady if meaning_of(name).metric == meaning_of(key).metric),
            None,
        )
        if not meaning_of(key).counts_batches:
            found.append(overfit(curve(key), goal, curve(twin or roles.steady[0])))
    return [each for each in found if each]


def describe(turned: list[Overfit]) -> Note:
    first = turned[0]
    best, end = apart(first.best, first.end)
    text = f"{first.key} was best at step {first.step:,} ({best}) and has worsened to {end} "
    text += f"by step {first.end_step:,}, while {first.training_key} "
    if first.training_fell:
        text += "fell from {} to {}".format(*apart(first.training_then, first.training_now))
    else:
        text += f"stayed at about {number(first.training_now)}"
    if turned[1:]:
        text += f"; {listed([each.key for each in turned[1:]])} turned too"
    return Note("overfit", "warning", first.key, first.step, text)
