"""JSON lines as columns, parsed in bulk by polars.

The schema is taken from a sample of the lines. Polars silently drops a field that the schema lacks
or has in another type, and turns anything into text where the schema has a string. So a line counts
as parsed only if its keys and strings account for every quotation mark in it, and none of its
strings could have been something else. All other lines are left to the caller's own parser.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeVar

import polars as pl

from steplog.journal.files import parse_object

KeyPath = tuple[str, ...]
K = TypeVar("K")
_Shape = tuple[tuple[str, ...], tuple[Any, ...]]  # an object's keys, and their types or shapes

_SAMPLES = 64
_SAMPLE_BYTES = 2**19
_SMALLEST = 2**13  # bytes; fewer are parsed sooner line by line
_DEEPEST = 8
_CACHED = 2**16  # bytes that stay in the processor's cache
_MOST_NULLABLE = 32  # each costs a search of the text
_BYTES_A_CELL = 2  # bounds the nulls that a few wide lines would give all the others
_TYPES = {float: pl.Float64, int: pl.Int64, bool: pl.Boolean, str: pl.String}
_SCALARS = {*_TYPES, type(None)}
# What polars makes of a number, a bool, a list, an object, and half a surrogate pair.
_MAY_BE_NO_STRING = r"(?s)^(?:-?[0-9][0-9.eE+-]*|true|false|\[.*\]|\{.*\})$"
_BROKEN_ESCAPE = "\0"
_WHOLE_OBJECT = r"^\{.*\}\s*$"
_BARE_WORD = r"[:,\[] ?-?(?:NaN|Infinity)"


@dataclass
class Parsed:
    """A chunk of `lines` lines. Each is either a row of one of the `tables`, or in `rest`.

    A table is its rows' line numbers, from 0, and its columns by key path, in the order of their
    first values. They are Int64, Float64, Boolean or String, with null for an absent or null
    field. A key that has both floats and integers can have them all as Float64.
    """

    chunk: bytes
    lines: int
    tables: list[tuple[pl.Series, dict[KeyPath, pl.Series]]]

    @cached_property
    def text(self) -> pl.Series:
        """Each line without its ending. One that is not UTF-8 is empty."""
        try:
            # Polars would take some first bytes for the mark of a compressed file.
            if self.chunk.startswith(b"{"):
                return pl.read_lines(self.chunk).to_series()
        except pl.exceptions.PolarsError:
            pass
        return pl.Series(map(_decoded, self.chunk.split(b"\n")[:-1]), dtype=pl.String)

    @property
    def rest(self) -> list[tuple[int, bytes]]:
        """The number and bytes of each line that is in no table: bare NaN, lists, damage."""
        left = pl.repeat(True, self.lines, eager=True)
        for numbers, _ in self.tables:
            left.scatter(numbers, False)
        return self.numbered(left.arg_true())

    def numbered(self, numbers: pl.Series) -> list[tuple[int, bytes]]:
        """These lines, each with its number."""
        if numbers.is_empty():
            return []
        if len(numbers) < self.lines:
            found = self.text.gather(numbers).cast(pl.Binary).to_list()
            if all(found):
                return list(zip(numbers.to_list(), found, strict=True))
        lines = self.chunk.split(b"\n")
        return [(number, lines[number].removesuffix(b"\r")) for number in numbers.to_list()]


def parse(chunk: bytes) -> Parsed:
    """Parse whole lines, each of which ends with a newline."""
    parsed = unparsed(chunk)
    schema, nullable = _sample(chunk, parsed.lines) if len(chunk) >= _SMALLEST else ({}, [])
    if not schema:
        return parsed
    numbers = pl.int_range(parsed.lines, eager=True)
    if (table := _read(chunk, parsed.lines, schema)) is None:
        likely = parsed.text.str.contains(_WHOLE_OBJECT) & ~parsed.text.str.contains(_BARE_WORD)
        pieces = list(_read_in_halves(parsed.text, numbers.filter(likely), schema))
        if not pieces:
            return parsed
        numbers = pl.concat([numbers for numbers, _ in pieces])
        table = pl.concat([table for _, table in pieces])
    columns = dict(_leaves(table))
    strings = [column for column in columns.values() if column.dtype == pl.String]
    explained = _quotes_in(columns, strings)
    exact = explained > 0
    has_escapes = b"\\" in chunk
    # No line has fewer than are explained, so an equal total settles it for all.
    if len(numbers) < parsed.lines or explained.cast(pl.Int64).sum() != chunk.count(b'"'):
        text = parsed.text.gather(numbers)
        explained += text.str.count_matches(r'[^\\]\\"') if has_escapes else 0
        for path in nullable:
            is_null = text.str.contains(rf'[{{, ]"{pl.escape_regex(path[-1])}": ?null')
            is_null &= columns[path].is_null() if path in columns else True
            explained += is_null.cast(pl.UInt32) * 2
        exact &= explained == text.str.count_matches('"', literal=True)
    for column in strings:
        doubtful = column.str.contains(_MAY_BE_NO_STRING)
        if has_escapes:
            doubtful |= column.str.contains(_BROKEN_ESCAPE, literal=True)
        exact &= ~doubtful.fill_null(False)
    if not exact.all():
        numbers = numbers.filter(exact)
        columns = {path: column.filter(exact) for path, column in columns.items()}
    if len(numbers):
        parsed.tables.append((numbers, by_first_value(columns)))
    return parsed


def unparsed(chunk: bytes) -> Parsed:
    """A chunk with all of its lines in `rest`."""
    starts = range(0, len(chunk), _CACHED)
    kept = sum(len(chunk[start : start + _CACHED].replace(b"\n", b"")) for start in starts)
    return Parsed(chunk, len(chunk) - kept, [])  # a third of the time of `count`


def joined(text: pl.Series) -> bytes:
    """Lines as a chunk."""
    content: bytes = text.str.join("\n").cast(pl.Binary).item()
    return content + b"\n" if len(text) else b""


def by_first_value(columns: dict[K, pl.Series]) -> dict[K, pl.Series]:
    """The columns that have a value, in the order of the rows in which they first do."""
    first = {
        path: column.is_not_null().arg_max() or 0 if column.has_nulls() else 0
        for path, column in columns.items()
        if column.null_count() < len(column)
    }
    return {path: columns[path] for path in sorted(first, key=first.__getitem__)}


def _decoded(line: bytes) -> str:
    try:
        return line.removesuffix(b"\r").decode()
    except UnicodeDecodeError:
        return ""


def _read(chunk: bytes, lines: int, schema: dict[str, Any]) -> pl.DataFrame | None:
    """None if a line is no JSON, or is blank, which polars skips."""
    if not chunk.startswith(b"{"):
        return None
    try:
        table = pl.read_ndjson(chunk, schema=schema, ignore_errors=True)
    except pl.exceptions.PolarsError:
        return None
    return table if table.height == lines else None


def _read_in_halves(
    text: pl.Series, numbers: pl.Series, schema: dict[str, Any]
) -> Iterator[tuple[pl.Series, pl.DataFrame]]:
    """Those of the numbered lines that are not close to a damaged one."""
    chunk = joined(text.gather(numbers))
    if (table := _read(chunk, len(numbers), schema)) is not None:
        yield numbers, table
    elif len(chunk) >= 2 * _SMALLEST and (middle := len(numbers) // 2):
        yield from _read_in_halves(text, numbers[:middle], schema)
        yield from _read_in_halves(text, numbers[middle:], schema)


def _leaves(table: pl.DataFrame, above: KeyPath = ()) -> Iterator[tuple[KeyPath, pl.Series]]:
    for column in table.get_columns():
        if column.dtype == pl.Struct:
            yield from _leaves(column.struct.unnest(), (*above, column.name))
        else:
            yield (*above, column.name), column.alias("")


def _quotes_in(columns: dict[KeyPath, pl.Series], strings: list[pl.Series]) -> pl.Series:
    """The quotation marks around each row's keys and strings. Its line never has fewer."""
    objects: dict[KeyPath, pl.Series] = {}
    for path, column in columns.items():
        for depth in range(1, len(path)):
            objects[path[:depth]] = column.is_not_null() | objects.get(path[:depth], False)
    quoted = [*columns.values(), *strings]
    present = [*objects.values(), *(each.is_not_null() for each in quoted if each.has_nulls())]
    always = len(objects) + len(quoted) - len(present)
    count = pl.repeat(always, len(quoted[0]), dtype=pl.UInt32, eager=True)
    return sum((each.cast(pl.UInt32) for each in present), count) * 2


