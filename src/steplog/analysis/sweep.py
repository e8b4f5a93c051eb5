"""What a sweep's runs say of each config key."""

import math
import statistics
import sys
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

from steplog.analysis.effects import Group, effect, pooled
from steplog.analysis.ranking import Summarised, goal_of, hashable, varying
from steplog.records.errors import SteplogError
from steplog.records.meaning import Goal, words
from steplog.records.names import leaves
from steplog.records.suggest import UnknownNameError, suggestion

_SEEDS = frozenset({"seed", "seeds", "rng"})
_LABELS = frozenset({"id", "time", "timestamp", "date", "port", "job", "pid", "trial", "index"})
_HUGE = 1e290
_HUGE_UNIT = 2.0**64  # a power of two, so that dividing by it rounds nothing

Configs = Mapping[str, Mapping[str, Any]]


def sweep(
    runs: Sequence[Summarised], key: str, *, goal: Goal | None = None, best: bool = False
) -> dict[str, Any]:
    """JSON data on the last values of `key`, or with `best` on each run's best values.

    Only finished runs, and other tools' logs, are compared. The rest are listed in `unfinished`.
    """
    if not any(run.last(key) for run in runs):
        known = [name for run in runs for name in run.scalar_keys]
        raise UnknownNameError(f"no run has the series {key!r}{suggestion(key, known)}")
    if (goal := goal or goal_of(runs, key)) is None:
        raise SteplogError(
            f"is {key!r} best at its lowest or its highest? Give the goal: min or max"
        )
    results, unfinished = {}, []
    for run in runs:
        point = (run.best(key, goal) if best else None) or run.last(key)
        if point and run.state in ("finished", "unknown"):
            results[run.name] = point.value
        else:
            entry = {"run": run.name, "state": run.state, "step": run.step}
            unfinished.append(entry | {"value": point and point.value})
    configs = {run.name: dict(leaves(run.config)) for run in runs if run.name in results}
    factors, seeds, ignored = factors_of(configs)
    finite = [name for name, value in results.items() if math.isfinite(value)]
    # Sums and differences of results near the largest float overflow, so those get a larger unit.
    unit = _HUGE_UNIT if any(abs(results[name]) > _HUGE for name in finite) else 1.0
    groups = _groups(configs, factors, {name: value / unit for name, value in results.items()})
    sign = 1 if goal == "min" else -1
    groups.sort(key=lambda g: (g.failures > 0, sign * g.mean if g.values else math.inf))
    winner = min(finite, key=lambda name: sign * results[name], default=None)
    shown = [name for factor in factors for name in factor]
    noise = pooled(group.values for group in groups)
    effects = [effect(groups, n, keys, sign) for n, keys in enumerate(factors)]
    effects.sort(key=lambda entry: -(entry["size"] or 0))
    return {
        "key": key,
        "goal": goal,
        "of": "best" if best else "last",
        "runs": len(results),
        "best": winner
        and {
            "run": winner,
            "value": results[winner],
            "config": {name: configs[winner].get(name) for name in shown + seeds},
        },
        "seed_keys": seeds,
        "ignored_keys": ignored,
        "noise": _times(noise.spread, unit) if noise.degrees else None,
        "effects": [_rescaled(entry, unit) for entry in effects],
        "groups": [_described(group, shown, unit) for group in groups],
        "unfinished": unfinished,
    }


def factors_of(configs: Configs) -> tuple[list[list[str]], list[str], list[str]]:
    """The keys that vary, with those that only vary together as one; the seeds; mere labels."""
    together: dict[tuple[int, ...], list[str]] = defaultdict(list)
    seeds, labels = [], []
    for key in varying(configs.values()):
        numbers: dict[Any, int] = {}
        values = (hashable(config.get(key)) for config in configs.values())
        pattern = tuple(numbers.setdefault(value, len(numbers)) for value in values)
        parts = words(key)
        if not _SEEDS.isdisjoint(parts) or parts[-2:] == ("random", "state"):
            seeds.append(key)
        elif len(numbers) == len(configs) and (
            all(isinstance(value, str) for value in numbers) or not _LABELS.isdisjoint(parts[-1:])
        ):
            labels.append(key)
        elif len(numbers) > 1:
            together[pattern].append(key)
    if not (together or seeds):  # such as a sweep over `model_name` alone
        return [labels] if labels else [], [], []
    return list(together.values()), seeds, labels


def _groups(
    configs: Configs, factors: list[list[str]], results: Mapping[str, float]
) -> list[Group]:
    groups: dict[tuple[Any, ...], Group] = {}
    for name, config in configs.items():
        levels = tuple(hashable(config.get(keys[0])) for keys in factors)
        group = groups.setdefault(levels, Group(levels, config))
        group.runs.append(name)
        if math.isfinite(results[name]):
            group.values.append(results[name])
    return list(groups.values())


def _described(group: Group, keys: Sequence[str], unit: float) -> dict[str, Any]:
    return {
        "config": {key: group.config.get(key) for key in keys},
        "runs": group.runs,
        "mean": _times(group.mean, unit) if group.values else None,
        "std": _times(statistics.stdev(group.values), unit) if len(group.values) > 1 else None,
        "nonfinite": group.failures,
    }


def _rescaled(entry: dict[str, Any], unit: float) -> dict[str, Any]:
    return entry | {
        "levels": [level | {"mean": _times(level["mean"], unit)} for level in entry["levels"]],
        "size": _times(entry["size"], unit),
        "sizes": entry["sizes"] and [_times(size, unit) for size in entry["sizes"]],
    }


def _times(value: float | None, unit: float) -> float | None:
    """What is too large for a float becomes the largest one."""
    return value and math.copysign(min(abs(value) * unit, sys.float_info.max), value)
