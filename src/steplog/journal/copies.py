"""Tells a copy of a journal's folder from the folder itself, which may have been moved."""

import contextlib
import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from steplog.journal import files, ownership
from steplog.records.plain import clean_text


def place_of(folder: Path) -> dict[str, Any]:
    """The fields of a start event that say where it was written."""
    found = folder.stat()
    return {"folder": _real(folder), "folder_id": f"{found.st_dev}:{found.st_ino}"}


def is_written_here(folder: Path, start: Mapping[str, Any]) -> bool:
    """Whether a live process of this machine has this very folder open, and not its original.

    The path counts too, because some mounts make inode numbers up.
    """
    if "folder" not in start:
        return True
    try:
        return any(start.get(name) == value for name, value in place_of(folder).items())
    except OSError:
        return True


def is_copy(folder: Path, start: Mapping[str, Any]) -> bool:
    """Whether another folder has a better claim to the id in `start`, the journal's last start.

    That is one which is still where it was written, or else one whose events are older: moving
    a folder leaves its files' change times alone, and no copy can keep them.
    """
    if not start or start.get("folder") == _real(folder):
        return False
    own = (folder / files.EVENTS).stat()
    for other in _candidates(folder, start):
        with contextlib.suppress(OSError), (other / files.EVENTS).open("rb") as file:
            found, theirs = os.fstat(file.fileno()), ownership.last_start(file)
            # Not by device, which differs between two mounts of one folder.
            is_same = (found.st_ino, found.st_ctime_ns) == (own.st_ino, own.st_ctime_ns)
            if is_same or theirs.get("run_id") != start.get("run_id"):
                continue
            if theirs.get("folder") == _real(other) or found.st_ctime_ns < own.st_ctime_ns:
                return True
    return False


def _candidates(folder: Path, start: Mapping[str, Any]) -> Iterator[Path]:
    if isinstance(written_at := start.get("folder"), str):
        yield Path(written_at)
    with contextlib.suppress(OSError):
        yield from folder.parent.iterdir()


def _real(folder: Path) -> str:
    return clean_text(os.path.realpath(folder))
