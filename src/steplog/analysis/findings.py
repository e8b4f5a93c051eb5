"""What happened to a run: what its logs say, which is cached, joined with its present state."""

import contextlib
import os
import re
from collections.abc import Iterable
from typing import Any

from steplog.analysis import states
from steplog.analysis.finding import SEVERITIES, Digest, Finding, Note
from steplog.analysis.phrases import listed, number
from steplog.journal import files
from steplog.read import cache
from steplog.read.run import StoredRun
from steplog.records.errors import printable, require
from steplog.records.meaning import by_importance, meaning_of

VERSION = 5
"""Raise it when a detector or a message changes, so that cached findings are not used."""

_CACHED = "findings"
_WORST_FIRST = (
    *("nonfinite", "divergence", "failed", "killed", "stalled", "resume_mismatch"),
    *("damaged", "spike", "overfit", "straggler", "slowdown"),
)
_NUMERIC_EXCEPTION = re.compile(r"\b(nans?|infs?)\b|finite|overflow|diverg|FloatingPoint", re.I)
_STEPS_TO_FAIL = 10


def findings(run: StoredRun, name: str, now: float) -> list[Finding]:
    """Everything that happened to a run, worst first. `now` is the Unix time, for `stalled`."""

    def compute() -> dict[str, Any]:
        require("polars", "view")
        from steplog.analysis.scan import scan

        digest = scan(run)
        return {**digest, "notes": [list(note) for note in digest["notes"] + _damage(run)]}

    digest = cache.remember(run.path, _CACHED, _stamp(run), compute)
    return _with_states(run, name, map(Note._make, digest["notes"]), digest, now)


def known_findings(run: StoredRun, name: str, now: float) -> tuple[list[Finding], bool]:
    """What can be said without reading a journal, and whether `findings` would say no more."""
    digest = _recalled(run)
    if digest:
        notes = list(map(Note._make, digest["notes"]))
    else:  # another tool's log was parsed to be summarised, so its damage is known
        notes = _last_values(run) + (
            _damage(run) if not run.is_journal and run.is_summarised else []
        )
    return _with_states(run, name, notes, digest, now), bool(digest)


def _recalled(run: StoredRun) -> Digest | None:
    """`cache.recall` for a thousand runs: no pathlib, and no stamp unless something is kept."""
    try:
        with open(f"{cache.entry(run.path)}/{_CACHED}.json", "rb", buffering=0) as file:
            kept = files.parse_object(file.read())
    except OSError:
        return None
    return kept.get("value") if kept and kept.get("stamp") == _stamp(run) else None


def _stamp(run: StoredRun) -> list[Any]:
    """All that a digest depends on. Events are only appended, so their number stands for them."""
    stamp = [VERSION, run.stamp]
    if run.attempts:
        others = [each for each in run.ranks.values() if each is not run]
        stamp.append([[len(each.events), bool(each.status)] for each in run.parts])
        stamp += [cache.stamps(each.log.files()) for each in others]
        with contextlib.suppress(OSError):
            stamp.append(os.stat(f"{run.path}/{files.CONFIG}").st_mtime_ns)
    return stamp


def _damage(run: StoredRun) -> list[Note]:
    faults, count = run.damage()
    if not faults:
        return []
    folder = run.path if run.path.is_dir() else run.path.parent
    first = printable(faults[0].replace(f"{folder}{os.sep}", "").rstrip("."), 300)
    where = f"in {count:,} places, the first in" if count > 1 else "in"
    return [Note("damaged", "warning", None, None, f"The log is damaged {where} {first}")]


def _last_values(run: StoredRun) -> list[Note]:
    """The losses that a summary says are not finite. There, such a value is a string."""
    try:
        if summary := run.status.get("summary"):
            # A summary that lags still holds, unless a resume has since hidden what it saw.
            current = len(run.attempts) == 1 or summary["cursor"]["metrics"] == sum(
                stamp[0] for stamp in run.stamp.values()
            )
            series = summary["series"] if current else {}
        else:
            series = cache.recall(run.path, "stats", run.stamp) or {}
        bad = [key for key, entry in series.items() if isinstance(entry["last"]["value"], str)]
        if not (bad := [key for key in bad if meaning_of(key).must_be_finite]):
            return []
        key, *others = by_importance(bad)
        step, value = int(series[key]["last"]["step"]), float(series[key]["last"]["value"])
    except (AttributeError, KeyError, TypeError, ValueError):
        return []
    text = f"{key} is {number(value)} at step {step:,}, its last known value"
    note = Note("nonfinite", "error", key, step, text)
    return [note.adding(f", and {listed(others)} also ended non-finite") if others else note]


def _with_states(
    run: StoredRun, name: str, logged: Iterable[Note], digest: Digest | None, now: float
) -> list[Finding]:
    notes, attempts = list(logged), run.attempts
    if attempts:
        ranks = {n: each.attempts[-1] for n, each in run.ranks.items() if each.attempts}
        step = run.status.get("step")
        ends = states.earlier_deaths(attempts, digest) if len(attempts) > 1 else []
        for end in (*ends, states.present(attempts[-1], ranks, step, digest, now)):
            if end:
                _add_end(notes, end)
    notes.sort(key=lambda n: (SEVERITIES.index(n.severity), _WORST_FIRST.index(n.kind)))
    return [Finding(name, n.kind, n.severity, n.key, n.step, f"{n.text}.") for n in notes]


def _add_end(notes: list[Note], end: Note) -> None:
    """An exception that a NaN or a divergence caused goes on the line of its cause."""
    for place, note in enumerate(notes if end.kind == "failed" else ()):
        if note.kind not in ("nonfinite", "divergence") or note.severity != end.severity:
            continue
        after = -1 if end.step is None or note.step is None else end.step - note.step
        if 0 <= after <= _STEPS_TO_FAIL or (after >= 0 and _NUMERIC_EXCEPTION.search(end.text)):
            notes[place] = note.adding(f"; then {end.text[0].lower()}{end.text[1:]}")
            return
    notes.append(end)
