"""What a format's parser fills in."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import orjson
import polars as pl

from steplog.read.manifest import MAX_DAMAGE, Manifest
from steplog.read.store.blocks import INDEX, LONG, Block, Points
from steplog.records.plain import clean_text

_INT64 = 2**63
_CELLS_AT_A_TIME = 500_000
_SMALLEST_BLOCK = (16, 2048)  # rows and cells; a smaller one costs more than its points do


class Builder:
    """Takes records in file order. `manifest` has the config and the total, to be set.

    `offsets` holds the bytes read so far of each file, by `str(path)`, and `state` whatever else
    an appendable log needs in order to go on. Both are JSON data, and are kept between reads.
    """

    def __init__(self, manifest: Manifest, points: Points) -> None:
        self.manifest = manifest
        self.offsets, self.state = manifest.offsets, manifest.state
        self._points = points
        self._rows: dict[tuple[str, ...], list[tuple[Any, ...]]] = defaultdict(list)
        self._long: list[tuple[Any, ...]] = []
        self._cells = 0

    def add(
        self,
        step: int,
        values: Mapping[str, Any],
        *,
        time: float | None = None,
        elapsed: float | None = None,
        train: bool = True,
    ) -> None:
        """One record, whose `step` fits in 64 bits. `time` is Unix time.

        A value is a number, a string, a list, or a mapping for `Log.unpack`. None is no point.
        Without `train`, the record hides nothing after a `resume`.
        """
        manifest = self.manifest
        if elapsed is None and time is not None:
            manifest.origin = time if manifest.origin is None else manifest.origin
            elapsed = time - manifest.origin
        row = (manifest.seq, step, elapsed, time, train, *values.values())
        self._rows[tuple(values)].append(row)
        manifest.seq += 1
        self._cells += len(row)
        if self._cells > _CELLS_AT_A_TIME:
            self.flush()

    def add_table(self, index: pl.DataFrame, values: Mapping[str, pl.Series]) -> None:
        """Many records at once: their Int64 or Float64 `values`, with null for no point.

        A String column holds the JSON of values that are no numbers.
        `index` has `step`, and may have the other INDEX columns. A caller that gives `seq` also
        moves `manifest.seq`.
        """
        if not index.height:
            return
        manifest = self.manifest
        if "seq" not in index.columns:
            seq = pl.int_range(manifest.seq, manifest.seq + index.height, eager=True)
            index, manifest.seq = index.with_columns(seq=seq), manifest.seq + index.height
        if "elapsed" not in index.columns and "time" in index.columns:
            if manifest.origin is None:
                manifest.origin = next(iter(index["time"].drop_nulls()), None)
            index = index.with_columns(elapsed=pl.col("time") - (manifest.origin or 0.0))
        defaults = {"elapsed": None, "time": None, "train": True}
        index = index.select(
            (pl.col(name) if name in index.columns else pl.lit(defaults[name], kind))
            .cast(kind)
            .alias(name)
            for name, kind in INDEX.items()
        )
        dense, sparse = {}, defaultdict(dict)  # type: ignore[var-annotated]
        for key, column in values.items():
            if column.dtype == pl.String:
                cells = [text and orjson.loads(text) for text in column]
                self._add_cells(index.rows(), key, cells)
            elif not column.null_count():
                dense[key] = column
            elif column.null_count() < len(column):
                # Keys that are logged together, such as those of validation, make one block.
                present = column.is_not_null().arg_true()
                sparse[len(present), present[0], present[-1], present.sum()][key] = present
        self._add_dense(index, dense)
        for group in sparse.values():
            while group:
                rows = next(iter(group.values()))
                same = [key for key, present in group.items() if present.equals(rows)]
                columns = {key: values[key].gather(group.pop(key)) for key in same}
                self._add_dense(index[rows], columns)

    def resume(self, attempt: int | None = None, *, seq: int | None = None) -> None:
        """A restart: each `train` series' next point hides its older ones from that step on.

        With `seq`, it comes just before that record. Marks are given in the order of their `seq`.
        """
        self._mark(seq, type="resume", attempt=attempt)

    def rewind(self, step: int, *, seq: int | None = None) -> None:
        """Hide the earlier points above `step`."""
        self._mark(seq, type="rewind", step=step)

    def damage(self, path: Path, place: str, fault: str) -> None:
        """Something was skipped at `place`, such as "line 7" or "byte 120"."""
        self.manifest.damaged += 1
        if len(self.manifest.damage) < MAX_DAMAGE:
            self.manifest.damage.append(clean_text(f"{path}, {place}: {fault[:200]}"))

    def flush(self) -> None:
        """Turn the records that were added one by one into columns."""
        rows, self._rows, self._cells = self._rows, defaultdict(list), 0
        for keys, records in rows.items():
            columns = list(zip(*records, strict=True))
            index, dense = columns[: len(INDEX)], {}
            is_block = _is_block(len(records), len(keys))
            for key, cells in zip(keys, columns[len(INDEX) :], strict=True):
                if is_block and (column := _numbers(cells)) is not None:
                    self._seen(key, index[0][0])
                    dense[key] = column
                else:
                    self._add_cells(records, key, cells)
            if dense:
                table = pl.DataFrame(index, schema=INDEX, orient="col", strict=False)
                self._add_dense(table, dense)
        if self._long:
            self._points.add_long(pl.DataFrame(self._long, schema=LONG, orient="row"))
            self._long = []

    def _mark(self, seq: int | None, **fields: Any) -> None:
        self.manifest.marks.append({"seq": self.manifest.seq if seq is None else seq, **fields})
        self.manifest.seq += seq is None

    def _seen(self, key: str, seq: int) -> None:
        first = self.manifest.first_seen
        first[key] = min(seq, first.get(key, seq))

    def _add_dense(self, index: pl.DataFrame, values: Mapping[str, pl.Series]) -> None:
        if not values:
            return
        if not _is_block(index.height, len(values)):
            records = index.rows()
            for key, column in values.items():
                self._add_cells(records, key, column.to_list())
            return
        first = index["seq"][0]
        for key in values:
            self._seen(key, first)
        columns = [column.alias(str(number)) for number, column in enumerate(values.values())]
        self._points.add_block(Block(list(values), index.hstack(columns)))

    def _add_cells(
        self, records: Sequence[tuple[Any, ...]], key: str, cells: Sequence[Any]
    ) -> None:
        before = len(self._long)
        self._long += [
            (*record[: len(INDEX)], key, *_split(cell))
            for record, cell in zip(records, cells, strict=True)
            if cell is not None
        ]
        if len(self._long) > before:
            self._seen(key, self._long[before][0])


def _is_block(rows: int, keys: int) -> bool:
    return rows >= _SMALLEST_BLOCK[0] and rows * keys >= _SMALLEST_BLOCK[1]


def _numbers(cells: Sequence[Any]) -> pl.Series | None:
    """The cells as a column, if they are all floats or all integers."""
    types = set(map(type, cells))
    if types == {float}:
        return pl.Series(cells, dtype=pl.Float64)
    if types <= {int, bool} and min(cells) >= -_INT64 and max(cells) < _INT64:
        return pl.Series(list(map(int, cells)), dtype=pl.Int64)
    return None


def _split(cell: Any) -> tuple[float | None, int | None, str | None]:
    """A value as the columns float, int and object."""
    if isinstance(cell, float):
        return cell, None, None
    if not isinstance(cell, int):
        return None, None, orjson.dumps(cell).decode()
    if -_INT64 <= cell < _INT64:
        return None, int(cell), None
    return float(str(cell)), None, None  # infinite, and no error, past the range of a float
