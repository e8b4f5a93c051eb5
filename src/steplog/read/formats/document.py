"""Logs that are one JSON document: a list of rows, or the Transformers Trainer's state."""

import os
import re
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from steplog.read.formats import cells, jsontext, textfile
from steplog.read.formats.arguments import ROWS_IN_HEAD, argument_fields
from steplog.read.formats.base import ForeignLog
from steplog.read.formats.configs import Configs
from steplog.read.formats.entries import entries_of
from steplog.read.formats.rows import Rows
from steplog.read.lines import MAX_LINE, TOO_LONG
from steplog.records.errors import SteplogError

if TYPE_CHECKING:
    from steplog.read.store.builder import Builder

STATE = "trainer_state.json"

_CHECKPOINT = re.compile(r"checkpoint-(\d+)")
_SETTINGS = (
    *("max_steps", "num_train_epochs", "train_batch_size"),
    *("logging_steps", "eval_steps", "save_steps"),
)


class JsonListLog(ForeignLog):
    """A JSON array with an object for each record."""

    format = "json"

    def read_records(self, into: "Builder", configs: Configs) -> None:
        rows = load(self.file)
        if not isinstance(rows, list):
            raise SteplogError(f"{self.file} holds no list of records")
        add_rows(self.file, rows, into, configs)


class TrainerStateLog(ForeignLog):
    """Each state holds the whole history up to its step, so the furthest one is the run."""

    format = "transformers"

    def sources(self) -> list[Path]:
        if not self.path.is_dir():
            return [self.path]
        return state_files(self.path, os.listdir(self.path)) or [self.file]

    def read_records(self, into: "Builder", configs: Configs) -> None:
        states, faults = {}, {}
        for path in self.sources():
            try:
                states[path] = _state(path)
            except ValueError as fault:
                faults[path] = str(fault)
                continue
            if path.parent != self.path:  # the remaining checkpoints are older
                break
        if not states:
            path, reason = next(iter(faults.items()))
            raise SteplogError(f"cannot read {path}: {reason}")
        for path, reason in faults.items():
            into.damage(path, "the whole file", reason)
        path = max(states, key=lambda path: cells.whole(states[path].get("global_step")) or 0)
        state = states[path]
        configs.add({name: state[name] for name in _SETTINGS if state.get(name) is not None})
        if isinstance(state.get("trial_params"), dict):
            configs.add(state["trial_params"])
        total = cells.whole(state.get("max_steps")) or 0
        into.manifest.total_steps = total if total > 0 else None
        add_rows(path, state["log_history"], into, configs)


def checkpoints(names: Iterable[str]) -> list[str]:
    """Those of a folder's entries that are the Trainer's checkpoints, the latest first."""
    found = [(int(match[1]), name) for name in names if (match := _CHECKPOINT.fullmatch(name))]
    return [name for _, name in sorted(found, reverse=True)]


def state_files(folder: Path, names: Iterable[str]) -> list[Path]:
    """A folder's own state, then those of its checkpoints."""
    paths = [folder / STATE, *(folder / name / STATE for name in checkpoints(names))]
    return [path for path in paths if path.is_file()]


def load(path: Path) -> Any:
    """The document in a file. Raises SteplogError."""
    try:
        return _load(path)
    except ValueError as fault:
        raise SteplogError(f"cannot read {path}: {fault}") from None


def _load(path: Path) -> Any:
    if path.stat().st_size > MAX_LINE:
        raise ValueError(TOO_LONG)
    if not (text := textfile.decode(path.read_bytes())).strip():
        raise ValueError("it is empty")
    return jsontext.parse(text)


def _state(path: Path) -> dict[str, Any]:
    state = _load(path)
    if not isinstance(state, dict) or not isinstance(state.get("log_history"), list):
        raise ValueError("it has no list named log_history")
    return state


def add_rows(path: Path, objects: list[Any], into: "Builder", configs: Configs) -> None:
    """Add a record for each object."""
    arguments = argument_fields(objects[:ROWS_IN_HEAD])
    rows = Rows(
        path, into, configs, lambda: entries_of(objects), arguments=arguments, unit="record"
    )
    for number, row in enumerate(objects, 1):
        try:
            rows.add_object(row, number)
        except ValueError as fault:
            into.damage(path, f"record {number}", str(fault))
