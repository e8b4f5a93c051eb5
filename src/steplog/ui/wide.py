"""The summary of a run with very many series, worked out one series at a time as it is asked for.

The reader summarises all series at once, and again whenever the run grows. With thousands of them
that takes seconds, while the table needs only a few.
"""

from collections.abc import Iterator, Mapping
from typing import Any

import polars as pl

from steplog.read import stats
from steplog.read.store import Store
from steplog.read.view import RunView

MOST_AT_ONCE = 200


class LazyStats(Mapping[str, Any]):
    """It stands in for `RunView._stats`, until a refresh finds that the run has changed."""

    def __init__(self, run: RunView) -> None:
        numeric: set[str] = set()
        for store in run._all_stores():
            rows = long_points(store)
            numeric.update(rows.filter(pl.coalesce("float", "int").is_not_null())["key"].unique())
            numeric.update(*(block.keys for block in store._points.blocks))
        self._run = run
        self._entries: dict[str, Any] = dict.fromkeys(key for key in run.keys if key in numeric)

    def __getitem__(self, key: str) -> Any:
        if self._entries[key] is None:
            rows = self._run._numbers(key)
            hidden = dict.fromkeys(("last", "min", "max"))  # by a rewind
            self._entries[key] = stats.of_series(rows) if rows.height else hidden
        return self._entries[key]

    def __contains__(self, key: object) -> bool:
        return key in self._entries

    def __iter__(self) -> Iterator[str]:
        return iter(self._entries)

    def __len__(self) -> int:
        return len(self._entries)


def long_points(store: Store) -> pl.DataFrame:
    """A log's objects, and its numbers that are in no block: all keys in one table."""
    return store._use(lambda: store._points.long())


def summarise_lazily(run: RunView) -> None:
    """Give a run lazy statistics, if it has many series."""
    if len(run.keys) > MOST_AT_ONCE:
        vars(run)["_stats"] = LazyStats(run)
