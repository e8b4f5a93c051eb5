"""Gathers what the resume audit compares: the replayed steps, and what changed between attempts."""

from collections.abc import Iterator, Mapping
from typing import Any

from steplog.analysis.detect import replay
from steplog.analysis.digest import Note
from steplog.analysis.phrases import counted
from steplog.analysis.roles import Roles
from steplog.read.attempts import changes
from steplog.read.store import Store
from steplog.records.errors import printable
from steplog.records.meaning import meaning_of
from steplog.views.run import RunView

_MOST_OTHERS = 20
_MOST_NOTES = 3


def mismatches(run: RunView, store: Store, roles: Roles) -> list[Note]:
    """A note for each attempt whose replayed steps differ. Of many, the latest few."""
    resumes = [mark for mark in store.manifest.marks if mark["type"] == "resume"]
    if not resumes:
        return []
    keys = [
        key
        for key in store.manifest.first_seen
        if meaning_of(key).role != "timing" and not meaning_of(key).is_watched
    ]
    losses = [key for key in roles.losses if not meaning_of(key).is_smoothed] or roles.losses
    # Accuracies and gradient norms magnify rounding errors, so they prove nothing beside a loss.
    telling = [*roles.rates, *(losses or [key for key in keys if key not in roles.rates])]
    telling = [key for key in telling[: 2 * _MOST_OTHERS] if key in store.manifest.first_seen]
    others = [key for key in keys[: len(telling) + _MOST_OTHERS] if key not in telling]
    points = {key: store.points(key).drop_nulls("value") for key in (*telling, *others)}
    counters = [key for key in others if replay.is_counter(points[key], resumes[0]["seq"])]

    def compare(names: list[str], begin: int, end: int) -> Iterator[tuple[str, Any]]:
        for key in names:
            if pairs := replay.replayed(points[key], begin, end):
                yield key, replay.difference(key, pairs)

    notes = []
    ends = [*(mark["seq"] for mark in resumes[1:]), store.manifest.seq]
    for mark, end in zip(resumes, ends, strict=True):
        attempt = f"Attempt {mark['attempt']}" if mark.get("attempt") else "A restart"
        compared = dict(compare(telling, mark["seq"], end))
        if differing := [each for each in compared.values() if each]:
            untrained = (
                each.key
                for each in differing
                if each.key in losses
                and replay.is_untrained(
                    points[each.key], replay.replayed(points[each.key], mark["seq"], end)
                )
            )
            note = replay.describe(
                attempt,
                differing,
                [key for key, each in compare(others, mark["seq"], end) if each],
                _changes(run, mark.get("attempt")),
                rate_compared=any(key in compared for key in roles.rates),
                untrained=next(untrained, None),
            )
            notes.append(note)
        elif lost := [each for _, each in compare(counters, mark["seq"], end) if each]:
            notes.append(replay.describe_counters(attempt, lost))
    if (earlier := len(notes) - _MOST_NOTES) > 0:
        notes[-1] = notes[-1].adding(f" ({counted(earlier, 'earlier restart')} also differed)")
    return notes[-_MOST_NOTES:]


def _changes(run: RunView, number: int | None) -> dict[str, tuple[object, object]]:
    """The config, commit and world size of an attempt, against the last one that trained."""
    attempts = run.attempts
    own = next((each for each in attempts if each.number == number), None)
    earlier = [n for n in attempts if own and n.number < own.number and n.first_step is not None]
    if not own or not earlier:
        return {}
    found = changes(_setting(earlier[-1].provenance), _setting(own.provenance))
    found |= changes(earlier[-1].config, own.config)
    return {key: (printable(str(old)), printable(str(new))) for key, (old, new) in found.items()}


def _setting(start: Mapping[str, Any]) -> dict[str, Any]:
    git = start.get("git")
    commit = git.get("hash") if isinstance(git, dict) else None
    return {"the commit": commit and str(commit)[:10], "the world size": start.get("world_size")}
