"""Reads a run's series once, and hands them to the detectors, which read nothing themselves."""

import importlib
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

import polars as pl

from steplog.analysis.detect.curve import Curve
from steplog.analysis.finding import Digest, Rhythm
from steplog.read.hiding import last_at_each_step
from steplog.read.run import StoredRun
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
    gradients = [k for k, own in named.items() if own.role == "gradient" and not own.is_watched]
    return Roles(
        losses=sorted(losses, key=lambda key: key not in whole),
        steady=sorted(steady, key=lambda key: key not in whole),
        objectives=whole or (steady if steady == losses else []),
        validation={key: goals[key] for key in losses_else_all(held_out)},
        gradients=gradients[:2],
        rates=[key for key, own in named.items() if own.role == "rate"][:MOST_JUDGED],
        reinforcement=reinforcement,
    )


class Scan:
    """What a detector is given of a run."""

    def __init__(self, run: StoredRun) -> None:
        self._store = run.store
        self.manifest, self.attempts = run.store.manifest, run.attempt_views
        self.series = series = {key: rows for key in run.keys if (rows := run.numbers(key)).height}
        self.roles = roles_of(list(series), run.goal)
        self.curve = cache(lambda key: Curve.of(key, series[key]["step"], series[key]["value"]))
        ranks = sorted(run.ranks.items()) if run.attempts and len(run.ranks) > 1 else []
        self.ranks = {n: Rank(each, run.attempts[-1].started) for n, each in ranks}

    def raw(self, key: str) -> pl.DataFrame:
        """The numbers of a series in file order, hidden ones too."""
        return self._store.points(key).drop_nulls("value")


class Rank:
    """One rank's share of the run's last attempt. Earlier ones ran on other machines."""

    def __init__(self, run: StoredRun, since: float) -> None:
        self._run, self._since = run, since
        self.host = run.attempts[-1].host if run.attempts else None
        self.keys = run.store.manifest.first_seen
        self.trained = self._recent(run.store.records().filter("train"))
        """The step, elapsed and time of its training records."""

    def numbers(self, key: str) -> pl.DataFrame:
        return self._recent(self._run.numbers(key, writers=False))

    def _recent(self, rows: pl.DataFrame) -> pl.DataFrame:
        return last_at_each_step(rows.filter(rows["time"] >= self._since))


def digest_of(run: StoredRun, detectors: Iterable[str]) -> Digest:
    """All that the series say. Each detector is a module of `detect`, with a `detect(Scan)`."""
    scan, attempts = Scan(run), run.attempts
    modules = (importlib.import_module(f"steplog.analysis.detect.{name}") for name in detectors)
    # An attempt that was closed has its last step in its end event, and cannot stall.
    unclosed = any(attempt.end is None for attempt in attempts)
    return {
        "notes": [note for module in modules for note in module.detect(scan) if note],
        "rhythm": _rhythm(run.store.records()) if attempts and not attempts[-1].end else None,
        "reached": [each.last_step if unclosed else None for each in scan.attempts],
        "ranks": {str(n): r.trained["step"][-1] for n, r in scan.ranks.items() if r.trained.height},
    }


def _rhythm(records: pl.DataFrame) -> Rhythm:
    """From `elapsed` and `time` in file order. `elapsed` leaves out the time between attempts."""
    gaps = records["elapsed"].diff()
    usual: Any = gaps.filter(gaps > 0).median()
    longest: Any = gaps.max()
    last: Any = records["time"].max()
    return {"records": len(gaps), "usual": usual or 0.0, "longest": longest or 0.0, "last": last}
