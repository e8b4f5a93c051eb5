"""The findings of all runs. It has views of its own, so that no chart waits for it."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from steplog.analysis.finding import SEVERITIES, Finding
from steplog.ui.catalog import release
from steplog.ui.confine import confined_scan
from steplog.views.run import RunView
from steplog.views.runset import RunSet, examine

_BUDGET = 0.5
_REST_FACTOR = 10  # a growing run is examined for at most a tenth of the time


@dataclass
class _Result:
    revision: str
    findings: list[Finding]
    complete: bool
    rests_until: float = 0.0


class Findings:
    """It works only while a page asks, a little on each call."""

    def __init__(self, folder: Path, clock: Callable[[], float] = time.monotonic) -> None:
        self._folder, self._clock = folder, clock
        self._runs = RunSet([])
        self._results: dict[str, _Result] = {}
        self._queue: list[RunView] = []
        self._next_scan = float("-inf")

    def since(self, version: str) -> dict[str, Any]:
        """The findings so far, unless they are those of `version`, and how many runs are left."""
        if not self._queue and self._clock() >= self._next_scan:
            self._scan()
        deadline = self._clock() + _BUDGET
        while self._queue and self._clock() < deadline:
            self._examine(self._queue.pop(0))
        found = worst_first([f for result in self._results.values() for f in result.findings])
        now = f"{hash(repr(found)) % 2**48:x}"
        waiting = sum(not result.complete for result in self._results.values())
        return {"version": now, "waiting": waiting} | ({} if now == version else {"list": found})

    def _scan(self) -> None:
        began = self._clock()
        self._runs = confined_scan(self._folder, self._runs)
        earlier, self._results = self._results, {}
        for run in self._runs:
            result = earlier.get(run.name) or _Result(run.revision, *run.known_findings())
            # A run that stalls does so without a change to its files.
            is_stale = result.revision != run.revision or run.state == "running"
            if not result.complete or (is_stale and began >= result.rests_until):
                self._queue.append(run)
            self._results[run.name] = result
        self._next_scan = began + _REST_FACTOR * (self._clock() - began)

    def _examine(self, run: RunView) -> None:
        began, found = self._clock(), examine(run)
        rest = _REST_FACTOR * (self._clock() - began)
        self._results[run.name] = _Result(run.revision, found, True, began + rest)
        release(run)


def worst_first(found: list[Finding]) -> list[Finding]:
    """Within one severity, the order is kept."""
    return sorted(found, key=lambda finding: SEVERITIES.index(finding.severity))
