"""Finding an earlier run: by the id in a checkpoint, or by the name that was asked for."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from steplog.journal import files
from steplog.journal.attempts import Attempt, read_attempts
from steplog.records.errors import SteplogError

ASKED = "asked"
"""The event by which a run that became `name-2` differs from one that was given that name."""


def by_stamp(parent: Path, stamp: Mapping[str, Any]) -> tuple[str, Attempt] | None:
    """The name and last attempt of the run with this id. Its folder may have been renamed."""
    found = [path.parent for path in parent.glob(f"*/{files.EVENTS}")]
    for place in sorted(found, key=lambda place: place.name != stamp.get("name")):
        try:
            attempts = read_attempts(place)
        except (OSError, SteplogError):
            continue
        if attempts and attempts[0].start.get("run_id") == stamp["run_id"]:
            return place.name, attempts[-1]
    return None


def asked_for(parent: Path, name: str) -> list[Path]:
    """`parent/name`, and the folders that runs got because that one was taken."""
    found = [parent / name]
    for path in parent.glob(f"*/{files.EVENTS}"):
        if re.fullmatch(rf"{re.escape(name)}-\d+", path.parent.name):
            events = files.read_objects(path)
            if any((event.get("type"), event.get("name")) == (ASKED, name) for event in events):
                found.append(path.parent)
    return found
