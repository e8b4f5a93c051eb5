"""Other tools' logs, recognised by their content."""

from collections.abc import Sequence
from pathlib import Path

from steplog.read.log import Log
from steplog.records.problems import SteplogError


def discover(
    folder: Path, files: Sequence[str], folders: Sequence[str]
) -> tuple[list[Log], set[str]]:
    """The runs that a folder with these entries holds itself, and the subfolders that they use."""
    return [], set()


def recognise(path: Path) -> Log:
    """The log in this file. Raises SteplogError, with the reason, if it is none."""
    raise SteplogError(f"{path} is no log that steplog knows")
