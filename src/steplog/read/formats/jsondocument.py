"""A history that is one JSON document: a list of rows, or lists of numbers, at any depth."""

import contextlib
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice, zip_longest
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from steplog.read import jsontext, text
from steplog.read.configs import Configs
from steplog.read.formats.foreign import (
    TEXT_SUFFIXES,
    ForeignLog,
    is_expected,
    is_likely,
    is_stepped,
)
from steplog.read.lines import MAX_LINE, TOO_LONG
from steplog.read.log import Place
from steplog.read.rows.fields import CONFIGS, fields_of, is_total
from steplog.read.rows.objects import ROWS_IN_HEAD, argument_rows, flat, tables_of
from steplog.records.errors import SteplogError
from steplog.records.meaning import meaning_of, words

if TYPE_CHECKING:
    from steplog.read.store.builder import Builder

_NO_JSON = re.compile(r"^[ \t]*(#|//|```).*", re.MULTILINE)
_ROWS = re.compile(r"\[\s*\{")
_NUMBERS = re.compile(
    r"""["']([^"'\\]{1,200})["']\s*:\s*\[\s*(?:"[^"\d]{0,9}"\s*,\s*)*+"""
    r"""(?:["']?-?\d|-?(?i:nan|inf|null|none))"""
)
_FIELD = re.compile(r"""["']\s*:""")
_FLAT_OBJECT = re.compile(r"\{[^{}]*+(?:\{[^{}]*+\}[^{}]*+)*+\}")
_ROWS_TO_TELL = 20
_SETTINGS = frozenset({*CONFIGS, "params", "parameters", "settings", "cfg", "options"})

KeyPath = tuple[str, ...]


class DocumentLog(ForeignLog):
    """What is no part of the history is the config."""

    format = "json"
    suffixes = TEXT_SUFFIXES

    @classmethod
    def recognise(cls, place: Place) -> Self | None:
        head = "" if place.is_folder else _bare(place.text)
        log = None
        if _ROWS.match(head):
            log = cls.of_objects(place, _first_rows(head))
        elif head.startswith("{") and not _is_a_row(place, head):
            log = cls._of_object(place, head)
        is_named = place.named and head.startswith(("{", "["))
        if log is None and head and (is_named or is_expected(place, ".json")):
            _check(place, head)
        return log

    @classmethod
    def _of_object(cls, place: Place, head: str) -> Self | None:
        names = _NUMBERS.findall(head)
        if head.count("{") == 1 and 2 * len(names) > len(_FIELD.findall(head)):
            likely = is_likely(place, names, is_stepped(fields_of(tuple(names))))
            if likely or place.named:
                return cls(place.path, names)
        # Among results and settings there are other lists too, so it takes more of a name.
        rows = _first_rows(head[start.start() :]) if (start := _ROWS.search(head)) else []
        listed = [name for row in rows for name in flat(row)]
        if place.named:
            found = _is_history(names) or _is_history(listed) or (names and "history" in head)
        else:
            found = any(meaning_of(name).role in ("loss", "reward") for name in names)
            found |= bool(rows[1:]) and _has_result(listed) and is_stepped(fields_of(tuple(listed)))
            found = found and is_likely(place, names + listed, stepped=True)
        # The first of some JSON lines can be longer than the head.
        if not found or _is_a_row(place, text.decode(text.read_head(place.path, whole_line=True))):
            return None
        log = cls(place.path, names + listed)
        log.is_secondary = True
        return log

    def read(self, into: "Builder") -> None:
        try:
            document = load(self.source)
        except ValueError as fault:
            raise SteplogError(f"cannot read {self.source}: {fault}") from None
        if type(document) is list:
            return add_records(self.source, document, into)
        found = dict(_histories(document)) if type(document) is dict else {}
        names = {
            path: list(flat(own[0] if type(own) is list else own)) for path, own in found.items()
        }
        found = {path: own for path, own in found.items() if _is_history(names[path])} or found
        if not found:
            raise SteplogError(f"{self.source} holds no rows and no lists of numbers")
        for path, own in found.items():
            rows = own if type(own) is list else self._as_rows(own, path, into)
            is_the_run = type(own) is list and len(found) == 1
            add_records(
                self.source, rows, into, "" if is_the_run else "".join(f"{p}/" for p in path)
            )
        configs, rest = Configs(into.state), _without(document, found)
        for config in [*(rest.pop(n) for n in CONFIGS if type(rest.get(n)) is dict), rest]:
            configs.add(config)
        return None

    def _as_rows(self, columns: dict[str, list[Any]], path: KeyPath, into: "Builder") -> list[Any]:
        longest = max(map(len, columns.values()))
        for name, cells in columns.items():
            if 0 < len(cells) < longest:
                fault = f"it has {len(cells)} of {longest} values, taken to be the first ones"
                into.damage(self.source, f"field {'/'.join((*path, name))!r:.50}", fault)
        return [dict(zip(columns, row, strict=True)) for row in zip_longest(*columns.values())]


