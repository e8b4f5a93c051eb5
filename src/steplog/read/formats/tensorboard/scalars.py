"""A short cut for what fills most event files: events of one float, under a tag seen before.

Such events differ only in their time, step and value. So they are cut apart as bytes and turned
into columns together, which halves the time that a file takes. Any other event goes to protobuf.
"""

import re
import struct
from collections import Counter
from typing import TYPE_CHECKING

import polars as pl

from steplog.records.tfevents import Event

if TYPE_CHECKING:
    from steplog.read.builder import Builder

# The time, the step unless it is 0, the summary up to its float, and the float.
_PARTS = re.compile(rb"\x09(.{8})(\x10[\x80-\xff]{0,8}[\0-\x7f]|)(\x2a.*)(.{4})", re.DOTALL)
_FREQUENT = 50  # a column of fewer points costs more than it saves
_POINTS_AT_A_TIME = 200_000


class Scalars:
    """Holds the points that it took until `flush`."""

    def __init__(self, into: "Builder") -> None:
        self._into = into
        self._sightings = Counter[str]()
        self._points: dict[bytes, list[tuple[int, bytes, bytes, bytes]]] = {}
        self._series: dict[bytes, str] = {}
        self._due = into.contents.seq + _POINTS_AT_A_TIME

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
        contents = self._into.contents
        points.append((contents.seq, time, step, value))
        contents.seq += 1
        if contents.seq >= self._due:
            self.flush()
        return True

    def flush(self) -> None:
        """Add the points to the builder."""
        numbers: dict[bytes, int] = {}
        for layout, points in self._points.items():
            if not points:
                continue
            seqs, times, steps, values = zip(*points, strict=True)
            numbers |= {
                step: Event.FromString(step).step for step in set(steps).difference(numbers)
            }
            time = _floats("d", times)
            columns = {"seq": seqs, "step": list(map(numbers.__getitem__, steps))}
            index = pl.DataFrame(columns).with_columns(
                time=pl.when(time.is_finite() & (time > 0)).then(time)
            )
            self._into.add_table(index, {self._series[layout]: _floats("f", values)})
            points.clear()
        self._due = self._into.contents.seq + _POINTS_AT_A_TIME


def _floats(code: str, packed: tuple[bytes, ...]) -> pl.Series:
    return pl.Series(struct.unpack(f"<{len(packed)}{code}", b"".join(packed)), dtype=pl.Float64)
