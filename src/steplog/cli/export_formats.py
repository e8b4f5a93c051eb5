"""Writing exported tables."""

import csv
import io
import re
from typing import BinaryIO

import orjson
import polars as pl

from steplog.cli.export_tables import Tables
from steplog.records.nonfinite import with_nonfinite

_FORMULA = r"^(\s*[=+\-@]|[\t\r])"
_ROWS = 50_000
_EXACT = 2**53


def write_csv(tables: Tables, stream: BinaryIO) -> None:
    """Text that a spreadsheet would take for a formula gets an apostrophe in front."""
    header = io.StringIO()
    names = [re.sub(_FORMULA, r"'\1", name) for name in tables.names]
    csv.writer(header, lineterminator="\r\n").writerow(names)  # so that a "\r" in a name is quoted
    stream.write(header.getvalue()[:-2].encode(errors="backslashreplace") + b"\n")
    for part in tables.parts:
        safe = part.with_columns(pl.col(pl.String).str.replace(_FORMULA, "'${1}"))
        for rows in safe.iter_slices(_ROWS):
            stream.write(rows.write_csv(include_header=False).encode())


def write_jsonl(tables: Tables, stream: BinaryIO) -> None:
    """As in the journal, a value that is not finite is null, and is named in `_nonfinite`."""
    for part in tables.parts:
        for row in part.iter_rows():
            fields = {k: v for k, v in zip(tables.names, row, strict=True) if v is not None}
            stream.write(orjson.dumps(with_nonfinite(fields), option=orjson.OPT_APPEND_NEWLINE))


def write_parquet(tables: Tables, stream: BinaryIO) -> None:
    """A column has one type. Integers that a float would round are kept in a second column."""
    parts, names = list(tables.parts), list(tables.names)
    for position, name in enumerate(tables.names):
        columns = [part.to_series(position) for part in parts]
        whole = [column for column in columns if column.dtype == pl.Int64]
        mixed = any(column.dtype == pl.Float64 for column in columns)
        if mixed and not all(column.is_between(-_EXACT, _EXACT).all() for column in whole):
            values = (column if column.dtype == pl.Int64 else None for column in columns)
            exact = (pl.lit(each).alias(str(len(names))) for each in values)
            parts = [part.with_columns(column) for part, column in zip(parts, exact, strict=True)]
            names.append(f"{name} (integer)")
    table = pl.concat(parts, how="vertical_relaxed") if parts else pl.DataFrame(schema=names)
    table.columns = names
    buffer = io.BytesIO()
    table.write_parquet(buffer)
    stream.write(buffer.getbuffer())


WRITERS = {"csv": write_csv, "jsonl": write_jsonl, "parquet": write_parquet}
