"""One row, taken apart by the roles of its fields. No other row has a say in this."""

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from steplog.read.formats import cells
from steplog.read.formats.roles import Roles, fold, is_identifier, roles_of
from steplog.records.decode import CONFIG_ENVELOPE

_CONFIGS = ("config", "hparams", "hyperparameters", "args")
_SPLIT = r"(train(ing)?|val(id(ation|ate)?)?|eval(uation)?|test(ing)?|dev)"
_KNOWN_KIND = re.compile(rf"{_SPLIT}([_/].*)?")
_NUMBERS = frozenset({int, float, bool})


class Entry(NamedTuple):
    """`values` is without the step, the times, the kind and the fields that are empty."""

    values: dict[str, Any]
    roles: Roles
    kind: str
    step: Any
    time: float | None
    elapsed: float | None
    enveloped: bool
    """The row is MetricsLogger's, or from a copy of a journal."""

    def labels(self) -> dict[str, Any]:
        """The fields that may tell this row from another at its step: text, a fold, a rank."""
        values, roles = self.values, self.roles
        if self.enveloped or not (roles.labels or str in map(type, values.values())):
            return {}
        return {
            name: value
            for name, value in values.items()
            if name in roles.labels or not roles.export
            if type(value) is str or (name in roles.labels and cells.whole(value) is not None)
        }

    def whole_round(self) -> int | None:
        """The epoch, episode or the like, if it is a whole number."""
        return cells.whole(self.values.get(self.roles.round)) if self.roles.round else None


def entry_of(row: Mapping[str, Any]) -> Entry:
    """A flat row, with None for no value."""
    roles = roles_of(tuple(row))
    values = dict(zip(roles.names, row.values(), strict=True))
    field, kind = kind_of(values, roles)
    enveloped = field == "type" and _has_envelope(values)
    time, elapsed = _take_times(values, roles)
    step = values.pop(roles.step) if roles.step else None
    for name in (field, *roles.ignored):
        values.pop(name, None)  # type: ignore[arg-type]
    if roles.long and type(values[roles.long[0]]) is str:
        name, value = values.pop(roles.long[0]), values.pop(roles.long[1])
        text = values.pop("text", None) if roles.export else None
        values = {name: text if value is None else value, **values}
    values = {name: value for name, value in values.items() if value is not None}
    return Entry(values, roles, kind, step, time, elapsed, enveloped)


def split_object(row: Any) -> tuple[list[dict[str, Any]], dict[str, Any]]:
    """The configs that a JSON object holds, and the rest of it. Raises ValueError."""
    if type(row) is not dict:
        raise ValueError("it is not a JSON object")
    if _NUMBERS.issuperset(map(type, row.values())):
        return [], row
    roles = roles_of(tuple(row))
    row = dict(zip(roles.names, row.values(), strict=True))
    field, kind = kind_of(row, roles)
    if kind == "config":
        envelope = (field, "timestamp", "elapsed", *CONFIG_ENVELOPE)
        own = {key: value for key, value in row.items() if key not in envelope}
        wrapped = list(own) == ["config"] and type(own["config"]) is dict
        return [own["config"] if wrapped else own], {}
    configs = [row.pop(name) for name in _CONFIGS if type(row.get(name)) is dict]
    if type(nonfinite := row.pop("_nonfinite", None)) is dict:
        row |= nonfinite
    return configs, row


def flat(row: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    """Nested objects under names joined with `/`, and text as the number that it spells."""
    if not prefix and _NUMBERS.issuperset(map(type, row.values())):
        return row
    found = {}
    for key, value in row.items():
        if type(value) is str:
            found[prefix + key] = (value or None) if is_identifier(key) else cells.quoted(value)
        elif type(value) is not dict:
            found[prefix + key] = value
        elif "_type" not in value:  # else it points to another tool's media file
            found |= flat(value, f"{prefix}{key}/")
    return found


def entries_of(objects: Iterable[Any]) -> Iterable[Entry]:
    """The entries of those JSON values that are objects."""
    return (entry_of(flat(split_object(row)[1])) for row in objects if type(row) is dict)


def split_named(text: Any) -> str | None:
    """The kind, if this is the name of a well-known split."""
    if type(text) is not str or not re.fullmatch(_SPLIT, kind := text.strip().lower()):
        return None
    return "train" if kind == "training" else kind


def kind_in(labels: Mapping[str, Any], fields: Sequence[str]) -> tuple[str | None, str | None]:
    """The first of these fields that names a split, and the kind."""
    found = ((field, split_named(labels.get(field))) for field in fields)
    return next(((field, kind) for field, kind in found if kind), (None, None))


def kind_of(row: Mapping[str, Any], roles: Roles) -> tuple[str | None, str]:
    """The field that names the row's kind, if one does, and the kind."""
    for field in roles.kinds:
        if type(text := row[field]) is not str:
            continue
        kind = text.strip().lower()
        if kind in _CONFIGS or _KNOWN_KIND.fullmatch(kind):
            return field, {"training": "train"}.get(kind, "config" if kind in _CONFIGS else kind)
        if fold(field) in ("split", "subset") or (field == "type" and _has_envelope(row)):
            return field, text
    return None, "train"


def _has_envelope(row: Mapping[str, Any]) -> bool:
    return "type" in row and "timestamp" in row and "elapsed" in row


def _take_times(values: dict[str, Any], roles: Roles) -> tuple[float | None, float | None]:
    """The Unix time and the elapsed time. Their fields are removed, since they are no series."""
    time = elapsed = None
    for name in roles.times:
        if (found := cells.unix_time(values[name])) is not None:
            time = found if time is None else time
            del values[name]
    if roles.elapsed in values and (elapsed := cells.seconds(values[roles.elapsed])) is not None:
        del values[roles.elapsed]
    return time, elapsed
