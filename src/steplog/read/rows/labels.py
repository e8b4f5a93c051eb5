"""Fields that keep apart rows at one step: a split, a fold, a data set, a variant."""

from functools import partial
from typing import Any

import polars as pl
from polars import col

from steplog.read.rows import cells
from steplog.read.rows.columns import as_text, as_whole, each_distinct, where
from steplog.read.rows.fields import Fields, fold, is_label
from steplog.read.rows.table import Notes, Rows, groups, long
from steplog.records.meaning import split_named

_MOST_VALUES = 100  # text with more is prose or a path, unless its field is named like a label
_SPLIT_FIELDS = ("set", "dataset")


def with_labels(index: pl.DataFrame, rows: Rows, fields: Fields, notes: Notes) -> pl.DataFrame:
    """`index` with the kinds that labels give, and the `prefix` of each row's series.

    The fields that were used are taken out of `rows`.
    """
    found = _candidates(index, rows, fields)
    if not found and not notes.part("labels"):
        return index.with_columns(prefix=pl.lit(""))
    if notes.goes_on:
        _check_new_rows(index, found, notes)
    else:
        notes.state["labels"] = _survey(index, rows, found, fields)
    plan = notes.part("labels")
    plan["top"] = _places(index).max() if index.height else plan.get("top")
    index = _with_splits(index, {n: found[n] for n in plan["splits"] if n in found}, rows)
    prefix = rows.filled("", pl.String)
    for name in (name for name in plan["labels"] if name in found):
        prefix += each_distinct(found[name], partial(_prefix, name), pl.String).fill_null("")
        rows.remove(name, found[name].is_not_null())
    if fields.export:
        rows.remove("run")
    return index.with_columns(prefix=prefix)


def _candidates(index: pl.DataFrame, rows: Rows, fields: Fields) -> dict[str, pl.Series]:
    """Each field that has text, or that is named like a label and has whole numbers, as text."""
    texty = {name for _, own in rows.tables for name, column in own if column.dtype == pl.String}
    found = {}
    for name in rows.names:
        if name not in fields.steps and (is_label(name) or (name in texty and not fields.export)):
            values = rows.get(name, pl.String, as_text)
            if is_label(name):
                values = values.fill_null(rows.get(name, pl.Int64, as_whole).cast(pl.String))
            if (values := where(~index["enveloped"], values)).count():
                found[name] = values
    return found


def _survey(
    index: pl.DataFrame, rows: Rows, found: dict[str, pl.Series], fields: Fields
) -> dict[str, Any]:
    """Which fields are splits and which are labels, and what a later read must watch for."""
    seen = {name: _distinct(values) for name, values in found.items()}
    kept = [name for name in found if seen[name] is not None or is_label(name)]
    chosen = ["run"] if fields.export and "run" in found and found["run"].n_unique() > 1 else []
    splits = [name for name in kept if name not in chosen and _is_split(name, seen[name])]
    kinds = _with_splits(index, {name: found[name] for name in splits})["kind"]
    series = set(rows.numeric()).difference(fields.steps, fields.rounds[:1])
    series -= {name for name in found if is_label(name)}
    open_fields: list[str] = []
    for name in sorted(kept, key=lambda name: not is_label(name)):
        if name not in splits + chosen and found[name].n_unique() > 1:
            others = [kinds, *(found[each] for each in chosen)]
            group = pl.DataFrame([own.alias(str(n)) for n, own in enumerate(others)])
            own = index.select("row", "round", "step", group=group.hash_rows(), label=found[name])
            is_text = rows.get(name, pl.String, as_text).null_count() == found[name].null_count()
            (chosen if _separates(name, own, rows, series, is_text) else open_fields).append(name)
    labels = [name for name in kept if name in chosen]
    return {"splits": splits, "labels": labels, "seen": seen, "open": open_fields}


def _check_new_rows(index: pl.DataFrame, found: dict[str, pl.Series], notes: Notes) -> None:
    """A new value may make a field a label, and so may rows that meet earlier ones."""
    plan = notes.part("labels")
    if not plan or found.keys() - plan["seen"].keys():
        notes.doubt()
    for name, known in plan["seen"].items():
        new = found[name].unique() if name in found else [None]
        if name in plan["labels"] if known is None else not set(new) <= set(known):
            notes.doubt()
    if plan["open"]:
        places = pl.concat([pl.Series([plan["top"]], dtype=pl.Float64), _places(index)])
        is_young = index["line"][0] <= 2 * _MOST_VALUES  # see `_start_together`
        if is_young or not (places.diff().slice(1) > 0).all(ignore_nulls=False):
            notes.doubt()


