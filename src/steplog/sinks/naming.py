"""Names at a destination: of the sink, of the run, and of keys that the destination refuses."""

import hashlib
from pathlib import Path

from steplog.sinks.base import RunInfo


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="backslashreplace")).hexdigest()[:8]


def name_for(kind: str, *destination: object) -> str:
    """A sink's name. Each destination but the default gets its own, and so its own cursor."""
    return f"{kind}-{_digest(repr([*map(str, destination)]))}" if any(destination) else kind


def place_of(run: RunInfo, path: Path) -> str:
    """One spelling for a path. Inside the run's folder it is relative, so that runs can move."""
    path, folder = path.resolve(), run.dir.resolve()
    return str(path.relative_to(folder) if path.is_relative_to(folder) else path)


def title(run: RunInfo) -> str:
    """The run's name, with that of its named writer."""
    return f"{run.name}/{run.writer}" if run.writer else run.name


def adapted(key: str, allowed: str, longest: int) -> str:
    """`key` if it equals its `allowed` form and fits. Else that form, marked to stay distinct."""
    if key and key == allowed and len(key) <= longest:
        return key
    return f"{allowed[: longest - 9]}_{_digest(key)}"
