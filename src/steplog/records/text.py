"""The Text and Table values."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import orjson

from steplog.records.errors import SteplogError
from steplog.records.plain import Plain, clean_text, key_text

MAX_TABLE_BYTES = 64 * 2**20


@dataclass(frozen=True)
class Text:
    """A passage to log, such as a generated sample. It is shown as it is, never as markup."""

    text: str


@dataclass(frozen=True)
class _Stored:
    """The file of a table that was logged, which stands in place of its rows."""

    file: Path | bytes


class Table:
    """Rows to log, such as predictions beside their labels.

    `rows` is a list of mappings, a list of lists (named by `columns`), a mapping from name to
    column, a 2-D array, or a pandas or polars DataFrame. It is read each time the table is
    logged, so making one never raises.
    """

    def __init__(self, rows: Any, columns: Sequence[str] | None = None) -> None:
        self._source = (rows, columns)
        self._file = rows.file if isinstance(rows, _Stored) else None

    @cached_property
    def _content(self) -> dict[str, Any]:
        if self._file is not None:
            file = self._file
            return dict(orjson.loads(file if isinstance(file, bytes) else file.read_bytes()))
        columns, rows = _as_grid(*self._source)
        for number, row in enumerate(rows):
            if len(row) != len(columns):
                raise SteplogError(
                    f"row {number} has {len(row)} cells, but there are {len(columns)} columns"
                )
        complaints: list[str] = []
        cells = Plain(complaints.append, MAX_TABLE_BYTES).convert(rows, "a cell")
        if complaints:
            raise SteplogError(complaints[0])
        return {"columns": [key_text(name) for name in columns], "rows": cells}

    @property
    def columns(self) -> tuple[str, ...]:
        """The columns' names."""
        return tuple(self._content["columns"])

    @property
    def rows(self) -> tuple[tuple[Any, ...], ...]:
        """The cells, as JSON data."""
        return tuple(map(tuple, self._content["rows"]))


def pack_text(text: Text, save: object) -> dict[str, Any]:
    return {"text": clean_text(str(text.text))}


def unpack_text(fields: Mapping[str, Any], find: object) -> Text:
    return Text(fields["text"])


def pack_table(table: Table, save: Callable[[bytes, str], str]) -> dict[str, Any]:
    return {"path": save(orjson.dumps({"columns": table.columns, "rows": table.rows}), "json")}


def unpack_table(fields: Mapping[str, Any], find: Callable[[str], Path | bytes]) -> Table:
    return Table(_Stored(find(fields["path"])))


def _as_grid(data: Any, columns: Any) -> tuple[list[Any], list[list[Any]]]:
    if hasattr(data, "itertuples"):  # pandas
        data = data if columns is None else data[list(columns)]
        return list(data.columns), [list(row) for row in data.itertuples(index=False)]
    if hasattr(data, "iter_rows"):  # polars
        data = {name: data[name] for name in data.columns}
    if isinstance(data, Mapping):
        names = list(data if columns is None else columns)
        if len({len(data[name]) for name in names}) > 1:
            raise SteplogError("the table's columns differ in length")
        return names, [list(row) for row in zip(*(data[name] for name in names), strict=True)]
    rows = list(data)
    if rows and all(isinstance(row, Mapping) for row in rows):
        found = dict.fromkeys(name for row in rows for name in row)
        names = list(found if columns is None else columns)
        return names, [[row.get(name) for name in names] for row in rows]
    rows = [[row] if isinstance(row, str) else list(row) for row in rows]
    return list(range(len(rows[0]) if rows else 0) if columns is None else columns), rows
