"""Which of a run's series the detectors judge, and as what."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from steplog.records.meaning import Goal, by_importance, meaning_of

MOST_JUDGED = 32
"""Of the training series, and of the validation series. Any series is checked for NaN."""


@dataclass(frozen=True)
class Roles:
    """A run's series by what is asked of them, the most important first."""

    losses: list[str]
    """The training losses or, if there are none, the training series that should fall."""
    steady: list[str]
    """Those of `losses` whose names speak of no moving target, such as RL's or a GAN's."""
    objectives: list[str]
    """Those of `steady` that are being minimised. One term of a sum may rise as the sum falls."""
    validation: dict[str, Goal]
    gradients: list[str]
    rates: list[str]
    reinforcement: bool
    """Whether it logs a reward. Then even a plain `loss` may follow a moving target."""


def roles_of(keys: Sequence[str], goal: Callable[[str], Goal | None]) -> Roles:
    """`goal` is the run's own, which knows what `define` said."""
    named = {key: meaning_of(key) for key in keys}
    plain = (key for key, own in named.items() if not own.is_derived and own.role != "timing")
    goals = {key: known for key in plain if (known := goal(key))}
    ranked = by_importance(goals)

    def losses_else_all(among: list[str]) -> list[str]:
        return ([key for key in among if named[key].role == "loss"] or among)[:MOST_JUDGED]

    losses = losses_else_all([k for k in ranked if goals[k] == "min" and named[k].split == "train"])
    reinforcement = any(own.is_episodic for own in named.values())
    steady = [key for key in losses if not named[key].is_contested]
    if not reinforcement and not any(named[key].is_surely_contested for key in losses):
        steady = losses
    whole = [key for key in steady if named[key].is_whole_loss]
    held_out = [key for key in ranked if named[key].split == "val"]
    held_out = held_out or [key for key in ranked if named[key].split == "test"]
    return Roles(
        losses=sorted(losses, key=lambda key: key not in whole),
        steady=sorted(steady, key=lambda key: key not in whole),
        objectives=whole or (steady if steady == losses else []),
        validation={key: goals[key] for key in losses_else_all(held_out)},
        gradients=[k for k, own in named.items() if own.role == "gradient" and not own.is_watched][
            :2
        ],
        rates=[key for key, own in named.items() if own.role == "rate"][:MOST_JUDGED],
        reinforcement=reinforcement,
    )