def load(path: Path) -> Any:
    """The document in a file. Raises ValueError with the reason."""
    if path.stat().st_size > MAX_LINE:
        raise ValueError(TOO_LONG)
    if not (content := text.decode(path.read_bytes())).strip():
        raise ValueError("it is empty")
    return jsontext.parse(_NO_JSON.sub("", content))


def add_records(path: Path, objects: list[Any], into: "Builder", prefix: str = "") -> None:
    """Add a record for each object of a list, with steps that only this list decides."""
    from steplog.read.rows.points import add_rows
    from steplog.read.rows.table import Notes, Rows

    before = into.manifest.seq
    numbered = list(enumerate(objects, before + 1))
    faults = [
        (number, "it is not a JSON object") for number, row in numbered if type(row) is not dict
    ]
    rows = [(number, row) for number, row in numbered if type(row) is dict]
    if tables := tables_of(rows, Configs(into.state), argument_rows(rows[:ROWS_IN_HEAD])):
        add_rows(Rows(tables), Notes({}), into, faults, prefix)
    text.report([(number - before, fault) for number, fault in faults], path, into, "record")


def _bare(content: str) -> str:
    """Without the lines that are comments or a code fence."""
    return _NO_JSON.sub("", content).lstrip()


def _first_rows(head: str) -> list[dict[str, Any]]:
    found = []
    for match in islice(_FLAT_OBJECT.finditer(head), _ROWS_TO_TELL):
        with contextlib.suppress(ValueError):
            found.append(jsontext.parse(match[0]))
    return found


def _is_a_row(place: Place, head: str) -> bool:
    """Whether the first line is one of JSON lines: others follow it, or it has a step."""
    first, _, rest = _bare(head).partition("\n")
    rows = [row for _, row in jsontext.records([(1, first.encode())], [])]
    if not rows or _bare(rest):
        return bool(rows) or (first.strip() != "{" and rest.startswith("{"))
    fields = fields_of(tuple(name for name, value in rows[0].items() if type(value) is not list))
    has_step = fields.counter and not is_total(fields.counter)
    return bool(fields.tool or (has_step and place.path.suffix.lower() != ".json"))


def _check(place: Place, head: str) -> None:
    """Raise for a file that should be a log, if it is broken or the user asked for it."""
    try:
        load(place.path)
    except ValueError as fault:
        if not _is_a_row(place, head):
            raise SteplogError(f"cannot read {place.path}: {fault}") from None
    if place.named:
        reason = "it is JSON, but has no rows and no lists of numbers"
        raise SteplogError(f"{place.path} is no log that steplog knows: {reason}")


def _histories(tree: dict[str, Any], path: KeyPath = ()) -> Iterator[tuple[KeyPath, Any]]:
    """Each list of rows, and each object's other lists, by where they stand."""
    columns = {}
    for name, value in tree.items():
        if type(value) is list and value and all(type(item) is dict for item in value):
            yield (*path, name), value
        elif type(value) is list:
            columns[name] = value
        elif type(value) is dict and _SETTINGS.isdisjoint(words(name)):
            yield from _histories(value, (*path, name))
    if any(type(cell) not in (list, dict) for cells in columns.values() for cell in cells[:1]):
        yield path, columns


def _is_history(names: Sequence[str]) -> bool:
    return _has_result(names) or is_stepped(fields_of(tuple(names)))


def _has_result(names: Iterable[str]) -> bool:
    return any(meaning_of(name).is_result for name in names)


def _without(tree: dict[str, Any], taken: dict[KeyPath, Any], path: KeyPath = ()) -> dict[str, Any]:
    rest = {}
    for name, value in tree.items():
        if type(value) is dict:
            if (inner := _without(value, taken, (*path, name))) or not value:
                rest[name] = inner
        elif (*path, name) not in taken and name not in taken.get(path, ()):
            rest[name] = value
    return rest
