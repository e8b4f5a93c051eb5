"""Columns of cells: what `cells.py` does for one, done for many by polars.

Series have no names here, since polars takes some names for patterns. Null is no value.
"""

from collections.abc import Callable, Iterator, Sequence
from datetime import datetime, timedelta
from typing import Any

import polars as pl

from steplog.read.rows import cells

# Python looks at these cells only: short words, what ends in digits, and `tensor(0.5)`.
_MAY_BE_VALUE = r"^\s*.{0,10}\s*$|^[^/]*\d\W*$|\("
_TYPES = {float: pl.Float64, int: pl.Int64, bool: pl.Boolean, str: pl.String, bytes: pl.Binary}


def filled(value: Any, dtype: Any, length: int) -> pl.Series:
    """One value, repeated."""
    return pl.Series([value], dtype=dtype).new_from_index(0, length)


def where(mask: pl.Series, column: pl.Series) -> pl.Series:
    """With null in the other rows."""
    return column if mask.all() else column.set(~mask.fill_null(False), None)


def each_distinct(column: pl.Series, read: Callable[[Any], Any], dtype: Any) -> pl.Series:
    """`read` of each cell that is not null. It is called once for each different one."""
    if (known := column.drop_nulls().unique()).is_empty():
        return filled(None, dtype, len(column))
    found = pl.Series([read(cell) for cell in known], dtype=dtype, strict=False)
    return column.replace_strict(known, found, default=None, return_dtype=dtype)


def from_values(values: Sequence[Any]) -> Iterator[pl.Series]:
    """A column for each type among Python's numbers, bools, text and bytes."""
    if int in (kinds := set(map(type, values))):
        kinds = set(map(type, values := list(map(_bounded, values))))
    for kind in (kind for kind in _TYPES if kind in kinds):
        own = values if len(kinds) == 1 else [v if type(v) is kind else None for v in values]
        yield pl.Series(own, dtype=_TYPES[kind])


def from_texts(texts: pl.Series, stays_text: str | None = None) -> Iterator[pl.Series]:
    """The numbers and the bools that cells of text spell, and the text that is left.

    `stays_text` is a pattern for cells that only look like numbers.
    """
    usable = where(~texts.str.contains(stays_text), texts) if stays_text else texts
    numbers = usable.cast(pl.Int64, strict=False)
    if numbers.count() < texts.count():
        floats = usable.cast(pl.Float64, strict=False)
        numbers = floats if floats.count() > numbers.count() else numbers
    if numbers.count() < texts.count():
        is_time = usable.str.contains(":", literal=True) & ~usable.str.ends_with(")")
        odd = usable.filter(numbers.is_null() & ~is_time).unique()
        spelled = {own: cells.value_of(own) for own in odd.filter(odd.str.contains(_MAY_BE_VALUE))}
        known = [text for text, value in spelled.items() if type(value) is not str]
        yield where(numbers.is_null() & ~texts.is_in(known) if known else numbers.is_null(), texts)
        for values in from_values([spelled[text] for text in known]):
            own = texts.replace_strict(known, values, default=None)
            if own.dtype == pl.Boolean:
                yield own
            else:
                numbers = pl.select(pl.coalesce(numbers, own)).to_series().alias("")
    yield numbers


def as_text(column: pl.Series) -> pl.Series | None:
    """The column, if it is text."""
    return column if column.dtype == pl.String else None


def as_quoted(column: pl.Series) -> pl.Series:
    """Any cell, as a message shows it."""
    return "'" + column.str.head(40) + "'" if column.dtype == pl.String else column.cast(pl.String)


def as_json(column: pl.Series) -> pl.Series:
    """Text and lists as their JSON, which is how the store takes them."""
    if column.dtype != pl.String:
        return column.cast(pl.String) if column.dtype == pl.Binary else column
    objects = column.to_frame("a").to_struct().struct.json_encode()
    return where(column.is_not_null(), objects.str.strip_prefix('{"a":').str.head(-1))


def as_number(column: pl.Series) -> pl.Series | None:
    """As `cells.seconds`."""
    if not column.dtype.is_numeric():
        return None
    return where((column < 2**62) & (column > -(2**62)), column)


def as_whole(column: pl.Series) -> pl.Series | None:
    """As `cells.whole`."""
    if column.dtype == pl.String:
        return each_distinct(column, cells.whole, pl.Int64)
    return as_number(where(column % 1 == 0, column) if column.dtype.is_float() else column)


def as_time(column: pl.Series) -> pl.Series | None:
    """As `cells.unix_time`."""
    if column.dtype.is_numeric():
        scaled = (_if_a_time(column / unit) for unit in cells.TIME_UNITS)
        return pl.select(pl.coalesce(scaled)).to_series()
    if column.dtype != pl.String:
        return None
    # Polars reads those in the first one's form.
    first = str(column.drop_nulls().first())
    has_zone = first[19:].lstrip(".0123456789") != ""
    form = f"%Y-%m-%d{'T' if 'T' in first else ' '}%H:%M:%S%.f{'%#z' * has_zone}"
    times = _if_a_time(column.str.to_datetime(form, strict=False, cache=False).dt.epoch() / 1e6)
    if not has_zone:
        times += each_distinct(times // 900 * 900, _local_offset, pl.Float64)
    others = each_distinct(where(times.is_null(), column), cells.unix_time, pl.Float64)
    return times.fill_null(others)


def _if_a_time(seconds: pl.Series) -> pl.Series:
    return where(seconds.is_between(cells.EARLIEST, cells.LATEST, "none"), seconds)


def _local_offset(seconds: float) -> float:
    """What to add to a local time that was read as UTC. It holds for a quarter of an hour."""
    return (datetime(1970, 1, 1) + timedelta(seconds=seconds)).timestamp() - seconds


def _bounded(value: Any) -> Any:
    """An integer past 64 bits is a float, and infinite past the range of those."""
    return float(str(value)) if type(value) is int and not -(2**63) <= value < 2**63 else value
