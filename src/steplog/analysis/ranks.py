"""What the journals of a run's other ranks add to its findings."""

from typing import Any

import polars as pl

from steplog.analysis.detect import nonfinite, straggler
from steplog.analysis.detect.pace import paces
from steplog.analysis.digest import Note
from steplog.read.hiding import last_at_each_step
from steplog.read.store import Store
from steplog.records.meaning import meaning_of
from steplog.views.run import RunView

_MOST_KEYS = 8


class Ranks:
    """The ranks' records in the run's last attempt. Earlier ones ran on other machines."""

    def __init__(self, run: RunView) -> None:
        self._run, self._since = run, run._origin.attempts[-1].started
        self._stores = {rank: run._store(origin) for rank, origin in sorted(run._ranks.items())}
        trained = {
            n: self._recent(each.records().filter("train")) for n, each in self._stores.items()
        }
        self._trained = {rank: rows for rank, rows in trained.items() if rows.height}

    def last_steps(self) -> dict[str, int | None]:
        return {str(rank): rows["step"][-1] for rank, rows in self._trained.items()}

    def lapse(self) -> Note | None:
        """The first loss that is not finite on any rank."""
        found = []
        for rank, store in self._stores.items():
            for key in [key for key in store.manifest.first_seen if meaning_of(key).must_be_finite][
                :_MOST_KEYS
            ]:
                rows = self._recent(self._run._numbers(key, rank=rank))
                if each := nonfinite.lapse(key, rows):
                    found.append((each.step, rank, each))
        if not found or not (note := nonfinite.describe([min(found)[2]])):
            return None
        return note._replace(text=f"On rank {min(found)[1]}, {note.text}")

    def straggler(self) -> Note | None:
        ranks = {
            n: rows for n, rows in self._trained.items() if len(rows) >= straggler.LEAST_POINTS
        }
        if len(ranks) < 2:
            return None
        if note := straggler.by_pace(ranks):
            return note
        first = min(ranks)
        pace: Any = paces(ranks[first]["step"], ranks[first]["elapsed"]).median() or 0.0
        timed = [
            key for key in self._stores[first].manifest.first_seen if meaning_of(key).is_work_time
        ]
        for key in timed[:_MOST_KEYS]:
            values = {rank: self._values(self._stores[rank], key) for rank in ranks}
            values = {n: each for n, each in values.items() if len(each) >= straggler.LEAST_POINTS}
            if len(values) > 1 and (note := straggler.by_timing(key, values, pace)):
                return note
        hosts: dict[str, dict[int, pl.DataFrame]] = {}
        for rank, rows in ranks.items():  # two machines' clocks may differ by more than a step
            if attempts := self._run._ranks[rank].attempts:
                hosts.setdefault(attempts[-1].host, {})[rank] = rows
        notes = (straggler.by_arrival(each, pace) for each in hosts.values() if len(each) > 1)
        return next(filter(None, notes), None)

    def _values(self, store: Store, key: str) -> pl.Series:
        return self._recent(store.points(key))["value"].drop_nulls()

    def _recent(self, rows: pl.DataFrame) -> pl.DataFrame:
        return last_at_each_step(rows.filter(rows["time"] >= self._since))
