"""The summary of a run with very many series, worked out one series at a time as it is asked for.

Summarising thousands of series takes seconds, each time that the run has grown, while a table
needs only a few.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, Any

from steplog.read import stats

if TYPE_CHECKING:
    import polars as pl

MOST_AT_ONCE = 200


class LazyStats(Mapping[str, Any]):
    """Each key's entry as `stats.of_series` gives it. `numbers` reads a key's points."""

    def __init__(self, keys: Iterable[str], numbers: Callable[[str], "pl.DataFrame"]) -> None:
        self._entries: dict[str, Any] = dict.fromkeys(keys)
        self._numbers = numbers

    def __getitem__(self, key: str) -> Any:
        if self._entries[key] is None:
            rows = self._numbers(key)
            hidden = dict.fromkeys(("last", "min", "max"))  # by a rewind
            self._entries[key] = stats.of_series(rows) if rows.height else hidden
        return self._entries[key]

    def __contains__(self, key: object) -> bool:
        return key in self._entries

    def __iter__(self) -> Iterator[str]:
        return iter(self._entries)

    def __len__(self) -> int:
        return len(self._entries)
