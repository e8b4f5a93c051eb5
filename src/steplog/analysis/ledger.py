"""A run's attempts as data, and where its time went."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

from steplog.read.attempts import AttemptView

_FIELDS = (
    *("number", "state", "host", "start", "end", "seconds", "first_step", "last_step"),
    *("steps_redone", "config_changes", "traceback"),
)


def attempt_data(attempt: AttemptView) -> dict[str, Any]:
    """All but its config and provenance."""
    return {name: getattr(attempt, name) for name in _FIELDS}


def ledger(attempts: Sequence[AttemptView]) -> dict[str, Any] | None:
    """JSON data, or None for a log with no attempts.

    `lost_seconds` is the time of the steps that a later attempt did again, at their attempt's
    average pace. `useful_fraction` is the rest of the active time, out of all time since the start.
    """
    if not attempts:
        return None
    active = sum(attempt.seconds for attempt in attempts)
    gaps = ((new.start - (old.end or new.start)).total_seconds() for old, new in pairwise(attempts))
    between = sum(max(0.0, gap) for gap in gaps)
    lost, restart = 0.0, None
    for attempt in reversed(attempts):
        first, last = attempt.first_step, attempt.last_step
        if first is None or last is None:
            lost += attempt.seconds if attempt.state in ("killed", "failed") and attempts[1:] else 0
            continue
        if restart is not None and last >= restart:
            lost += attempt.seconds * (last - max(first, restart) + 1) / (last - first + 1)
        restart = first if restart is None else min(restart, first)
    return {
        "active_seconds": active,
        "between_seconds": between,
        "lost_seconds": lost,
        "steps_redone": sum(attempt.steps_redone for attempt in attempts),
        "useful_fraction": (active - lost) / (active + between) if active else None,
    }
