"""The runs that the dashboard has open. One thread uses it, since views are not thread-safe."""

import time
from collections.abc import Callable
from pathlib import Path

from steplog.read import cache
from steplog.read.runset import RunSet
from steplog.read.view import RunView
from steplog.records.problems import SteplogError, describe
from steplog.ui.confine import confined_scan

_MOST_OPEN = 128
_SHORTEST_REST = 0.25
_REST_FACTOR = 4  # scanning takes at most a fifth of the time, however large the folder is


class Catalog:
    """`ready` are the runs whose summary has been read, and `waiting` the rest."""

    def __init__(self, folder: Path, clock: Callable[[], float] = time.monotonic) -> None:
        self.folder = folder
        self.ready = RunSet([])
        self.waiting: list[RunView] = []
        self._clock = clock
        self._all = RunSet([])
        self._by_name: dict[str, RunView] = {}
        self._open: dict[Path, RunView] = {}
        self._next_scan = float("-inf")

    def update(self, budget: float) -> bool:
        """Look at the disk if it is time, and parse new logs for about `budget` seconds.

        So a folder of long logs shows its first charts at once. False if nothing was done.
        """
        began = self._clock()
        is_due = began >= self._next_scan
        if not (is_due or self.waiting):
            return False
        if is_due:
            self._all = confined_scan(self.folder, self._all)
            self._by_name = {run.name: run for run in self._all}
        known = {run.path for run in self.ready}
        ready, self.waiting, parsing = [], [], 0.0
        for run in self._all:
            if run.name in self._all.skipped:
                continue
            is_slow = run.path not in known and not _is_summarised(run)
            if is_slow and parsing > budget:
                self.waiting.append(run)
                continue
            before = self._clock()
            if self._summarise(run):
                ready.append(run)
            parsing += (self._clock() - before) * is_slow
        self.ready = RunSet(ready, self._all.skipped)
        if is_due:
            now = self._clock()
            self._next_scan = now + max(_SHORTEST_REST, _REST_FACTOR * (now - began - parsing))
        return True

    def run(self, name: str) -> RunView:
        """The run of this name. Raises SteplogError if there is none."""
        if name not in self._by_name:
            self.update(0)
        run = self._by_name.get(name) or self._all[name]
        self._keep_open(run)
        return run

    def _summarise(self, run: RunView) -> bool:
        had_points = bool(run._stores)
        try:
            _ = run._stats, run.config, run.step, run.total_steps
        except (SteplogError, OSError) as error:
            self._all.skipped[run.name] = describe(error)
            return False
        if run._stores and not had_points:
            self._keep_open(run)
        return True

    def _keep_open(self, run: RunView) -> None:
        """Memory holds the points of the runs that were used last. The cache has the others'."""
        self._open[run.path] = self._open.pop(run.path, run)
        if len(self._open) > _MOST_OPEN:
            release(self._open.pop(next(iter(self._open))))


def release(run: RunView) -> None:
    """Forget a run's points, unless it is running and would be parsed again at once."""
    if run.state != "running":
        run._stores.clear()


def _is_summarised(run: RunView) -> bool:
    attempts, size = run._origin.attempts, sum(stamp[0] for stamp in run._stamp.values())
    if attempts and attempts[-1].end and run._origin.summary(size) is not None:
        return True
    return cache.recall(run.path, "stats", run._stamp) is not None
