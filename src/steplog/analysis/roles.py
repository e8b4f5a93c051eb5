"""What a series' name says of how it behaves in a healthy run."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache

from steplog.records.meaning import (
    Goal,
    by_importance,
    is_loss,
    is_timing,
    metric_of,
    split_of,
    words,
)

MOST_JUDGED = 32
"""Of the training series, and of the validation series. Any series is checked for NaN."""


def _set(text: str) -> frozenset[str]:
    return frozenset(text.split())


_DERIVED = _set("best min max lowest std var count num scale delta diff ratio")
_SMOOTHED = _set("avg average mean ema smooth smoothed running")
_CONTEST = _set("""
    policy pg pi actor critic value vf q q1 q2 qf qf1 qf2 td entropy ent alpha surrogate
    g d gen generator dis disc discriminator adv adversarial gan fake real gp
    lossg lossd gloss dloss
""")
_REINFORCEMENT = _set("reward rewards rew return returns rollout episode episodic")
_WHOLE = _set("loss losses total all overall sum batch step iter") | _SMOOTHED
_MACHINE = _set("""
    tps wps ups sps qps wall walltime elapsed dt took clock rss vram ram gb mb gib mib util
    utilization power sys system perf pid hours minutes
""")
_DURATION = _set("time ms sec secs seconds duration dt latency")
_NOT_WORK = _set("""
    per eta total elapsed wall wait waiting idle sync barrier comm allreduce reduce backward bwd
""")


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
    goals: dict[str, Goal] = {}
    for key in keys:
        if (known := goal(key)) and _DERIVED.isdisjoint(words(key)) and not is_machine(key):
            goals[key] = known
    ranked = by_importance(goals)
    falling = [key for key in ranked if goals[key] == "min" and split_of(key) == "train"]
    losses = ([key for key in falling if is_loss(key)] or falling)[:MOST_JUDGED]
    reinforcement = any(not _REINFORCEMENT.isdisjoint(words(key)) for key in keys)
    steady = [key for key in losses if not is_contested(key)]
    if not reinforcement and all(_CONTEST.intersection(words(key)) <= {"value"} for key in losses):
        steady = losses  # with no policy beside it, `loss/value` is just the loss's value
    whole = [key for key in steady if _WHOLE.issuperset(words(metric_of(key)))]
    held_out = [key for key in ranked if split_of(key) == "val"]
    held_out = held_out or [key for key in ranked if split_of(key) == "test"]
    held_out = [key for key in held_out if is_loss(key)] or held_out
    return Roles(
        losses=sorted(losses, key=lambda key: key not in whole),
        steady=sorted(steady, key=lambda key: key not in whole),
        objectives=whole or (steady if steady == losses else []),
        validation={key: goals[key] for key in held_out[:MOST_JUDGED]},
        gradients=[key for key in keys if is_gradient(key) and not is_watched(key)][:2],
        rates=[key for key in keys if is_learning_rate(key)][:MOST_JUDGED],
        reinforcement=reinforcement,
    )


def is_contested(key: str) -> bool:
    """Whether it names a loss of RL or of a GAN."""
    return not _CONTEST.isdisjoint(words(key))


@lru_cache(maxsize=50_000)
def must_be_finite(key: str) -> bool:
    """Whether it is a loss. A `best_loss` starts at infinity, and so is none."""
    return is_loss(key) and _DERIVED.isdisjoint(words(key))


def is_gradient(key: str) -> bool:
    """Whether it measures gradients, which overflow now and then under loss scaling."""
    named = any(part.startswith(("grad", "gnorm")) for part in words(key))
    return named and not is_loss(key)


def is_watched(key: str) -> bool:
    """Whether `Run.watch` logged it."""
    return key.startswith("watch")


def is_learning_rate(key: str) -> bool:
    """Whether it names a learning rate."""
    parts = words(key)
    return "lr" in parts or "lrate" in parts or "learningrate" in "".join(parts)


def is_smoothed(key: str) -> bool:
    """Whether it is a running mean, which commonly starts afresh with the process."""
    return not _SMOOTHED.isdisjoint(words(key)) or key.endswith("_epoch")


def is_machine(key: str) -> bool:
    """Whether it measures the machine rather than the model."""
    return is_timing(key) or not _MACHINE.isdisjoint(words(key))


def is_work_time(key: str) -> bool:
    """Whether it times a rank's own work. Waiting takes longest on the ranks that are not slow."""
    parts = words(key)
    return not _DURATION.isdisjoint(parts) and _NOT_WORK.isdisjoint(parts)