def _sample(chunk: bytes, lines: int) -> tuple[dict[str, Any], list[KeyPath]]:
    """The schema of the common keys, and those that are seen to be null.

    The schema is empty if most lines would not fit it.
    """
    shapes = Counter(map(_shape, _sampled(chunk)))
    flat = [(dict(_types_in(shape)), count) for shape, count in shapes.items()]
    flat = [(row, count) for row, count in flat if row and _SCALARS.issuperset(row.values())]
    counts = Counter[KeyPath]()
    for row, count in flat:
        counts.update(dict.fromkeys(row, count))
    chance = 2 if shapes.total() > _SAMPLES // 2 else 1  # a rare key can be seen this often
    common = {path for path, count in counts.items() if count > chance and _is_plain(path)}
    flat = [(row, count) for row, count in flat if common.issuperset(row)]
    if sum(count for _, count in flat) * 2 < shapes.total():
        return {}, []
    seen: dict[KeyPath, dict[type, int]] = defaultdict(dict)
    for row, count in flat:
        for path, kind in row.items():
            seen[path][kind] = seen[path].get(kind, 0) + count
    if len(seen) * lines * _BYTES_A_CELL > len(chunk):
        return {}, []
    # By their last key, which is all that is searched for.
    nullable = {path[-1]: path for path, kinds in seen.items() if kinds.pop(type(None), 0)}
    types = {path: _commonest(kinds) for path, kinds in seen.items() if kinds}
    return _nested(types), list(nullable.values())[:_MOST_NULLABLE]


