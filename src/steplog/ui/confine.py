"""A run may be linked into the folder, but nothing in a run may lead out of it."""

import os
from pathlib import Path

from steplog.journal import files
from steplog.read.find import scan
from steplog.read.runset import RunSet
from steplog.read.view import RunView
from steplog.records.problems import SteplogError

_SIDE_FILES = (files.EVENTS, files.CONFIG, files.STATUS, files.SYSTEM)


def confined_scan(folder: Path, known: RunSet | None = None) -> RunSet:
    """The runs below a folder. One with a file that is a link out of it is skipped."""
    found = scan(folder, known)
    runs, skipped = [], {_encodable(name): _encodable(why) for name, why in found.skipped.items()}
    for run in found:
        run.name = _encodable(run.name)
        try:
            _check(run)
            runs.append(run)
        except (SteplogError, OSError) as error:
            skipped[run.name] = _encodable(str(error))
    return RunSet(runs, skipped)


def read_inside(run: RunView, path: Path) -> bytes:
    """The content of a file that a record of this run refers to."""
    real = _inside(run, path)
    if not real.is_file():
        raise SteplogError(f"{path.name} is missing")
    return real.read_bytes()


def _check(run: RunView) -> None:
    for origin in run._origins():
        paths = origin.log.files()
        if run.format == "steplog":
            paths += [origin.log.path / name for name in _SIDE_FILES]
        for path in paths:
            # Resolving takes a call for each part of a path, too many for every file of every run.
            if path != run.path and (path.parent != run.path or os.path.islink(path)):
                _inside(run, path)


def _inside(run: RunView, path: Path) -> Path:
    real = Path(os.path.realpath(path))
    if not real.is_relative_to(os.path.realpath(run.dir)):
        raise SteplogError(f"{path.name} is not shown: a link leads out of the run's folder")
    return real


def _encodable(text: str) -> str:
    """A file's name need not be UTF-8, but JSON and URLs must."""
    return text.encode(errors="backslashreplace").decode()
