"""One stored run."""

import difflib
import logging
import os
from collections.abc import Iterable
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from steplog.journal import files
from steplog.journal.attempts import Attempt, read_attempts
from steplog.read.points import Contents, Point, counted, read_contents
from steplog.records.problems import SteplogError, require
from steplog.records.types import AlertRecord

if TYPE_CHECKING:
    import polars as pl


def load_run(path: str | os.PathLike[str]) -> "RunView":
    """The run in this folder. Raises SteplogError if there is none, or if its format is newer."""
    folder = Path(os.path.abspath(os.path.expanduser(path)))
    if folder.name == files.METRICS:
        folder = folder.parent
    if not is_run(folder):
        reason = "holds no steplog run" if folder.exists() else "does not exist"
        raise SteplogError(f"{folder} {reason}")
    return RunView(folder, folder.name)


def is_run(folder: Path) -> bool:
    """Whether a folder has a journal."""
    return (folder / files.METRICS).is_file() and (folder / files.EVENTS).is_file()


class RunView:
    """A run as it was when each part was first asked for. Load it again to see more."""

    def __init__(self, folder: Path, name: str) -> None:
        self.dir = folder
        self.name = name
        self.attempts: list[Attempt] = read_attempts(folder)
        self._read: dict[Path, Contents] = {}

    @property
    def state(self) -> str:
        """running, finished, failed, interrupted, preempted, killed or unknown."""
        return self.attempts[-1].state if self.attempts else "unknown"

    @property
    def tags(self) -> list[str]:
        """The tags of all attempts."""
        return list(dict.fromkeys(t for each in self.attempts for t in each.start.get("tags", ())))

    @property
    def config(self) -> dict[str, Any]:
        """The user's merged config, nested."""
        return self._contents(self.dir).config

    @property
    def alerts(self) -> list[AlertRecord]:
        """The notes from `Run.alert`, oldest first."""
        found = [alert for journal in self._journals() for alert in journal.alerts]
        return sorted(found, key=lambda alert: alert.time)

    @property
    def keys(self) -> list[str]:
        """The names of all series, in the order in which they first appeared."""
        return list(dict.fromkeys(key for journal in self._journals() for key in journal.series))

    @property
    def summary(self) -> dict[str, float]:
        """The value at the highest step of each series of numbers."""
        numbers = {key: _numbers(self._points(key)) for key in self.keys}
        return {key: points[-1].value for key, points in numbers.items() if points}

    def series(self, key: str, *, raw: bool = False, rank: int | None = None) -> "pl.DataFrame":
        """A series' numbers, as the columns step, value and elapsed, sorted by step.

        With `raw`, every point as it was logged, hidden ones too, in file order. `rank` reads
        that rank's own journal, from a run with `ranks="all"`.
        """
        polars = require("polars", "view")
        points = _numbers(self._points(key, raw=raw, rank=rank))
        values = [point.value for point in points]
        whole = bool(values) and all(isinstance(v, int) and v < 2**63 for v in values)
        columns = {
            "step": [point.step for point in points],
            "value": list(map(int if whole else float, values)),
            "elapsed": [point.elapsed for point in points],
        }
        value_type = polars.Int64 if whole else polars.Float64
        schema = {"step": polars.Int64, "value": value_type, "elapsed": polars.Float64}
        frame: pl.DataFrame = polars.DataFrame(columns, schema=schema)
        return frame

    def history(self, keys: Iterable[str] | None = None) -> "pl.DataFrame":
        """One row a step and one column a series of numbers, with null where it has no point."""
        names = self.summary if keys is None else [keys] if isinstance(keys, str) else keys
        columns = [
            self.series(key).select("step", "value").rename({"value": key})
            for key in dict.fromkeys(names)
        ]
        polars = require("polars", "view")
        empty = polars.DataFrame(schema={"step": polars.Int64})
        steps = polars.concat([empty, *(column.select("step") for column in columns)]).unique()
        table: pl.DataFrame = steps
        for column in columns:
            table = table.join(column, on="step", how="left")
        return table.sort("step")

    def objects(self, key: str) -> dict[int, Any]:
        """A series' strings, Images, Histograms, Texts and Tables, by step."""
        points = self._points(key)
        return {p.step: p.value for p in points if not isinstance(p.value, int | float)}

    def system(self) -> "pl.DataFrame":
        """The resource samples, one a row."""
        samples = files.read_objects(self.dir / files.SYSTEM)
        polars = require("polars", "view")
        frame: pl.DataFrame = polars.DataFrame(samples, infer_schema_length=None)
        return frame

    def __repr__(self) -> str:
        return f"<steplog.RunView {self.name!r}, {self.state}>"

    @cached_property
    def _writers(self) -> list[Path]:
        found = [path for path in sorted(self.dir.glob(f"{files.WRITERS}/*")) if is_run(path)]
        for folder in found:
            read_attempts(folder)  # refuses a newer format
        return found

    def _journals(self, rank: int | None = None) -> list[Contents]:
        if rank is None:
            return [self._contents(folder) for folder in (self.dir, *self._writers)]
        if self.attempts and rank == self.attempts[-1].start.get("rank"):
            return [self._contents(self.dir)]
        folder = self.dir / files.RANKS / str(rank)
        if not read_attempts(folder):
            raise SteplogError(f'{self.name} has no journal of rank {rank}; that needs ranks="all"')
        return [self._contents(folder)]

    def _contents(self, folder: Path) -> Contents:
        if folder not in self._read:
            self._read[folder] = contents = read_contents(folder)
            if contents.damage:
                count, first = len(contents.damage), contents.damage[0]
                logging.getLogger("steplog").warning(
                    "steplog: skipped %d damaged line(s), the first in %s", count, first
                )
        return self._read[folder]

    def _points(self, key: str, *, raw: bool = False, rank: int | None = None) -> list[Point]:
        journals = self._journals(rank)
        found = [journal.series[key] for journal in journals if key in journal.series]
        if not found:
            known = [name for journal in journals for name in journal.series]
            raise KeyError(f"{self.name} has no series {key!r}{suggestion(key, known)}")
        return [point for points in found for point in points] if raw else counted(found)


def suggestion(wrong: str, known: list[str]) -> str:
    """The end of a message that names the nearest valid name, if one is near."""
    nearest = difflib.get_close_matches(str(wrong), known, n=1)
    return f"; did you mean {nearest[0]!r}?" if nearest else ""


def _numbers(points: list[Point]) -> list[Point]:
    return [point for point in points if isinstance(point.value, int | float)]
