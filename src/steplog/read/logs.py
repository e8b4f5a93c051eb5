"""The logs behind one run, its own and those of its writers and ranks, and their points."""

import logging
from collections.abc import Callable, Mapping
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import orjson

from steplog.journal import files
from steplog.read import cache, stats
from steplog.read.lazy import MOST_AT_ONCE, LazyStats
from steplog.read.log import Log
from steplog.read.origin import Origin
from steplog.records.errors import SteplogError, printable, require
from steplog.records.suggest import UnknownNameError, suggestion

if TYPE_CHECKING:
    import polars as pl

    from steplog.read.store import Store


class RunLogs:
    """The base of `RunView`. Its members are for steplog's own analysis and faces."""

    def __init__(self, log: Log, name: str) -> None:
        self.name = name
        self.path = log.path
        """The folder or file that names the run."""
        self.format = log.format
        """Either "steplog" or the name of another tool's format."""
        self._origin = Origin(log)
        self._stores: dict[Path, Store] = {}

    def _reopen(self) -> None:
        before = self._stamp
        self._origin = Origin(self._origin.log)
        self._forget("_writers", "_ranks", "_stamp")
        if self._stamp != before:
            self._forget("_stats")
        for store in self._stores.values():
            store.refresh()

    def _forget(self, *cached: str) -> None:
        for name in cached:
            self.__dict__.pop(name, None)

    @cached_property
    def _writers(self) -> list[Origin]:
        return list(self._origin.others(files.WRITERS).values())

    @cached_property
    def _ranks(self) -> dict[int, Origin]:
        others = self._origin.others(files.RANKS)
        found = {int(name): origin for name, origin in others.items() if name.isdecimal()}
        main = self._origin.attempts[-1].start.get("rank") if self._origin.attempts else 0
        return found | {main if isinstance(main, int) else 0: self._origin}

    @cached_property
    def _stamp(self) -> cache.Stamps:
        return cache.stamps(path for origin in self._origins() for path in origin.log.files())

    @cached_property
    def _stats(self) -> Mapping[str, Any]:
        if (own := self._own_summary()) is not None:
            return own

        def compute() -> dict[str, Any]:
            numbers = ((key, self._numbers(key)) for key in self._keys())
            return {key: stats.of_series(rows) for key, rows in numbers if rows.height}

        return dict(self._remember("stats", compute))

    def _own_summary(self) -> dict[str, Any] | None:
        return None if self._writers else self._origin.summary(cache.size_of(self._stamp))

    def _is_summarised(self) -> bool:
        """Whether `_stats` is on the disk, so that it needs no parsing."""
        return (
            self._own_summary() is not None
            or cache.recall(self.path, "stats", self._stamp) is not None
        )

    def _summarise_lazily(self) -> None:
        """Until the run changes, have `_stats` work out only what is asked, if it has many keys."""
        if "_stats" in vars(self) or self._is_summarised():
            return
        if len(keys := self._keys()) > MOST_AT_ONCE:
            numeric = set().union(*(store.numeric_keys() for store in self._all_stores()))
            self._stats = LazyStats((key for key in keys if key in numeric), self._numbers)

    def _release(self) -> None:
        """Let go of the points in memory. They are read again, from the cache, if asked for."""
        self._stores.clear()

    def _remember(self, name: str, compute: Callable[[], Any]) -> Any:
        """A small result that is kept in the cache for as long as the logs are unchanged."""
        return cache.remember(self.path, name, self._stamp, compute)

    def _events(self, kind: str) -> list[dict[str, Any]]:
        return [e for origin in self._origins() for e in origin.events if e.get("type") == kind]

    def _origins(self, rank: int | None = None) -> list[Origin]:
        if rank is None:
            return [self._origin, *self._writers]
        if rank not in self._ranks:
            raise SteplogError(f'{self.name} has no journal of rank {rank}; that needs ranks="all"')
        return [self._ranks[rank]]

    def _all_stores(self, rank: int | None = None) -> list["Store"]:
        return [self._store(origin) for origin in self._origins(rank)]

    def _store(self, origin: Origin) -> "Store":
        if origin.log.path not in self._stores:
            require("polars", "view")
            from steplog.read.store import Store

            _ = self._stamp  # taken first, so that nothing is remembered under a newer stamp
            self._stores[origin.log.path] = store = Store(origin.log)
            if count := store.manifest.damaged:
                first = printable(store.manifest.damage[0], 1000)
                logging.getLogger("steplog.damage").warning(
                    "steplog: %d damaged record(s), the first in %s", count, first
                )
        return self._stores[origin.log.path]

    def _keys(self) -> list[str]:
        seen = (store.manifest.first_seen for store in self._all_stores())
        keys = (key for each in seen for key in sorted(each, key=each.__getitem__))
        return list(dict.fromkeys(keys))

    def _points(self, key: str, *, raw: bool = False, rank: int | None = None) -> "pl.DataFrame":
        """A series with all its columns, and `store` for the position of each point's journal."""
        stores = self._all_stores(rank)
        from steplog.read.join import across_logs

        found = {n: store for n, store in enumerate(stores) if key in store.manifest.first_seen}
        if not found:
            known = [name for store in stores for name in store.manifest.first_seen]
            raise UnknownNameError(f"{self.name} has no series {key!r}{suggestion(key, known)}")
        return across_logs(found, key, raw=raw)

    def _numbers(self, key: str, *, raw: bool = False, rank: int | None = None) -> "pl.DataFrame":
        points = self._points(key, raw=raw, rank=rank)
        return points.drop_nulls("value") if points["value"].null_count() else points

    def _packed(self, key: str) -> dict[int, tuple[int, str]]:
        """A series' objects by step, each as its journal's position and its JSON."""
        points = self._points(key)
        if "object" not in points.columns:
            return {}
        rows = points.drop_nulls("object").select("step", "store", "object").iter_rows()
        return {step: (store, text) for step, store, text in rows}

    def _unpack(self, store: int, text: str) -> Any:
        value = orjson.loads(text)
        return self._origins()[store].log.unpack(value) if isinstance(value, dict) else value
