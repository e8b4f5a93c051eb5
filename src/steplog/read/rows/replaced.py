"""Noticing that a row replaces an earlier row's number with another."""

from collections.abc import Sequence
from typing import Any

import polars as pl
from polars import col

from steplog.read.hiding import rises
from steplog.read.rows.table import Notes, Table, long
from steplog.read.text import Faults
from steplog.records.meaning import meaning_of

_ADVICE = "and the last is shown; if such rows are all meant, give them a step or a label"


def replaced(index: pl.DataFrame, tables: Sequence[Table], notes: Notes) -> Faults:
    """The first such row of each series. After a restart, or in a journal, that is as meant."""
    places, attempt = index["step"].cast(pl.Float64), pl.lit(0)
    if index["restart"].any():  # the steps before it are moved below all that come after it
        attempt = (col("restart").cum_sum().cast(pl.Int64) - col("restart").sum()).over("prefix")
        span = col("step").max().cast(pl.Float64) - col("step").min() + 1
        places = index.select(col("step") + attempt * span).to_series()
    told = notes.part("replaced")
    names = {name for table in tables for name, _ in table.columns if not _is_incidental(name)}
    tables = [own.numbers(names - {*told}).where(~index["enveloped"][own.rows]) for own in tables]
    if not (names := _not_rising(tables, places, notes)):
        return []
    numbers = long(tables, names, places.is_duplicated())
    numbers = numbers.hstack(index.select("line", "step", attempt=attempt)[numbers["row"]])
    differs = col("value") != col("value").first().over("name", "attempt", "step")
    firsts = numbers.filter(differs).unique("name", keep="first", maintain_order=True)
    told.update(dict.fromkeys(firsts["name"]))
    faults = []
    for line, step, (name, *others) in firsts.group_by("line", "step").agg("name").iter_rows():
        which = f"{name!r:.50}" + (f" and {len(others)} more" if others else "")
        faults.append((line, f"{which} already had another value at step {step}, {_ADVICE}"))
    return faults


def _not_rising(tables: Sequence[Table], places: pl.Series, notes: Notes) -> set[str]:
    """The series that may have two points at one place. Each one's highest is noted."""
    tops, found = notes.part("tops"), set()
    earlier = dict(tops)
    for rows, columns in tables:
        mask, steps = None, places[rows]
        for name, column in columns:
            if mask is None or not mask.equals(column.is_not_null()):  # else as its neighbour
                own: Any = steps.filter(mask := column.is_not_null())
                low, high, is_rising = own.min(), own.max(), rises(own)
            if name in earlier and low <= earlier[name]:
                notes.doubt()
            if not is_rising or (name in tops and low <= tops[name]):
                found.add(name)
            tops[name] = max(high, tops.get(name, high))
    return found


def _is_incidental(series: str) -> bool:
    """Rows of training and of evaluation at one step each have these, and nobody compares them."""
    return meaning_of(series).is_incidental or meaning_of(series.rpartition("/")[2]).is_incidental
