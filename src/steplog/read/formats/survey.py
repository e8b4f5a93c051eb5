"""What only a log's rows together can tell: which fields are labels, and how its steps count."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from itertools import pairwise
from typing import Any, NamedTuple, TypedDict

from steplog.read.formats import cells
from steplog.read.formats.entries import Entry, kind_in, split_named
from steplog.read.formats.roles import fold, is_cumulative, is_label, may_be_size
from steplog.read.formats.steps import Restarts

PER_ROUND, NO_STEP = "starts again in each round", "is no step"

_MOST_VALUES = 100  # text with more is prose or a path, unless its field is named like a label
_SPLIT_FIELDS = ("set", "dataset")


class Plan(TypedDict):
    """How to read a log's rows. It is JSON data."""

    splits: list[str]
    """The fields that give the kind."""
    labels: list[str]
    """The fields whose values prefix the series."""
    counts: dict[str, str]
    """PER_ROUND or NO_STEP, for the step fields that do not simply count up."""


class _Note(NamedTuple):
    labels: dict[str, Any]
    kind: str
    round: int | None
    step: int | None
    fields: tuple[str | None, str | None]
    """Of the round and of the step."""
    series: tuple[str, ...]

    def group(self, fields: Sequence[str]) -> tuple[Any, ...]:
        return self.kind, *map(self.labels.get, fields)


def survey(entries: Iterable[Entry]) -> tuple[Plan, dict[str, list[Any] | None]]:
    """The plan, and the values of each field that may be a label, or None if they are too many."""
    notes: list[_Note] = []
    seen: dict[str, dict[Any, None]] = defaultdict(dict)
    shared: dict[Any, Any] = {}  # most rows repeat these parts, and a log can have millions
    labelled: dict[Any, dict[str, Any]] = {}
    is_export = False
    for entry in entries:
        roles, labels = entry.roles, entry.labels()
        is_export = is_export or roles.export
        series = tuple(
            name
            for name, value in entry.values.items()
            if cells.is_number(value) and name not in labels and name != roles.round
        )
        for name, value in list(labels.items()):
            if len(seen[name]) <= _MOST_VALUES or is_label(name):
                seen[name][value] = None
            else:
                del labels[name]
        labels = labelled.setdefault(tuple(labels.items()), labels)
        parts = (roles.round, roles.step), series
        step = cells.whole(entry.step)
        notes.append(
            _Note(labels, entry.kind, entry.whole_round(), step, *shared.setdefault(parts, parts))
        )
    kept = {n: list(v) if len(v) <= _MOST_VALUES or is_label(n) else None for n, v in seen.items()}
    chosen = ["run"] if is_export and len(seen.get("run", ())) > 1 else []
    splits = [n for n, values in kept.items() if n not in chosen and _is_split(n, values or [])]
    if splits:
        notes = [n._replace(kind=kind_in(n.labels, splits)[1] or n.kind) for n in notes]
    for name in sorted(kept, key=lambda name: not is_label(name)):
        if kept[name] and name not in splits + chosen and _separates(name, chosen, notes):
            chosen.append(name)
    labels_in_order = [name for name in kept if name in chosen]
    return Plan(splits=splits, labels=labels_in_order, counts=_counts(notes, chosen)), kept


def _is_split(name: str, values: list[Any]) -> bool:
    """One value is not enough in just any field: a run may be called "test"."""
    enough = 1 if fold(name) in _SPLIT_FIELDS else 2
    return len(values) >= enough and all(map(split_named, values))


def _separates(name: str, chosen: list[str], notes: list[_Note]) -> bool:
    """Whether this field tells apart rows that the chosen ones leave on top of each other."""
    values = {note.labels.get(name) for note in notes}
    if len(values) < 2:
        return False
    if not is_label(name):
        return _start_together(name, notes) and _meet(name, chosen, notes) > 1
    if all(type(value) is str for value in values - {None}):
        return _meet(name, chosen, notes) > 1 or _steps_back(name, chosen, notes)
    # A matrix's rank is a measurement: it takes many more values than meet at any step.
    placed = [note for note in notes if note.round is not None or note.step is not None]
    return (most := _meet(name, chosen, placed)) > 1 and len(values) <= 2 * most


def _meet(name: str, chosen: list[str], notes: list[_Note]) -> int:
    """The most values of a field that one series has at one step."""
    places: dict[Any, list[_Note]] = defaultdict(list)
    for note in notes:
        places[note.group(chosen), note.round, note.step].append(note)
    most = 0
    for together in (each for each in places.values() if len(each) > 1):
        values = defaultdict(set)
        for note in together:
            for series in note.series:
                values[series].add(note.labels.get(name))
        most = max([most, *map(len, values.values())])
    return most


def _steps_back(name: str, chosen: list[str], notes: list[_Note]) -> bool:
    """Whether a series goes back just where the field changes, as at the start of a new stage."""
    last: dict[Any, _Note] = {}
    for note in notes:
        before = last.get(key := (note.group(chosen), note.series), note)
        is_back = (note.round or 0, note.step or 0) < (before.round or 0, before.step or 0)
        if is_back and note.series and note.labels.get(name) != before.labels.get(name):
            return True
        last[key] = note
    return False


def _start_together(name: str, notes: list[_Note]) -> bool:
    """Variants all start at one step. A host or a job id that changes on a resume does not."""
    own = [note for note in notes if name in note.labels]
    starts = {note.labels[name]: (note.round, note.step) for note in reversed(own)}
    is_placed = (None, None) not in starts.values()
    return is_placed and len(set(starts.values())) == 1 and len(own) >= 2 * len(starts) > 2


def _counts(notes: list[_Note], chosen: list[str]) -> dict[str, str]:
    leads: dict[Any, Restarts] = defaultdict(lambda: Restarts({}))
    tracks = defaultdict(list)
    for note in notes:
        if note.kind == "train" and note.round is not None and note.step is not None:
            group = note.group(chosen)
            if leads[group].leads(dict.fromkeys(note.series, 0)):
                tracks[note.fields, group].append((note.round, note.step))
    moves: dict[Any, Counter[str]] = defaultdict(Counter)
    for (fields, _), places in tracks.items():
        own = moves[fields]
        for (round_before, before), (round_now, now) in pairwise(places):
            if round_now == round_before:
                own["within"] += now != before
            elif round_now > round_before:
                own["rises" if now > before else "falls"] += 1
    verdicts = {name: _verdict(rounds, name, own) for (rounds, name), own in moves.items()}
    return {name: verdict for name, verdict in verdicts.items() if verdict}


def _verdict(round_name: str, name: str, moves: Counter[str]) -> str | None:
    if is_cumulative(name):
        return None
    is_length = "epoch" not in fold(round_name) and 4 * moves["falls"] > moves["rises"]
    if not moves["within"] and (may_be_size(name) or is_length):
        return NO_STEP
    return PER_ROUND if moves["falls"] > moves["rises"] else None
