"""The effect of one config key, from runs that differ in nothing else.

Each value of the key gets its own estimate, so a U-shaped response shows as it is.
"""

import math
import statistics
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

_ROUNDS = 200
_CLEAR = 2.5  # standard errors


@dataclass
class Group:
    """The runs of one config but for the seed. `values` are their finite results."""

    levels: tuple[Any, ...]
    config: Mapping[str, Any]
    runs: list[str] = field(default_factory=list)
    values: list[float] = field(default_factory=list)

    @property
    def mean(self) -> float:
        return float(statistics.mean(self.values))

    @property
    def failures(self) -> int:
        return len(self.runs) - len(self.values)


Match = dict[Any, Group]
"""Groups that agree in all other keys, by their value of this one."""


def effect(
    groups: Sequence[Group], position: int, keys: list[str], sign: int, noise: float | None
) -> dict[str, Any]:
    """JSON data for the factor at `position` of the groups' levels. `sign` is 1 for lowest best.

    The verdict is "clear", "noise" (within the seeds' spread), "unrepeated" (there are no repeats
    to judge by) or "too_few" (no two runs differ in this key alone).
    """
    by_others: dict[tuple[Any, ...], Match] = defaultdict(dict)
    for group in groups:
        others = group.levels[:position] + group.levels[position + 1 :]
        by_others[others][group.levels[position]] = group
    matches = [match for match in by_others.values() if len(match) > 1]
    estimates = _estimates(_linked([{k: g for k, g in m.items() if g.values} for m in matches]))
    levels: list[dict[str, Any]] = []
    for level in dict.fromkeys(level for match in matches for level in match):
        own = [match[level] for match in matches if level in match]
        levels.append(
            {
                "config": {key: own[0].config.get(key) for key in keys},
                "mean": estimates.get(level),
                "runs": sum(len(group.runs) for group in own),
                "nonfinite": sum(group.failures for group in own),
            }
        )
    numeric = all(type(level["config"][keys[0]]) in (int, float) for level in levels)
    levels.sort(key=lambda level: level["config"][keys[0]] if numeric else str(level["config"]))
    scored = [level for level in levels if level["mean"] is not None]
    result = {"keys": keys, "levels": levels, "runs": sum(level["runs"] for level in levels)}
    if len(scored) < 2:
        return result | {"verdict": "too_few", "size": None, "best": None, "at_edge": False}
    scored.sort(key=lambda level: sign * level["mean"])
    size, verdict = abs(scored[-1]["mean"] - scored[0]["mean"]), "unrepeated"
    if noise is not None:
        error = noise * math.sqrt(1 / scored[0]["runs"] + 1 / scored[-1]["runs"])
        verdict = "clear" if size > _CLEAR * error else "noise"
    best = min(scored, key=lambda level: level["nonfinite"] / level["runs"])
    at_edge = numeric and len(levels) > 2 and verdict != "noise" and best in (levels[0], levels[-1])
    return result | {"verdict": verdict, "size": size, "best": best["config"], "at_edge": at_edge}


def _linked(matches: list[Match]) -> list[Match]:
    """The largest set of matches whose values can all be compared through each other."""
    parts: list[list[Match]] = []
    for match in (match for match in matches if len(match) > 1):
        touching = [any(match.keys() & other.keys() for other in part) for part in parts]
        joined = [m for part, hit in zip(parts, touching, strict=True) if hit for m in part]
        parts = [part for part, hit in zip(parts, touching, strict=True) if not hit]
        parts.append([*joined, match])
    return max(parts, key=lambda part: sum(map(len, part)), default=[])


def _estimates(matches: list[Match]) -> dict[Any, float]:
    """Least squares for result = match + value. On a full grid, that is each value's plain mean."""
    cells = [{level: group.mean for level, group in match.items()} for match in matches]
    shifts = {level: 0.0 for cell in cells for level in cell}
    if not cells:
        return {}
    for _ in range(_ROUNDS):
        bases = [statistics.fmean(v - shifts[level] for level, v in cell.items()) for cell in cells]
        pairs, before = list(zip(cells, bases, strict=True)), shifts
        shifts = {k: statistics.fmean(c[k] - base for c, base in pairs if k in c) for k in shifts}
        if all(math.isclose(shifts[level], before[level], rel_tol=1e-9) for level in shifts):
            break
    return {level: statistics.fmean(bases) + shift for level, shift in shifts.items()}
