"""What the page needs before any chart: the table of runs, and which charts there are."""

import os
from collections import defaultdict
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

from steplog.analysis.compare import Table, goal_of, hashable, short_names, tabulate
from steplog.analysis.plain import strict
from steplog.analysis.sweep import factors_of
from steplog.progress.model import shown_total
from steplog.records.meaning import by_importance, meaning_of
from steplog.ui.catalog import Catalog
from steplog.views.run import RunView

_MOST_CONFIG_COLUMNS = 24
_BUDGET = 0.5


class Overview:
    """Remembers when each part last changed, so that a page is sent only what it lacks."""

    def __init__(self, catalog: Catalog) -> None:
        self._catalog = catalog
        self._boot = os.urandom(4).hex()  # a page may outlive the server that it first asked
        self._version = 0
        self._parts: dict[str, tuple[int, Any]] = {}
        self._rows: dict[str, tuple[int, Any]] = {}

    def since(self, version: str) -> dict[str, Any]:
        """The parts and rows that changed after an earlier answer's `version`."""
        # A page that has nothing yet is given what has been read, and not made to wait for more.
        is_enough = self._version and not version and self._catalog.waiting
        if not is_enough and (self._catalog.update(_BUDGET) or not self._version):
            parts, rows = describe(self._catalog, self._catalog.ready)
            self._version += 1
            self._parts = self._dated(parts, self._parts)
            self._rows = self._dated({row["name"]: row for row in rows}, self._rows)
        boot, _, number = version.partition(".")
        seen = int(number[:18]) if boot == self._boot and number.isdecimal() else 0
        return {
            "version": f"{self._boot}.{self._version}",
            "rows": [row for changed, row in self._rows.values() if changed > seen],
            **{name: part for name, (changed, part) in self._parts.items() if changed > seen},
        }

    def _dated(self, new: dict[str, Any], old: dict[str, tuple[int, Any]]) -> dict[str, Any]:
        return {
            name: old[name] if name in old and old[name][1] == value else (self._version, value)
            for name, value in new.items()
        }


def describe(
    catalog: Catalog, runs: Sequence[RunView]
) -> tuple[dict[str, Any], list[dict[str, Any]]]:
    """The parts that all runs share, and a row for each run."""
    table = tabulate(runs)
    shown = table.config_keys[:_MOST_CONFIG_COLUMNS]
    titles, groups = short_names(shown), _seed_groups(table)
    goals = {key: goal_of(runs, key) for key in table.metrics}
    # Most runs have the same keys, so each set of them is sent once.
    keysets: dict[tuple[str, ...], int] = {}
    rows = [
        {
            "name": run.name,
            "state": run.state,
            "step": run.step,
            "total": shown_total(run.step, run.total_steps),
            "stamp": run.revision,
            "keyset": keysets.setdefault(tuple(run.scalar_keys), len(keysets)),
            "group": groups.get(run.name),
            "config": strict([table.configs[run.name].get(key) for key in shown]),
            "last": strict([run.last(key) for key in goals]),
            "best": strict([run.best(key, goal) for key, goal in goals.items()]),
        }
        for run in runs
    ]
    parts = {
        "folder": os.path.basename(os.path.abspath(catalog.folder)),
        "order": [run.name for run in table.runs],
        "columns": {
            "config": [{"key": key, "title": titles[key]} for key in shown],
            "metrics": [{"key": key, "goal": goal} for key, goal in goals.items()],
        },
        "layout": _layout(tuple(keysets), tuple(goals.items())),
        "skipped": list(catalog.ready.skipped.items()),
        "waiting": len(catalog.waiting),
    }
    return parts, rows


@lru_cache(maxsize=1)
def _layout(
    keysets: tuple[tuple[str, ...], ...], main: tuple[tuple[str, str | None], ...]
) -> dict[str, Any]:
    """A chart for each metric, with its training series first. Losses lead."""
    goals = dict(main)
    keys = dict.fromkeys([*goals, *(key for keyset in keysets for key in keyset)])
    together: dict[str, list[str]] = defaultdict(list)
    for key in by_importance(keys):
        together[meaning_of(key).metric].append(key)
    charts = []
    for metric, own in together.items():
        own.sort(key=lambda key: ("train", "val", "test").index(meaning_of(key).split))
        charts.append(
            {
                "id": metric,
                "keys": own,
                "splits": [meaning_of(key).split for key in own],
                "goal": next(filter(None, (goals.get(k) or meaning_of(k).goal for k in own)), None),
                "schedule": meaning_of(own[0]).is_schedule,
            }
        )
    return {"charts": charts, "keysets": keysets}


def _seed_groups(table: Table[RunView]) -> dict[str, str]:
    """For each run, a label that it shares with those that differ only in their seed."""
    configs = {name: config for name, config in table.configs.items() if config}
    factors, seeds, _ = factors_of(configs)
    if not seeds:
        return {}
    keys = [factor[0] for factor in factors]
    titles = short_names(keys)
    labels: dict[tuple[Any, ...], str] = {}
    found = {}
    for name, config in configs.items():
        levels = tuple(hashable(config.get(key)) for key in keys)
        label = " ".join(f"{titles[key]}={config.get(key)}" for key in keys) or "all seeds"
        found[name] = labels.setdefault(levels, label)
    return found
