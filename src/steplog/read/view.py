"""One stored run."""

import logging
from collections.abc import Callable, Iterable
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import orjson

from steplog.journal import files
from steplog.read import cache, stats
from steplog.read.attempts import AttemptView, Stretch, stretches
from steplog.read.goals import Goal, guess_goal
from steplog.read.log import Log
from steplog.read.origin import Origin
from steplog.read.stats import Point
from steplog.read.suggest import UnknownNameError, suggestion
from steplog.records.decode import event_record
from steplog.records.problems import SteplogError, printable, require
from steplog.records.types import AlertRecord

if TYPE_CHECKING:
    import polars as pl

    from steplog.analysis.findings import Finding  # type: ignore[attr-defined]
    from steplog.read.store import Store


class RunView:
    """A run as it was when each part was first asked for. `refresh` reads what is new."""

    def __init__(self, log: Log, name: str) -> None:
        self.name = name
        self.path = log.path
        """The folder or file that names the run."""
        self.format = log.format
        """Either "steplog" or the name of another tool's format."""
        self._origin = Origin(log)
        self._stores: dict[Path, Store] = {}

    def refresh(self) -> None:
        """See what has been written since. Only the new part of a growing file is read."""
        before = self._stamp
        self._origin = Origin(self._origin.log)
        for name in ("attempts", "_writers", "_ranks", "_stamp", "_stretches", "config"):
            self.__dict__.pop(name, None)
        if self._stamp != before:
            self.__dict__.pop("_stats", None)
        for store in self._stores.values():
            store.refresh()

    @property
    def dir(self) -> Path:
        """The folder that holds the run's files."""
        return self.path if self.path.is_dir() else self.path.parent

    @property
    def state(self) -> str:
        """running, finished, failed, interrupted, preempted, killed or unknown."""
        return self._origin.attempts[-1].state if self._origin.attempts else "unknown"

    @property
    def tags(self) -> list[str]:
        """The tags of all attempts."""
        given = (attempt.start.get("tags") or () for attempt in self._origin.attempts)
        return list(dict.fromkeys(str(tag) for tags in given for tag in tags))

    @cached_property
    def attempts(self) -> list[AttemptView]:
        """Each start of the run, oldest first. Another tool's log has none."""
        return [
            AttemptView(attempt, lambda n=n: self._stretches[n])  # type: ignore[misc]
            for n, attempt in enumerate(self._origin.attempts)
        ]

    @cached_property
    def config(self) -> dict[str, Any]:
        """The user's merged config, nested."""
        if (config := self._origin.config) is not None:
            return config
        logged = self._remember("config", lambda: self._store(self._origin).contents.config)
        return logged or self._origin.flat_config()

    @property
    def step(self) -> int | None:
        """The last training step. In another tool's log, the highest step."""
        if self._origin.attempts and self._origin.attempts[-1].end:
            step = self._origin.attempts[-1].end.get("step")
            return step if isinstance(step, int) else None
        found: list[int | None] = self._remember("step", lambda: [self._last_step()])
        return found[0]

    @property
    def total_steps(self) -> int | None:
        """The number of steps that were planned, if it is known."""
        if not self._origin.attempts:
            total = self._remember(
                "total", lambda: [self._store(self._origin).contents.total_steps]
            )
            return int(total[0]) if total[0] else None
        totals = (event.get("total_steps") for event in reversed(self._origin.events))
        return next((total for total in totals if isinstance(total, int) and total > 0), None)

    @property
    def ranks(self) -> list[int]:
        """The ranks that have a journal: the main one, and all others with `ranks="all"`."""
        return sorted(self._ranks)

    @property
    def alerts(self) -> list[AlertRecord]:
        """The notes from `Run.alert`, oldest first."""
        found: list[AlertRecord] = []
        for event in self._events("alert"):
            try:
                record = event_record(event, len(found))
            except (KeyError, TypeError, ValueError):
                continue
            assert isinstance(record, AlertRecord)
            found.append(record)
        return sorted(found, key=lambda alert: alert.time)

    @property
    def damage(self) -> list[str]:
        """What could not be read, each with its file and position. At most 100 for each file."""
        found = []
        for origin in self._origins():
            contents = self._store(origin).contents
            found += contents.damage + origin.damage(contents)
        return found

    @property
    def keys(self) -> list[str]:
        """The names of all series, in the order in which they first appeared."""
        seen = (store.contents.first_seen for store in self._all_stores())
        return list(
            dict.fromkeys(key for each in seen for key in sorted(each, key=each.__getitem__))
        )

    @property
    def summary(self) -> dict[str, float]:
        """The value at the highest step of each series of numbers."""
        points = ((key, stats.point(entry, "last")) for key, entry in self._stats.items())
        return {key: point.value for key, point in points if point}

    def last(self, key: str) -> Point | None:
        """The step and value of a series' last number, or None if it has none."""
        return stats.point(self._stats[key], "last") if key in self._stats else None

    def goal(self, key: str) -> Goal | None:
        """Either "min" or "max", from `Run.define` or else from the name. None if unknown."""
        for event in reversed(self._events("goal")):
            if event.get("key") == key and event.get("goal") in ("min", "max"):
                return "min" if event["goal"] == "min" else "max"
        return guess_goal(key)

    def best(self, key: str, goal: Goal | None = None) -> Point | None:
        """The step and value of a series' best finite number. None without a goal or a number."""
        goal = goal or self.goal(key)
        return stats.point(self._stats[key], goal) if goal and key in self._stats else None

    def series(self, key: str, *, raw: bool = False, rank: int | None = None) -> "pl.DataFrame":
        """A series' numbers, as the columns step, value and elapsed, sorted by step.

        With `raw`, every point as it was logged, hidden ones too, in file order. `rank` reads
        that rank's own journal, from a run with `ranks="all"`.
        """
        return self._numbers(key, raw=raw, rank=rank).select("step", "value", "elapsed")

    def history(self, keys: Iterable[str] | None = None) -> "pl.DataFrame":
        """One row a step and one column a series of numbers, with null where it has no point."""
        require("polars", "view")
        from steplog.read.join import on_step

        names = self.keys if keys is None else [keys] if isinstance(keys, str) else keys
        found = {key: self._numbers(key) for key in dict.fromkeys(names)}
        return on_step({k: rows for k, rows in found.items() if rows.height or keys is not None})

    def objects(self, key: str) -> dict[int, Any]:
        """A series' strings, Images, Histograms, Texts and Tables, by step."""
        return {step: self._unpack(*stored) for step, stored in self._packed(key).items()}

    def system(self, *, rank: int | None = None) -> "pl.DataFrame":
        """The resource samples, one a row."""
        origin = self._origins(rank)[0]
        samples = files.read_objects(origin.log.path / files.SYSTEM) if origin.attempts else []
        polars = require("polars", "view")
        frame: pl.DataFrame = polars.DataFrame(samples, infer_schema_length=None, strict=False)
        return frame

    def findings(self) -> list["Finding"]:
        """What happened to the run, worst first: NaNs, spikes, a crash and so on."""
        from steplog.analysis.findings import findings

        return findings(self)

    def __repr__(self) -> str:
        return f"<steplog.RunView {self.name!r}, {self.state}>"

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
    def _stretches(self) -> list[Stretch]:
        numbers = [attempt.number for attempt in self._origin.attempts]
        return stretches(numbers, self._store(self._origin))

    @cached_property
    def _stats(self) -> dict[str, Any]:
        size = sum(stamp[0] for stamp in self._stamp.values())
        if not self._writers and (own := self._origin.summary(size)) is not None:
            return own

        def compute() -> dict[str, Any]:
            numbers = ((key, self._numbers(key)) for key in self.keys)
            return {key: stats.of_series(rows) for key, rows in numbers if rows.height}

        return dict(self._remember("stats", compute))

    def _release(self) -> None:
        """Let go of the points in memory. They are read again, from the cache, if asked for."""
        self._stores.clear()

    def _remember(self, name: str, compute: Callable[[], Any]) -> Any:
        """A small result that is kept in the cache for as long as the logs are unchanged."""
        return cache.remember(self.path, name, self._stamp, compute)

    def _last_step(self) -> int | None:
        store = self._store(self._origin)
        records = store.records()
        if not self._origin.attempts or not records["train"].any():
            return records["step"].max()  # type: ignore[return-value]
        seq, step = records.filter("train").select("seq", "step").row(-1)
        later = [
            m["step"] for m in store.contents.marks if m["type"] == "rewind" and m["seq"] > seq
        ]
        return int(later[-1] if later else step)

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
            if count := store.contents.damaged:
                first = printable(store.contents.damage[0], 1000)
                logging.getLogger("steplog.damage").warning(
                    "steplog: %d damaged record(s), the first in %s", count, first
                )
        return self._stores[origin.log.path]

    def _points(self, key: str, *, raw: bool = False, rank: int | None = None) -> "pl.DataFrame":
        """A series with all its columns, and `store` for the position of each point's journal."""
        stores = self._all_stores(rank)
        from steplog.read.join import across_logs

        found = {n: store for n, store in enumerate(stores) if key in store.contents.first_seen}
        if not found:
            known = [name for store in stores for name in store.contents.first_seen]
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
