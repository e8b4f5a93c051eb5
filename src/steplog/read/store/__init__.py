"""One log's points, kept up with its files: read incrementally, and cached as Parquet."""

import contextlib
import hashlib
import os
from collections import defaultdict
from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path
from typing import Any, TypeVar

import orjson
import polars as pl

from steplog.journal import files
from steplog.read import cache
from steplog.read.log import Log, StartOverError
from steplog.read.manifest import Manifest
from steplog.read.store.blocks import Block, CacheLostError, Points
from steplog.read.store.builder import Builder
from steplog.records.errors import SteplogError, describe

T = TypeVar("T")

_SMALLEST_CACHED = 2**15
_GROWTH = 1.25  # the cache is written anew after this much growth, so writing stays linear
_WINDOW, _WINDOWS = 1024, 8
_META = "points.json"


class Store:
    """Reads the log when it is made, and again on `refresh`."""

    def __init__(self, log: Log) -> None:
        self.log = log
        self._clear()
        self._load()
        self.refresh()

    def _clear(self) -> None:
        self.manifest, self._points = Manifest(), Points()
        self.stamps: cache.Stamps = {}
        self._prints: dict[str, str] = {}
        self._cached_size = 0

    def refresh(self) -> bool:
        """Read what is new, or everything if a file was replaced. False if nothing changed."""
        try:
            stamps = cache.stamps(self.log.files())
            if stamps == self.stamps and stamps:
                return False
            if not self._only_grew(stamps):
                self._clear()
            try:
                self._read(stamps)
            except (StartOverError, CacheLostError):
                self._clear()
                self._read(stamps)
        except BaseException as error:
            self._clear()  # a read that was cut short must not be gone on from
            if isinstance(error, OSError):
                raise SteplogError(f"cannot read {self.log.path} ({describe(error)})") from error
            raise
        return True

    def points(self, key: str) -> pl.DataFrame:
        """See `Points.of`."""
        return self._use(lambda: self._points.of(key))

    def records(self) -> pl.DataFrame:
        """See `Points.records`."""
        return self._use(lambda: self._points.records())

    def long(self) -> pl.DataFrame:
        """See `Points.long`."""
        return self._use(lambda: self._points.long())

    def numeric_keys(self) -> set[str]:
        """The series that have a number, hidden or not."""
        numbers = self.long().filter(pl.coalesce("float", "int").is_not_null())
        return set(numbers["key"].unique()).union(*(block.keys for block in self._points.blocks))

    def _use(self, read: Callable[[], T]) -> T:
        try:
            return read()
        except CacheLostError:
            self._clear()
            self.refresh()
            return read()

    def _only_grew(self, stamps: cache.Stamps) -> bool:
        if not self.log.appendable:
            return False
        for name, old in self.stamps.items():
            new = stamps.get(name)
            if new != old and (new is None or new[0] <= old[0] or new[2] != old[2]):
                return False
        return self._prints == self._fingerprints()

    def _fingerprints(self) -> dict[str, str]:
        return {name: _fingerprint(name, end) for name, end in self.manifest.offsets.items()}

    def _read(self, stamps: cache.Stamps) -> None:
        builder = Builder(self.manifest, self._points)
        self.log.read(builder)
        builder.flush()
        self.stamps, self._prints = stamps, self._fingerprints()
        size = cache.size_of(stamps)
        if size >= max(_SMALLEST_CACHED, self._cached_size * _GROWTH):
            self._cached_size = size
            with contextlib.suppress(OSError, pl.exceptions.PolarsError, orjson.JSONEncodeError):
                self._save()

    def _save(self) -> None:
        shapes = defaultdict(list)
        for block in self._points.blocks:
            table = block.whole()
            shapes[block.keys, tuple(table.dtypes)].append(table)
        # In one piece, or each series would later get a joined copy of the index columns.
        merged = [(keys, pl.concat(tables, rechunk=True)) for (keys, _), tables in shapes.items()]
        long = self._points.long()
        # The tables are now all in memory, and the files that held some of them can go.
        self._points = Points(Block(keys, table) for keys, table in merged)
        self._points.add_long(long)
        folder, token = cache.make_entry(self.log.path), os.urandom(4).hex()
        for number, table in enumerate([*(table for _, table in merged), long]):
            path = folder / f"{token}-{number}.parquet"
            packing: Any = "lz4" if table is long else "uncompressed"  # floats do not shrink
            table.write_parquet(path, compression=packing, statistics=False)
        meta: dict[str, Any] = {"token": token, "format": self.log.format}
        meta |= {"blocks": [keys for keys, _ in merged]}
        meta |= {"manifest": asdict(self.manifest), "stamps": self.stamps, "prints": self._prints}
        files.replace(folder / _META, orjson.dumps(meta))
        for old in folder.glob("*.parquet"):
            if not old.name.startswith(token):
                old.unlink(missing_ok=True)

    def _load(self) -> None:
        folder = cache.entry(self.log.path)
        meta = files.read_json(folder / _META)
        if meta is None or meta.get("format") != self.log.format:
            return
        try:
            count = len(meta["blocks"])
            *paths, long = (folder / f"{meta['token']}-{n}.parquet" for n in range(count + 1))
            self._points = Points(map(Block, meta["blocks"], paths), long)
            self.manifest = Manifest(**meta["manifest"])
            self.stamps, self._prints = meta["stamps"], meta["prints"]
            self._cached_size = cache.size_of(self.stamps)
        except (KeyError, TypeError, AttributeError):
            self._clear()


def _fingerprint(name: str, end: int) -> str:
    """A hash of evenly spaced windows of a file's first `end` bytes, with the first and last."""
    digest = hashlib.sha256()
    with contextlib.suppress(FileNotFoundError), Path(name).open("rb", buffering=0) as file:
        for number in range(_WINDOWS + 1):
            file.seek(max(0, end - _WINDOW) * number // _WINDOWS)
            digest.update(file.read(min(_WINDOW, end)))
    return digest.hexdigest()[:16]
