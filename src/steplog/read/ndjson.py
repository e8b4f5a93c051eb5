"""JSON lines as columns, parsed in bulk by polars.

The schema is taken from a sample of the lines. Polars silently drops a field that the schema lacks
or has in another type, and turns anything into text where the schema has a string. So a line counts
as parsed only if its keys and strings account for every quotation mark in it, and none of its
strings could have been something else. All other lines are left to the caller's own parser.
"""

import io
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import polars as pl

from steplog.journal.files import parse_object

KeyPath = tuple[str, ...]

_SAMPLES = 64
_SAMPLE_BYTES = 2**19
_SMALLEST = 2**13  # bytes; fewer are parsed sooner line by line
_DEEPEST = 8
_MOST_NULLABLE = 32  # each costs a search of the text
_CELLS_A_FIELD = 8  # bounds the nulls that a few wide lines would give all the others
_TYPES = {float: pl.Float64, int: pl.Int64, bool: pl.Boolean, str: pl.String}
_NO_QUOTE_OR_NEWLINE = bytes(set(range(256)) - set(b'"\n'))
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
        return self.numbered(self.others([numbers for numbers, _ in self.tables]))

    def others(self, taken: list[pl.Series]) -> pl.Series:
        """The numbers of the lines that are in none of `taken`, which do not overlap."""
        if sum(map(len, taken)) == self.lines:
            return pl.Series(dtype=pl.Int64)
        left = pl.repeat(True, self.lines, eager=True)
        for numbers in taken:
            left.scatter(numbers, False)
        return left.arg_true().cast(pl.Int64)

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
    schema, nullable = _sample(chunk) if len(chunk) >= _SMALLEST else ({}, [])
    if not schema:
        return unparsed(chunk)
    marks = chunk.translate(None, _NO_QUOTE_OR_NEWLINE)
    quotes = pl.read_lines(marks).to_series().str.len_bytes()
    parsed = Parsed(chunk, len(quotes), [])
    numbers = pl.int_range(parsed.lines, eager=True)
    if (table := _read(chunk, parsed.lines, schema)) is None:
        likely = parsed.text.str.contains(_WHOLE_OBJECT) & ~parsed.text.str.contains(_BARE_WORD)
        pieces = list(_read_in_halves(parsed.text, numbers.filter(likely), schema))
        if not pieces:
            return parsed
        numbers = pl.concat([numbers for numbers, _ in pieces])
        table, quotes = pl.concat([table for _, table in pieces]), quotes.gather(numbers)
    columns = dict(_leaves(table))
    strings = [column for column in columns.values() if column.dtype == pl.String]
    explained = _quotes_in(columns, strings)
    exact = explained > 0
    if (quotes != explained).any() and (nullable or b"\\" in chunk):
        text = parsed.text.gather(numbers)
        explained += text.str.count_matches(r'[^\\]\\"') if b"\\" in chunk else 0
        for path in nullable:
            is_null = text.str.contains(rf'[{{, ]"{pl.escape_regex(path[-1])}": ?null')
            is_null &= columns[path].is_null() if path in columns else True
            explained += is_null.cast(pl.UInt32) * 2
    exact &= quotes == explained
    for column in strings:
        doubtful = column.str.contains(_MAY_BE_NO_STRING)
        if b"\\" in chunk:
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
    return Parsed(chunk, len(chunk) - len(chunk.replace(b"\n", b"")), [])  # faster than count


def joined(text: pl.Series) -> bytes:
    """Lines as a chunk."""
    chunk = io.BytesIO()
    text.to_frame().write_csv(chunk, include_header=False, quote_style="never")
    return chunk.getvalue()


def by_first_value(columns: dict[KeyPath, pl.Series]) -> dict[KeyPath, pl.Series]:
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


def _sample(chunk: bytes) -> tuple[dict[str, Any], list[KeyPath]]:
    """The schema of the common keys, and those that are seen to be null.

    The schema is empty if few lines would fit it.
    """
    rows: list[dict[KeyPath, type]] = []
    start, room, tried = 0, _SAMPLE_BYTES, 0
    for number in range(_SAMPLES):
        start = max(start, chunk.rfind(b"\n", 0, len(chunk) * number // _SAMPLES) + 1)
        if not (end := chunk.find(b"\n", start) + 1) or (room < 0 and tried > 1):
            break
        row = dict(_types_in(parse_object(chunk[start:end]) or {}))
        if row and all(kind in _TYPES or kind is type(None) for kind in row.values()):
            rows.append(row)
        start, room, tried = end, room - (end - start), tried + 1
    counts = Counter(path for row in rows for path in row)
    common = {path for path, count in counts.items() if count > 1 and _is_plain(path)}
    rows = [row for row in rows if common.issuperset(row)]
    if len(rows) * 4 < tried or not rows:
        return {}, []
    seen: dict[KeyPath, Counter[type]] = defaultdict(Counter)
    for row in rows:
        for path, kind in row.items():
            seen[path][kind] += 1
    if len(seen) > 64 and len(seen) * unparsed(chunk).lines > _CELLS_A_FIELD * chunk.count(b":"):
        return {}, []
    # By their last key, which is all that is searched for.
    nullable = {path[-1]: path for path, kinds in seen.items() if kinds.pop(type(None), 0)}
    types = {path: _commonest(kinds) for path, kinds in seen.items() if kinds}
    return _nested(types), list(nullable.values())[:_MOST_NULLABLE]


def _types_in(fields: dict[str, Any], above: KeyPath = ()) -> Iterator[tuple[KeyPath, type]]:
    for key, value in fields.items():
        if isinstance(value, dict) and value and len(above) < _DEEPEST:
            yield from _types_in(value, (*above, key))
        else:
            yield (*above, key), type(value)


def _is_plain(path: KeyPath) -> bool:
    """Polars reads "*" and "^a$" as patterns."""
    return not any(key == "*" or key.startswith("^") for key in path)


def _commonest(kinds: Counter[type]) -> Any:
    kind = kinds.most_common(1)[0][0]
    return _TYPES[float if kind is int and float in kinds else kind]


def _nested(types: dict[KeyPath, Any]) -> dict[str, Any]:
    """A schema. A key that is an object in some lines, and not in others, is taken for one."""
    below: dict[str, dict[KeyPath, Any]] = defaultdict(dict)
    for path, kind in types.items():
        below[path[0]] |= {path[1:]: kind} if path[1:] else {}
    return {
        key: pl.Struct(_nested(inner)) if inner else types[key,] for key, inner in below.items()
    }
