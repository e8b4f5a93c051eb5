"""A log's points in columns: wide blocks for records of one shape, and a long table for the rest.

Every table has the INDEX columns. `seq` rises in file order, `time` is Unix time, and `train` says
whether the record's kind was `train`.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path

import polars as pl

INDEX = pl.Schema(
    {
        "seq": pl.Int64,
        "step": pl.Int64,
        "elapsed": pl.Float64,
        "time": pl.Float64,
        "train": pl.Boolean,
    }
)
_POINT = pl.Schema({"key": pl.String, "float": pl.Float64, "int": pl.Int64, "object": pl.String})
LONG = pl.Schema({**INDEX, **_POINT})
_CELLS_A_READ = 90_000
_MOST_READS = 32


class Block:
    """Records that all have a number for each of `keys`, in the columns "0", "1" and so on.

    One that was cached is read as its columns are asked for.
    """

    def __init__(self, keys: Sequence[str], table: pl.DataFrame | Path) -> None:
        self.keys = tuple(keys)
        self._table = table
        self._index: pl.DataFrame | None = None
        self._loaded: dict[str, pl.Series] = {}

    def whole(self) -> pl.DataFrame:
        """Every column."""
        return read_parquet(self._table) if isinstance(self._table, Path) else self._table

    def index(self) -> pl.DataFrame:
        """The INDEX columns."""
        if self._index is None:
            self._index = self._columns(list(INDEX))
        return self._index

    def points(self, position: int) -> pl.DataFrame:
        """The INDEX columns, and `value` for the key at this position."""
        index = self.index()
        if str(position) not in self._loaded:
            # Opening a wide file costs more than a short column does, so neighbours come along.
            worth = max(_CELLS_A_READ // index.height, len(self.keys) // _MOST_READS)
            count = 1 + worth if isinstance(self._table, Path) else 1
            first = position - position % count
            names = list(map(str, range(first, min(first + count, len(self.keys)))))
            self._loaded |= self._columns(names).to_dict()
        return index.hstack([self._loaded[str(position)].alias("value")])

    def _columns(self, names: list[str]) -> pl.DataFrame:
        if isinstance(self._table, Path):
            return read_parquet(self._table, names)
        return pl.DataFrame([self._table.get_column(name) for name in names])


class CacheLostError(Exception):
    """A file of the cache was deleted or damaged while it was in use."""


def read_parquet(path: Path, columns: list[str] | None = None) -> pl.DataFrame:
    """A table of the cache."""
    try:
        return pl.read_parquet(path, columns=columns, glob=False)
    except (OSError, pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
        raise CacheLostError from error


class Points:
    """All of a log's points, by series."""

    def __init__(self, blocks: Iterable[Block] = (), long: Path | None = None) -> None:
        self.blocks: list[Block] = []
        self._places: dict[str, list[tuple[Block, int]]] = defaultdict(list)
        self._long: list[pl.DataFrame | Path] = [long] if long else []
        self._by_key: dict[tuple[str], pl.DataFrame] | None = None
        for block in blocks:
            self.add_block(block)

    def add_block(self, block: Block) -> None:
        self.blocks.append(block)
        for position, key in enumerate(block.keys):
            self._places[key].append((block, position))

    def add_long(self, table: pl.DataFrame) -> None:
        self._long.append(table)
        self._by_key = None

    def long(self) -> pl.DataFrame:
        """The points that are in no block, one a row."""
        parts = [read_parquet(part) if isinstance(part, Path) else part for part in self._long]
        table = pl.concat(parts) if parts else LONG.to_frame()
        self._long = [table] if parts else []
        return table

    def of(self, key: str) -> pl.DataFrame:
        """One series in file order: INDEX, `value` and, if it has any, `object` as JSON."""
        parts = [block.points(position) for block, position in self._places.get(key, ())]
        if self._by_key is None:
            self._by_key = self.long().partition_by("key", as_dict=True)
        if (rows := (self._by_key or {}).get((key,))) is not None:
            whole = rows["float"].null_count() == rows.height
            value = pl.col("int") if whole else pl.coalesce("float", "int")
            objects = ["object"] if rows["object"].null_count() < rows.height else []
            parts.append(rows.select(*INDEX, value.alias("value"), *objects))
        if not parts:
            return pl.DataFrame(schema={**INDEX, "value": pl.Float64})
        return _in_order(pl.concat(parts, how="diagonal_relaxed") if parts[1:] else parts[0])

    def records(self) -> pl.DataFrame:
        """The INDEX of each record that has a point, in file order."""
        parts = [block.index() for block in self.blocks] + [self.long().select(*INDEX)]
        table = _in_order(pl.concat(parts))
        return table.filter(pl.col("seq").ne_missing(pl.col("seq").shift()))


def _in_order(table: pl.DataFrame) -> pl.DataFrame:
    return table if table["seq"].is_sorted() else table.sort("seq", maintain_order=True)
