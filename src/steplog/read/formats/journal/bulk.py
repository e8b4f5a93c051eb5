"""The journal's ordinary lines, parsed in bulk by polars.

The schema is taken from a sample of the lines. Polars silently drops a field that the schema lacks
or has in another type, so a line counts as parsed only if its commas account for every field.
All other lines are left to the decoder that the sinks use.
"""

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from typing import Any

import polars as pl

from steplog.journal.files import parse_object
from steplog.records.names import RESERVED_KEYS, RESERVED_KINDS, series_name

_SAMPLES = 64
_SAMPLE_BYTES = 2**19
_SMALLEST = 2**13
_ENVELOPE = {"type": pl.String, "step": pl.Int64, "timestamp": pl.String, "elapsed": pl.Float64}
_TYPES = {float: pl.Float64, int: pl.Int64, bool: pl.Boolean}
_NULL = b'":null'


@dataclass
class Parsed:
    """A chunk: tables of (index, values) whose `seq` counts its lines, and the lines left over."""

    lines: int
    tables: list[tuple[pl.DataFrame, dict[str, pl.Series]]] = field(default_factory=list)
    rest: list[tuple[int, bytes]] = field(default_factory=list)


def parse(chunk: bytes, first: int = 0) -> Parsed:
    """Parse whole lines, of which the first has the number `first`."""
    parsed = Parsed(len(chunk) - len(chunk.replace(b"\n", b"")))  # faster than count
    kinds, named = _sample(chunk) if len(chunk) >= _SMALLEST else ({}, [])
    if not kinds:
        parsed.rest = list(enumerate(chunk.split(b"\n")[:-1], first))
        return parsed
    types = {key: kind for keys in kinds.values() for key, kind in keys.items()}
    # Renamed, so that no key collides with a column that is added here.
    own = {key: f"_{number}" for number, key in enumerate(types)}
    nonfinite = {"_nonfinite": pl.Struct(dict.fromkeys(named, pl.String))} if named else {}
    try:
        table = pl.read_ndjson(chunk, schema=_ENVELOPE | types | nonfinite, ignore_errors=True)
    except pl.exceptions.PolarsError:
        return _in_halves(chunk, first)
    if table.height != parsed.lines:  # polars skipped a blank line
        return _in_halves(chunk, first)
    table.columns = [*_ENVELOPE, *own.values(), *nonfinite]
    fields = pl.sum_horizontal(pl.col(*_ENVELOPE, *own.values()).is_not_null())
    table = table.with_columns(seq=pl.int_range(first, first + pl.len()), fields=fields)
    if named:
        table = _with_nonfinite(table, {key: own[key] for key in named})
    table = table.with_columns(good=_is_whole(table, chunk), time=_unix_time(pl.col("timestamp")))
    taken = []
    for kind, keys in kinds.items():
        usable = {key: own[key] for key, expected in keys.items() if types[key] == expected}
        others = [pl.col(name).is_null() for key, name in own.items() if key not in usable]
        stamped = pl.col("step", "time", "elapsed").is_not_null()
        rows = table.filter("good", pl.col("type") == kind, pl.all_horizontal(stamped, *others))
        values = {series_name(kind, key): _widened(rows[name]) for key, name in usable.items()}
        index = rows.select("seq", "step", "elapsed", "time", train=pl.lit(kind == "train"))
        parsed.tables.append((index, values))
        taken.append(index["seq"])
    if sum(map(len, taken)) < parsed.lines:
        lines = chunk.split(b"\n")
        left = table["seq"].filter(~table["seq"].is_in(pl.concat(taken).implode()))
        parsed.rest = [(seq, lines[seq - first]) for seq in left]
    return parsed