def _sampled(chunk: bytes) -> Iterator[dict[str, Any]]:
    """The objects on evenly spaced lines. What is no object is empty."""
    start, room = 0, _SAMPLE_BYTES
    for number in range(_SAMPLES):
        start = max(start, chunk.rfind(b"\n", 0, len(chunk) * number // _SAMPLES) + 1)
        if not (end := chunk.find(b"\n", start) + 1) or (room < 0 and number > 1):
            return
        yield parse_object(chunk[start:end]) or {}
        start, room = end, room - (end - start)


def _shape(fields: dict[str, Any], depth: int = 0) -> _Shape:
    kinds: tuple[Any, ...] = tuple(map(type, fields.values()))
    if dict in kinds and depth < _DEEPEST:
        values = fields.values()
        kinds = tuple(_shape(v, depth + 1) if v and type(v) is dict else type(v) for v in values)
    return tuple(fields), kinds


def _types_in(shape: _Shape, above: KeyPath = ()) -> Iterator[tuple[KeyPath, type]]:
    for key, kind in zip(*shape, strict=True):
        if isinstance(kind, tuple):
            yield from _types_in(kind, (*above, key))
        else:
            yield (*above, key), kind


def _is_plain(path: KeyPath) -> bool:
    """Polars reads "*" and "^a$" as patterns."""
    return not any(key == "*" or key.startswith("^") for key in path)


def _commonest(kinds: dict[type, int]) -> Any:
    kind = max(kinds, key=kinds.__getitem__)
    return _TYPES[float if kind is int and float in kinds else kind]


def _nested(types: dict[KeyPath, Any]) -> dict[str, Any]:
    """A schema. A key that is an object in some lines, and not in others, is taken for one."""
    below: dict[str, dict[KeyPath, Any]] = defaultdict(dict)
    for path, kind in types.items():
        below[path[0]] |= {path[1:]: kind} if path[1:] else {}
    return {
        key: pl.Struct(_nested(inner)) if inner else types[key,] for key, inner in below.items()
    }
