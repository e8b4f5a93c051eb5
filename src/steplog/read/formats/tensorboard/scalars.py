"""A short cut for what fills most event files: events of one float, under a tag seen before.

Such events differ only in their time, step and value. So they are cut apart as bytes and turned
into columns together, which halves the time that a file takes. Any other event goes to protobuf.
"""

import re
import struct
from collections import Counter
from collections.abc import Callable
from typing import TYPE_CHECKING

import polars as pl

from steplog.codecs.tfevents import Event
from steplog.read.rows.cells import EARLIEST, LATEST, TIME_UNITS

if TYPE_CHECKING:
    from steplog.read.store.builder import Builder

# The time, the step unless it is 0, the summary up to its float, and the float.
_PARTS = re.compile(rb"\x09(.{8})(\x10[\x80-\xff]{0,8}[\0-\x7f]|)(\x2a.*)(.{4})", re.DOTALL)
_FREQUENT = 50  # a column of fewer points costs more than it saves
_POINTS_AT_A_TIME = 200_000


class Scalars:
    """Holds the points that it took until `flush`. `is_cut` gives a series its `train`."""

    def __init__(self, into: "Builder", is_cut: Callable[[str], bool]) -> None:
        self._into, self._is_cut = into, is_cut
        self._sightings = Counter[str]()
        self._points: dict[bytes, list[tuple[int, bytes, bytes, bytes]]] = {}
        self._series: dict[bytes, str] = {}
        self._due = into.manifest.seq + _POINTS_AT_A_TIME

    def note(self, tag: str, series: str) -> None:
        """Protobuf found an event with only this tag."""
        self._sightings[tag] += 1
        if self._sightings[tag] == _FREQUENT and isinstance(tag, str):
            summary = {"value": [{"tag": tag, "simple_value": 0.0}]}
            layout = Event(summary=summary).SerializeToString()[:-4]
            self._points[layout], self._series[layout] = [], series

    def take(self, payload: bytes) -> bool:
        """False for an event of any other form."""
        if not (self._points and (match := _PARTS.fullmatch(payload))):
            return False
        time, step, layout, value = match.groups()
        if (points := self._points.get(layout)) is None:
            return False
        manifest = self._into.manifest
        points.append((manifest.seq, time, step, value))
        manifest.seq += 1
        if manifest.seq >= self._due:
            self.flush()
        return True

    def flush(self) -> None:
        """Add the points to the builder."""
        numbers: dict[bytes, int] = {}
        for layout, points in self._points.items():
            if not points:
                continue
            seqs, times, steps, values = zip(*points, strict=True)
            unseen = set(steps).difference(numbers)
            numbers |= {step: Event.FromString(step).step for step in unseen}
            series = self._series[layout]
            columns = {"seq": seqs, "step": list(map(numbers.__getitem__, steps))}
            index = pl.DataFrame(columns).with_columns(
                time=_unix_times(_floats("d", times)), train=self._is_cut(series)
            )
            self._into.add_table(index, {series: _floats("f", values)})
            points.clear()
        self._due = self._into.manifest.seq + _POINTS_AT_A_TIME


def _unix_times(times: pl.Series) -> pl.Expr:
    """Some scripts pass a `walltime` in milliseconds, or one that is no time at all."""
    scaled = (times / unit for unit in TIME_UNITS[1:])
    return pl.coalesce(
        pl.when(times.is_between(0, LATEST, "none")).then(times),
        *(pl.when(each.is_between(EARLIEST, LATEST, "none")).then(each) for each in scaled),
    )


def _floats(code: str, packed: tuple[bytes, ...]) -> pl.Series:
    return pl.Series(struct.unpack(f"<{len(packed)}{code}", b"".join(packed)), dtype=pl.Float64)