def _in_halves(chunk: bytes, first: int) -> Parsed:
    middle = chunk.find(b"\n", len(chunk) // 2) + 1
    if middle == len(chunk):
        middle = chunk.rfind(b"\n", 0, -1) + 1
    if not middle:
        return Parsed(1, rest=[(first, chunk[:-1])])
    left = parse(chunk[:middle], first)
    right = parse(chunk[middle:], first + left.lines)
    return Parsed(left.lines + right.lines, left.tables + right.tables, left.rest + right.rest)


def _sample(chunk: bytes) -> tuple[dict[str, dict[str, Any]], list[str]]:
    """The type of each common key, by kind, and the keys that were seen to be not finite."""
    seen: dict[str, dict[str, set[type]]] = defaultdict(lambda: defaultdict(set))
    named: dict[str, str] = {}
    counts, start, room = Counter[str](), 0, _SAMPLE_BYTES
    for number in range(_SAMPLES):
        start = max(start, chunk.rfind(b"\n", 0, len(chunk) * number // _SAMPLES) + 1)
        if not (end := chunk.find(b"\n", start) + 1) or room < 0:
            break
        fields, room, start = parse_object(chunk[start:end]) or {}, room - (end - start), end
        kind, nonfinite = fields.get("type"), fields.get("_nonfinite", {})
        plain = isinstance(kind, str) and kind not in RESERVED_KINDS and "," not in kind
        if plain and isinstance(nonfinite, dict) and str(fields.get("timestamp"))[-6:] == "+00:00":
            for key, value in fields.items():
                found = float if key in nonfinite else type(value)
                if found in _TYPES and _is_plain(key):
                    seen[str(kind)][key].add(found)
                    counts[key] += 1
            named |= nonfinite
    kinds = {}
    for kind, keys in seen.items():
        common = {
            k: _TYPES[float if float in t else min(t, key=str)]
            for k, t in keys.items()
            if counts[k] > 1
        }
        if common and len({series_name(kind, key) for key in common}) == len(common):
            kinds[kind] = common
    types = {key: kind for keys in kinds.values() for key, kind in keys.items()}
    return kinds, [key for key in named if types.get(key) == pl.Float64]


def _is_plain(key: str) -> bool:
    """Polars reads "*" and "^a$" as patterns, and a comma would upset the count of fields."""
    return not (key in RESERVED_KEYS or "," in key or key.startswith(("*", "^")))


def _with_nonfinite(table: pl.DataFrame, columns: dict[str, str]) -> pl.DataFrame:
    names = table["_nonfinite"].struct.unnest().get_columns()
    numbers = [column.cast(pl.Float64, strict=False) for column in names]
    return table.with_columns(
        *(
            pl.coalesce(number, pl.col(name)).alias(name)
            for number, name in zip(numbers, columns.values(), strict=True)
        ),
        fields=pl.col("fields") + pl.sum_horizontal(number.is_not_null() for number in numbers),
    )


def _is_whole(table: pl.DataFrame, chunk: bytes) -> pl.Expr:
    """Whether each line's fields are all in the table. A line never has fewer than those."""
    if chunk.count(b",") + table.height == table["fields"].cast(pl.Int64).sum():
        return pl.lit(True)
    lines = chunk.split(b"\n")[:-1]
    fields = [line.count(b",") + 1 for line in lines]
    if _NULL in chunk:  # inside a string, the quote of this pattern comes after a backslash
        pairs = zip(fields, lines, strict=True)
        fields = [-1 if b"\\" in line else count - line.count(_NULL) for count, line in pairs]
    return pl.col("fields") == pl.Series(fields, dtype=pl.Int64)


def _unix_time(text: pl.Expr) -> pl.Expr:
    """Null unless it is in the journal's own form. Whole seconds repeat, and are parsed once."""
    moment = text.str.slice(0, 20).str.to_datetime("%Y-%m-%dT%H:%M:%S.", strict=False)
    seconds = moment.dt.epoch("s")
    micro = text.str.slice(20, 6).cast(pl.Int64, strict=False)
    return pl.when(text.str.slice(26) == "+00:00").then((seconds * 10**6 + micro) / 1e6)


def _widened(column: pl.Series) -> pl.Series:
    return column.cast(pl.Int64) if column.dtype == pl.Boolean else column
