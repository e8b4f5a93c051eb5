"""The fields of a `gap` event."""

from collections.abc import Iterable, Sequence
from typing import Any

from steplog.journal import files


def gap_of(backlog: Sequence[tuple[int, bytes]]) -> dict[str, Any]:
    """The gap that these offsets and lines leave if they are never written."""
    steps = {"first_step": _first_step(backlog), "last_step": _first_step(reversed(backlog))}
    known = {name: step for name, step in steps.items() if step is not None}
    return {"offset": backlog[0][0], "records": len(backlog), **known}


def _first_step(backlog: Iterable[tuple[int, bytes]]) -> int | None:
    steps = ((files.parse_object(line) or {}).get("step") for _, line in backlog)
    return next((step for step in steps if type(step) is int), None)
