"""What a built-in sink remembers between attempts, beside its cursor."""

import contextlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import orjson

from steplog.journal import files
from steplog.journal.tenure import Home
from steplog.sinks.base import RunInfo


def load(run: RunInfo, name: str) -> dict[str, Any]:
    """What was last saved, or nothing."""
    return files.read_json(_path(run, name)) or {}


def save(run: RunInfo, name: str, state: Mapping[str, Any]) -> None:
    """Save if the disk allows: a full one must not stop the sink."""
    if not may_write(run, run.dir):
        return
    with contextlib.suppress(OSError, orjson.JSONEncodeError):
        _path(run, name).parent.mkdir(exist_ok=True)
        files.replace(_path(run, name), orjson.dumps(state))


def may_write(run: RunInfo, path: Path) -> bool:
    """False for a path in the run's folder, once that is deleted or is another writer's."""
    has_journal = bool(run.id)  # a drop-in's sink has none
    return not has_journal or Home(run.dir, run.id, run.attempt).allows(path)


def _path(run: RunInfo, name: str) -> Path:
    return run.dir / files.SINKS / f"{name}.state.json"
