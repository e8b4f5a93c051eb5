"""JSON objects as rows: which parts of them are config, and the rest as tables."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import groupby
from typing import TYPE_CHECKING, Any

import orjson

from steplog.read.configs import Configs
from steplog.read.rows import cells
from steplog.read.rows.fields import (
    CONFIGS,
    ENVELOPE,
    fields_of,
    fold,
    is_identifier,
    is_total,
    kind_named,
    tidy,
)
from steplog.records.decode import CONFIG_ENVELOPE
from steplog.records.meaning import meaning_of
from steplog.records.plain import as_data

if TYPE_CHECKING:
    import polars as pl

    from steplog.read.rows.table import Column, Table

ROWS_IN_HEAD = 200

_SETTINGS = frozenset({"seed", "batchsize", "weightdecay", "optimizer", "numworkers", "outputdir"})


def flat(row: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    """With nested objects under names joined with `/`."""
    if not prefix and dict not in map(type, row.values()):
        return row
    found = {}
    for key, value in row.items():
        if type(value) is not dict:
            found[prefix + key] = value
        elif "_type" not in value:  # else it points to another tool's media file
            found |= flat(value, f"{prefix}{key}/")
    return found


def split_config(row: dict[str, Any]) -> tuple[list[dict[str, Any]], dict[str, Any]]:
    """The configs that an object holds, and the rest of it, with tidy names."""
    row = dict(zip(names := tidy(tuple(row)), row.values(), strict=True))
    field, kind = _kind_of(row, names)
    if kind == "config":
        envelope = (field, "timestamp", "elapsed", *CONFIG_ENVELOPE)
        own = {key: value for key, value in row.items() if key not in envelope}
        wrapped = list(own) == ["config"] and type(own["config"]) is dict
        return [own["config"] if wrapped else own], {}
    configs = [row.pop(name) for name in CONFIGS if type(row.get(name)) is dict]
    if type(nonfinite := row.pop("_nonfinite", None)) is dict:
        row |= nonfinite
    return configs, row


def tables_of(
    objects: Iterable[tuple[int, dict[str, Any]]], configs: Configs, arguments: Sequence[int]
) -> list["Table"]:
    """Numbered objects as tables. Those with the numbers `arguments` are config as a whole."""
    import polars as pl

    from steplog.read.rows.columns import from_values
    from steplog.read.rows.table import Table

    shapes: dict[tuple[str, ...], list[tuple[Any, ...]]] = defaultdict(list)
    for number, row in objects:
        found, own = split_config(row)
        for config in [*found, own] if number in arguments else found:
            configs.add(config)
        if number not in arguments:
            shapes[tuple(own := flat(own))].append((number, *own.values()))
    fields: dict[str, list[tuple[Sequence[int], Sequence[Any]]]] = defaultdict(list)
    for names, rows in shapes.items():
        numbers, *columns = zip(*rows, strict=True)
        for name, values in zip(names, columns, strict=True):
            fields[name].append((numbers, values))
    # Rows come in any number of shapes, so neighbouring fields that share their rows make a table.
    tables = []
    for _, group in groupby(fields, lambda name: [part[0][0] for part in fields[name]]):
        parts = fields[(together := list(group))[0]]
        lines = pl.Series([number for numbers, _ in parts for number in numbers])
        tables.append(table := Table(lines.sort(), []))
        for name in together:
            given = [_packed(v) if type(v) is list else v for _, own in fields[name] for v in own]
            for column in from_values(given):
                table.columns.extend(typed(name, column[lines.arg_sort()] if parts[1:] else column))
    return tables


def typed(name: str, column: "pl.Series") -> Iterator["Column"]:
    """As `cells.in_json`, for a column."""
    from steplog.read.rows.columns import from_texts

    if column.dtype.to_python() is not str:
        yield name, column
    elif is_identifier(name):
        yield name, column.replace("", None)
    else:
        yield from ((name, own) for own in from_texts(column, cells.NO_NUMBER))


def argument_rows(head: Iterable[tuple[int, dict[str, Any]]]) -> list[int]:
    """Which of a log's first objects hold the script's arguments. Without steps, none does."""
    rows = {number: flat(own) for number, row in head if (own := split_config(row)[1])}
    found: list[int] = []
    for place, (number, row) in enumerate(rows.items()):
        is_repeat = any(row.keys() == rows[earlier].keys() for earlier in found)
        if not (is_repeat or _is_arguments(row, list(rows.values())[place + 1 :])):
            break
        found.append(number)
    return found


def _is_arguments(row: dict[str, Any], later: list[dict[str, Any]]) -> bool:
    counted = [each for each in later if each.keys() != row.keys() and _counter(each)]
    if not counted or row.keys() >= set(ENVELOPE) or _kind_of(row, tuple(row))[1] != "train":
        return False
    numbers = _numbers(row)
    if any(_numbers(each) != numbers for each in later if each.keys() == row.keys()):
        return False
    measures = any(_is_measurement(name) for name in numbers)
    has_settings = any(fold(name) in _SETTINGS for name in set(row).difference(*counted))
    name = _counter(row)
    if name is None or (is_total(name) and name != _counter(counted[0])):
        return has_settings or not measures
    # "epoch": 10 above the rows of epoch 0 is how many there will be.
    is_ahead = not fields_of(tuple(row)).steps and _position(row) > _position(counted[0])
    return not measures and (has_settings or is_ahead)


def _is_measurement(name: str) -> bool:
    """`val_loss` and `loss/total` are, but not `loss_type`."""
    return any(meaning_of(re.split(r"[_ -]", part)[-1]).is_result for part in name.split("/"))


def _kind_of(row: Mapping[str, Any], names: tuple[str, ...]) -> tuple[str | None, str]:
    for field in fields_of(names).kinds:
        if type(text := row[field]) is str and (kind := kind_named(field, text)):
            return field, kind
    return None, "train"


def _counter(row: dict[str, Any]) -> str | None:
    return fields_of(tuple(row)).counter


def _position(row: dict[str, Any]) -> int:
    fields = fields_of(tuple(row))
    return cells.whole(row[(fields.rounds + fields.steps)[0]]) or 0


def _numbers(row: dict[str, Any]) -> dict[str, Any]:
    times = (fields := fields_of(tuple(row))).times + fields.durations
    values = {name: cells.in_json(name, value) for name, value in row.items() if name not in times}
    return {name: value for name, value in values.items() if cells.is_number(value)}


def _packed(items: list[Any]) -> bytes:
    try:
        return orjson.dumps(items)
    except orjson.JSONEncodeError:  # an integer of over 64 bits
        return orjson.dumps(as_data(items))
