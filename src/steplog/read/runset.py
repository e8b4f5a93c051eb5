"""All the runs below a folder."""

import logging
import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, overload

import orjson

from steplog.read.view import RunView, is_run, suggestion
from steplog.records.names import leaves
from steplog.records.problems import SteplogError, describe, require

if TYPE_CHECKING:
    import polars as pl


def load(path: str | os.PathLike[str] = "runs") -> "RunSet":
    """Every run below a folder, named by its path from there. One bad run hides no other."""
    root = Path(os.path.abspath(os.path.expanduser(path)))
    if not root.is_dir():
        raise SteplogError(f"{root} is not a folder")
    runs = []
    for folder in _find(root):
        name = root.name if folder == root else folder.relative_to(root).as_posix()
        try:
            runs.append(RunView(folder, name))
        except (SteplogError, OSError) as error:
            logging.getLogger("steplog").warning("steplog: skipped %s: %s", name, describe(error))
    return RunSet(runs)


def _find(root: Path) -> Iterator[Path]:
    for place, folders, _ in os.walk(root):
        if is_run(Path(place)):
            folders.clear()
            yield Path(place)
        folders.sort()


class RunSet(Sequence[RunView]):
    """Runs in the order of their names. Index it by position or by name."""

    def __init__(self, runs: Sequence[RunView]) -> None:
        self._runs = list(runs)

    def __len__(self) -> int:
        return len(self._runs)

    @overload
    def __getitem__(self, key: int | str) -> RunView: ...
    @overload
    def __getitem__(self, key: slice) -> "RunSet": ...
    def __getitem__(self, key: int | str | slice) -> "RunView | RunSet":
        if isinstance(key, slice):
            return RunSet(self._runs[key])
        if not isinstance(key, str):
            return self._runs[key]
        by_name = {run.name: run for run in self._runs}
        if key not in by_name:
            raise KeyError(f"no run is named {key!r}{suggestion(key, list(by_name))}")
        return by_name[key]

    def __contains__(self, item: object) -> bool:
        return any(item is run or item == run.name for run in self._runs)

    def table(self) -> "pl.DataFrame":
        """One row a run: name, state, `config/<key>` for its config, and each last value.

        A series that is itself called `name` or `state` gets the prefix `user/`.
        """
        rows = [_row(run) for run in self._runs]
        names = dict.fromkeys(["name", "state", *(name for row in rows for name in row)])
        columns = {name: _one_type([row.get(name) for row in rows]) for name in names}
        frame: pl.DataFrame = require("polars", "view").DataFrame(columns)
        return frame

    def __repr__(self) -> str:
        return f"<steplog.RunSet of {len(self)} runs>"


def _row(run: RunView) -> dict[str, Any]:
    row = {"name": run.name, "state": run.state, **dict(leaves(run.config, "config/"))}
    return row | {f"user/{k}" if k in row else k: value for k, value in run.summary.items()}


def _one_type(cells: list[Any]) -> list[Any]:
    """A column that polars can hold: all of one plain type, else numbers, else JSON text."""
    types = {type(cell) for cell in cells if cell is not None}
    fits = all(cell < 2**63 for cell in cells if type(cell) is int)
    if fits and types in ({str}, {bool}, {int}):
        return cells
    if fits and types <= {int, float}:
        return [None if cell is None else float(cell) for cell in cells]
    return [c if c is None or isinstance(c, str) else orjson.dumps(c).decode() for c in cells]
