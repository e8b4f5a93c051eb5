"""Runs side by side: which columns matter, which run is best, and what differs between two."""

import math
import shlex
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Generic, Protocol, TypeVar

import orjson

from steplog.read.attempts import AttemptView, changes
from steplog.read.stats import Point
from steplog.records.meaning import Goal, by_importance, meaning_of
from steplog.records.names import leaves

if TYPE_CHECKING:
    import polars as pl

_MAIN_METRICS = 3
_OWN_COLUMNS = ("name", "run", "state", "step", "format", "tag", "tags")

_SETTING = ("python", "platform", "host", "devices", "world_size")


class Summarised(Protocol):
    """What ranking, comparisons and sweeps ask of a run. `RunView` says what each member means."""

    name: str

    @property
    def state(self) -> str: ...
    @property
    def step(self) -> int | None: ...
    @property
    def config(self) -> dict[str, Any]: ...
    @property
    def scalar_keys(self) -> list[str]: ...
    @property
    def goals(self) -> dict[str, Goal]: ...
    @property
    def summary(self) -> dict[str, float]: ...
    @property
    def attempts(self) -> list[AttemptView]: ...
    def series(self, key: str) -> "pl.DataFrame": ...
    def goal(self, key: str) -> Goal | None: ...
    def last(self, key: str) -> Point | None: ...
    def best(self, key: str, goal: Goal | None = None) -> Point | None: ...


R = TypeVar("R", bound=Summarised)


@dataclass(frozen=True)
class Table(Generic[R]):
    """`runs` are best first, by the last value of `metrics[0]`. `configs` are flat, by run name."""

    runs: list[R]
    metrics: list[str]
    config_keys: list[str]
    configs: dict[str, dict[str, Any]]


def tabulate(runs: Sequence[R], metrics: Sequence[str] = (), goal: Goal | None = None) -> Table[R]:
    """Rank the runs by the first of `metrics`, which by default are the main ones."""
    metrics = list(metrics) or main_metrics(runs)
    configs = {run.name: dict(leaves(run.config)) for run in runs}
    return Table(_ranked(runs, metrics, goal), metrics, varying(configs.values()), configs)


def main_metrics(runs: Sequence[Summarised], most: int = _MAIN_METRICS) -> list[str]:
    """The series to show first: those with a defined goal, then losses and scores."""
    counts = Counter(key for run in runs for key in run.scalar_keys)
    defined = dict.fromkeys(key for run in runs for key in run.goals)
    ordered = list(dict.fromkeys([key for key in defined if key in counts] + by_importance(counts)))
    scored = [key for key in ordered if key in defined or meaning_of(key).goal]
    scored = scored[: 10 * most] or ordered
    # A series that few runs have, such as one of a single odd run, must not decide the ranking.
    common = max((counts[key] for key in scored[: 10 * most]), default=0) / 2
    chosen: list[str] = []
    for key in sorted(scored, key=lambda key: counts[key] < common):
        repeats = sum(meaning_of(key).metric == meaning_of(other).metric for other in chosen)
        if repeats < 2 and len(chosen) < most:
            chosen.append(key)
    return chosen


def goal_of(runs: Iterable[Summarised], key: str) -> Goal | None:
    """The goal of a series, in the first run that defines one, or else from its name."""
    return next((run.goals[key] for run in runs if key in run.goals), meaning_of(key).goal)


def varying(configs: Iterable[Mapping[str, Any]]) -> list[str]:
    """The keys whose value is not the same in all flat configs, the most telling first.

    Runs with no config, such as most logs of other tools, do not make every key vary.
    """
    given = [config for config in configs if config]
    values: dict[str, set[Any]] = {key: set() for config in given for key in config}
    for config in given:
        for key, value in config.items():
            values[key].add(hashable(value))
    present = Counter(key for config in given for key in config)

    def rank(key: str) -> tuple[bool, bool]:
        is_label = all(isinstance(value, str) for value in values[key])
        return present[key] < len(given), is_label and len(values[key]) == len(given)

    return sorted((k for k in values if len(values[k]) > 1 or present[k] < len(given)), key=rank)


def hashable(value: Any) -> Any:
    """A config value in a form that can be compared and counted. 1 equals 1.0, but not True."""
    plain = value is None or type(value) in (str, int, float)
    return value if plain else (orjson.dumps(value, option=orjson.OPT_SORT_KEYS),)


def short_names(keys: Sequence[str]) -> dict[str, str]:
    """Each nested key by its last part, unless two would then collide."""
    ends = Counter([*_OWN_COLUMNS, *(key.rpartition("/")[2] for key in keys)])
    names = {key: end if ends[end := key.rpartition("/")[2]] == 1 and end else key for key in keys}
    return names | {key: f"config/{key}" for key in keys if key in _OWN_COLUMNS}


def _ranked(runs: Sequence[R], metrics: Sequence[str], goal: Goal | None) -> list[R]:
    if not metrics:
        return list(runs)
    goal = goal or goal_of(runs, metrics[0])
    sign = -1 if goal == "max" or (goal is None and meaning_of(metrics[0]).is_speed) else 1

    def rank(run: R) -> tuple[int, float]:
        lasts = [run.last(key) for key in metrics]
        # A run whose training loss is NaN may still have an earlier, fine validation loss.
        if any(last and not math.isfinite(last.value) for last in lasts):
            return 2, 0.0
        return (0, sign * lasts[0].value) if lasts[0] else (1, 0.0)

    return sorted(runs, key=rank)


def compare(a: Summarised, b: Summarised) -> dict[str, Any]:
    """JSON data. Each section maps a name to the pair of values, and has only those that differ.

    `metrics` has every series of both runs, at the last step that both reached.
    """
    first, second = (run.attempts[-1].provenance if run.attempts else {} for run in (a, b))

    def differences(pick: Any) -> dict[str, tuple[Any, Any]]:
        return changes(pick(first), pick(second)) if first and second else {}

    ours, theirs = a.summary, b.summary
    return {
        "runs": [a.name, b.name],
        "states": [a.state, b.state],
        "config": changes(a.config, b.config),
        "git": differences(lambda start: start.get("git") or {}),
        "packages": differences(lambda start: start.get("packages") or {}),
        "command": differences(lambda start: {"command": shlex.join(start.get("command") or ())}),
        "setting": differences(lambda start: {name: start.get(name) for name in _SETTING}),
        "metrics": [_at_common_step(a, b, key) for key in by_importance(ours) if key in theirs],
        "only_in": [[k for k in ours if k not in theirs], [k for k in theirs if k not in ours]],
    }


def _at_common_step(a: Summarised, b: Summarised, key: str) -> dict[str, Any]:
    """Where two runs share no step, each one's last point up to the end of the shorter."""
    points: Any = a.last(key), b.last(key)
    if points[0].step != points[1].step:
        series = [run.series(key).select("step", "value") for run in (a, b)]
        shared = series[0].join(series[1], on="step", how="semi")["step"].max()
        until = min(points[0].step, points[1].step) if shared is None else shared
        reached = (rows.filter(rows["step"] <= until) for rows in series)
        points = [
            part.row(-1) if part.height else rows.row(0)
            for part, rows in zip(reached, series, strict=True)
        ]
    (step_a, value_a), (step_b, value_b) = points
    goal, better = a.goal(key), None
    if goal and (value_a < value_b or value_a > value_b):
        better = a.name if (value_a < value_b) == (goal == "min") else b.name
    return {"key": key, "steps": [step_a, step_b], "values": [value_a, value_b], "better": better}
