"""One stored run."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from steplog.journal import files
from steplog.read import stats
from steplog.read.attempts import AttemptView, Stretch, stretches
from steplog.read.find import log_at
from steplog.read.logs import RunLogs
from steplog.read.manifest import Manifest
from steplog.read.stats import Point
from steplog.records.decode import event_record
from steplog.records.errors import require
from steplog.records.meaning import Goal, meaning_of
from steplog.records.types import AlertRecord

if TYPE_CHECKING:
    import polars as pl

    from steplog.analysis.finding import Finding


@dataclass(frozen=True)
class Alert:
    """A note from `Run.alert`. `time` is Unix time, and `elapsed` the run's active seconds."""

    step: int | None
    message: str
    time: float
    elapsed: float


class RunView(RunLogs):
    """A run as it was when each part was first asked for. `refresh` reads what is new."""

    def refresh(self) -> None:
        """See what has been written since. Only the new part of a growing file is read."""
        self._forget("attempts", "_stretches", "config")
        self._reopen()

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
        logged = self._remember("config", lambda: self._manifest().config)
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
            total = self._remember("total", lambda: [self._manifest().total_steps])
            return int(total[0]) if total[0] else None
        totals = (event.get("total_steps") for event in reversed(self._origin.events))
        return next((total for total in totals if isinstance(total, int) and total > 0), None)

    @property
    def ranks(self) -> list[int]:
        """The ranks that have a journal: the main one, and all others with `ranks="all"`."""
        return sorted(self._ranks)

    @property
    def alerts(self) -> list[Alert]:
        """The notes from `Run.alert`, oldest first."""
        found = []
        for event in self._events("alert"):
            try:
                record = event_record(event, 0)
            except (KeyError, TypeError, ValueError):
                continue
            assert isinstance(record, AlertRecord)
            found.append(Alert(record.step, record.message, record.time, record.elapsed))
        return sorted(found, key=lambda alert: alert.time)

    @property
    def damage(self) -> list[str]:
        """What could not be read, each with its file and position. At most 100 for each file."""
        found = []
        for origin in self._origins():
            manifest = self._store(origin).manifest
            found += manifest.damage + origin.damage(manifest)
        return found

    @property
    def keys(self) -> list[str]:
        """The names of all series, in the order in which they first appeared."""
        return self._keys()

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
        return meaning_of(key).goal

    def best(self, key: str, goal: Goal | None = None) -> Point | None:
        """The step and value of a series' best finite number. None without a goal or a number."""
        if goal not in (None, "min", "max"):
            raise ValueError(f"goal is 'min' or 'max', not {goal!r}")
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

    def __getstate__(self) -> dict[str, Any]:
        return {"name": self.name, "path": self.path}

    def __setstate__(self, state: dict[str, Any]) -> None:
        """A copy reads the files anew."""
        super().__init__(log_at(state["path"]), state["name"])

    def __repr__(self) -> str:
        return f"<steplog.RunView {self.name!r}, {self.state}>"

    @cached_property
    def _stretches(self) -> list[Stretch]:
        numbers = [attempt.number for attempt in self._origin.attempts]
        return stretches(numbers, self._store(self._origin))

    def _manifest(self) -> Manifest:
        return self._store(self._origin).manifest

    def _last_step(self) -> int | None:
        store = self._store(self._origin)
        records = store.records()
        if not self._origin.attempts or not records["train"].any():
            return records["step"].max()  # type: ignore[return-value]
        seq, step = records.filter("train").select("seq", "step").row(-1)
        rewinds = (mark for mark in store.manifest.marks if mark["type"] == "rewind")
        later = [mark["step"] for mark in rewinds if mark["seq"] > seq]
        return int(later[-1] if later else step)
