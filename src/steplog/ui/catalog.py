"""The runs that the dashboard has open. One thread uses it, since views are not thread-safe."""

import os
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from steplog.records.errors import SteplogError, describe
from steplog.ui.confine import confined_scan
from steplog.views.run import RunView
from steplog.views.runset import RunSet

THREADS = min(4, os.cpu_count() or 1)
"""Polars releases the GIL, so several runs are read at once, each by one thread."""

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
        runs = [run for run in self._all if run.name not in self._all.skipped]
        slow = [run for run in runs if run.path not in known and not run.is_summarised]
        for run in set(runs).difference(slow):
            is_parsed = not run.is_summarised
            self._note(run, _summarise(run), is_parsed=is_parsed)
        scanned = self._clock()
        with ThreadPoolExecutor(THREADS) as pool:
            while slow:
                some, slow = slow[:THREADS], slow[THREADS:]
                for run, failure in zip(some, list(pool.map(_summarise, some)), strict=True):
                    self._note(run, failure, is_parsed=True)
                if self._clock() - scanned >= budget:
                    break
        self.waiting, unread = slow, set(slow)
        ready = [run for run in runs if run not in unread and run.name not in self._all.skipped]
        self.ready = RunSet(ready, self._all.skipped)
        if is_due:
            self._next_scan = self._clock() + max(_SHORTEST_REST, _REST_FACTOR * (scanned - began))
        return True

    def run(self, name: str) -> RunView:
        """The run of this name. Raises SteplogError if there is none."""
        if name not in self._by_name:
            self.update(0)
        run = self._by_name.get(name) or self._all[name]
        self._keep_open(run)
        return run

    def _note(self, run: RunView, failure: str | None, *, is_parsed: bool) -> None:
        if failure is not None:
            self._all.skipped[run.name] = failure
        elif is_parsed and run.path not in self._open:
            self._keep_open(run)

    def _keep_open(self, run: RunView) -> None:
        """Memory holds the points of the runs that were used last. The cache has the others'."""
        self._open[run.path] = self._open.pop(run.path, run)
        if len(self._open) > _MOST_OPEN:
            release(self._open.pop(next(iter(self._open))))


def release(run: RunView) -> None:
    """Forget a run's points, unless it is running and would be parsed again at once."""
    if run.state != "running":
        run.release()


def _summarise(run: RunView) -> str | None:
    """Read what the table shows of a run, or say why that cannot be done."""
    try:
        _ = run.scalar_keys, run.config, run.step, run.total_steps
    except (SteplogError, OSError) as error:
        return describe(error)
    return None