def _places(index: pl.DataFrame) -> pl.Series:
    return index["step"].fill_null(index["round"]).cast(pl.Float64).alias("")


def _distinct(values: pl.Series) -> list[str | None] | None:
    """The values, with None for rows that have none, unless they are too many."""
    for some in (values.head(10 * _MOST_VALUES), values):
        if (distinct := some.unique()).count() > _MOST_VALUES:
            return None
    return distinct.to_list()


def _is_split(name: str, seen: list[str | None] | None) -> bool:
    """One value is not enough in just any field: a run may be called "test"."""
    values = [value for value in seen or () if value is not None]
    enough = 1 if fold(name) in _SPLIT_FIELDS else 2
    return len(values) >= enough and all(map(split_named, values))


def _with_splits(
    index: pl.DataFrame, splits: dict[str, pl.Series], rows: Rows | None = None
) -> pl.DataFrame:
    if not splits:
        return index
    split = pl.Series([None] * index.height, dtype=pl.String)
    for name, values in splits.items():
        if rows is not None:
            rows.remove(name, split.is_null() & values.is_not_null())
        split = split.fill_null(values.str.strip_chars().str.to_lowercase())
    kind, own = col("kind"), pl.lit(split)
    return index.with_columns(
        kind=pl.when(
            own.is_null()
            | pl.lit(each_distinct(split, split_named, pl.String) == "train")
            | (own == kind)
        )
        .then(kind)
        .when(kind == "train")
        .then(own)
        .otherwise(kind + "/" + own)
    )


def _separates(name: str, own: pl.DataFrame, rows: Rows, series: set[str], is_text: bool) -> bool:
    """Whether a field tells apart rows that the labels so far leave on top of each other."""
    if not is_label(name):
        return _start_together(own) and _most_meeting(own, rows, series) > 1
    if is_text:
        return _most_meeting(own, rows, series) > 1 or _steps_back(own, rows, series)
    # A matrix's rank is a measurement: it takes many more values than meet at any step.
    placed = own.filter(col("round").is_not_null() | col("step").is_not_null())
    return (most := _most_meeting(placed, rows, series)) > 1 and own["label"].n_unique() <= 2 * most


def _most_meeting(own: pl.DataFrame, rows: Rows, series: set[str]) -> int:
    """The most values of the label that one series has at one step."""
    place = ["group", "round", "step"]
    met = own.filter(pl.struct(place).is_duplicated())
    numbers = long(rows.tables, series, rows.among(met["row"]))
    counts = numbers.join(met, on="row").group_by(*place, "name").agg(col("label").n_unique())
    return int(counts["label"].max() or 0)  # type: ignore[arg-type]


def _steps_back(own: pl.DataFrame, rows: Rows, series: set[str]) -> bool:
    """Whether a series goes back just where the label changes, as at the start of a new stage."""
    turn, move = (col(name).fill_null(0).diff() for name in ("round", "step"))
    is_back = (turn < 0) | ((turn == 0) & (move < 0))
    changes = (is_back & col("label").ne_missing(col("label").shift())).any()
    masks: list[pl.Series] = []
    for name in series:
        if not any(map((mask := rows.any_of({name}, numbers=True)).equals, masks)):
            masks.append(mask)
    tracks = (track for mask in masks for _, track in groups(own.filter(mask), "group"))
    return any(track.select(changes).item() for track in tracks)


def _start_together(own: pl.DataFrame) -> bool:
    """Variants all start at one step. A host or a job id that changes on a resume does not."""
    labelled = own.drop_nulls("label")
    starts = labelled.unique("label", keep="first").select("round", "step").rows()
    is_placed = (None, None) not in starts
    return is_placed and len(set(starts)) == 1 and labelled.height >= 2 * len(starts) > 2


def _prefix(name: str, value: str) -> str:
    """A number alone would not say what it counts."""
    text = value.strip()
    return f"{name}_{text}/" if cells.is_number(cells.value_of(text)) else f"{text}/"
