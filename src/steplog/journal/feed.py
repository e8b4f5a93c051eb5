"""A journal as one ordered stream of records, from any place in it.

Sinks, the summary and the reader all take their records from here. Alerts and ends stand in
`events.jsonl`, and join the stream at the `offset` that they name.
"""

import math
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

from steplog.journal import files
from steplog.records.decode import Decoder, event_record
from steplog.records.types import Record, ResumeRecord

BATCH_BYTES = 2**15
_RESUME = b'{"type":"resume"'


class Lines(Protocol):
    """A file of lines."""

    size: int

    def read(self, offset: int, size: int) -> bytes:
        """About `size` bytes of whole lines from `offset`."""


class Source(Protocol):
    """A journal, open for writing or at rest."""

    inherited: tuple[int, int]
    """The sizes of `metrics` and `events` when it was opened."""

    @property
    def metrics(self) -> Lines: ...
    @property
    def events(self) -> Lines: ...
    def locate(self, name: str) -> Path | bytes: ...


class StoredLines:
    """The whole lines that a file holds at this moment."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self.size = files.torn_tail(path)[0]

    def read(self, offset: int, size: int) -> bytes:
        if offset >= self.size:
            return b""
        with self._path.open("rb", buffering=0) as file:
            return files.read_lines(file, offset, size)[: self.size - offset]


class StoredJournal:
    """A journal as it is on disk at this moment."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self.events = StoredLines(folder / files.EVENTS)
        self.metrics = StoredLines(folder / files.METRICS)
        self.inherited = self.metrics.size, self.events.size

    def locate(self, name: str) -> Path:
        return self._folder / name


@dataclass(frozen=True)
class Cursor:
    """A place in the stream: the next `seq`, and the bytes of each file that are behind it."""

    seq: int = 0
    metrics: int = 0
    events: int = 0
    step: int = -1
    """The last step behind it, for lines in the flat form that have none."""


class Feed:
    """Reads records from `cursor` on.

    `on_damage` is told the offset and the fault of each line that is skipped. `lost` holds the
    lines that a full disk kept out of an open journal, which are given in their place.
    """

    def __init__(
        self,
        source: Source,
        cursor: Cursor | None = None,
        *,
        on_damage: Callable[[int, str], None] = lambda offset, fault: None,
        lost: Sequence[tuple[int, int, bytes]] = (),
    ) -> None:
        cursor = cursor or Cursor()
        self._source = source
        configs = (line for _, line in lines_of_type(source.metrics, "config", cursor.metrics))
        self._decoder = Decoder(source.locate, cursor.step, earlier=configs)
        self._on_damage = on_damage
        self._seq, self._offset = cursor.seq, cursor.metrics
        self._events_done = self._events_read = cursor.events
        self._events: deque[tuple[dict[str, Any], int]] = deque()
        self._lost = lost
        self._lost_read = 0
        self._strays: deque[tuple[int, int, bytes]] = deque()

    @property
    def cursor(self) -> Cursor:
        """The place after the last record read."""
        return Cursor(self._seq, self._offset, self._events_done, self._decoder.step)

    def read(self, until: Cursor | None = None) -> list[Record]:
        """The next few records, and none only if there are no more for now."""
        records: list[Record] = []
        while not records:
            # The lines come first: any event that belongs among them is then already written.
            chunk = self._source.metrics.read(self._offset, BATCH_BYTES)
            if until:
                # To a line's end: a stray writer's lines can leave `until` in the middle of one.
                wanted = until.metrics - self._offset
                chunk = chunk[: chunk.find(b"\n", wanted - 1) + 1 or None] if wanted > 0 else b""
            self._look_aside(until.events if until else math.inf)
            crowded = self._may_interleave(chunk)
            for line in chunk.split(b"\n")[:-1]:
                if crowded:
                    self._interleave(records, line)
                self._decode(records, line)
                self._offset += len(line) + 1
            self._interleave(records, None)
            if not chunk:
                break
        return records

    def all(self, until: Cursor | None = None) -> Iterator[Record]:
        """Every remaining record."""
        while records := self.read(until):
            yield from records

    def _decode(self, records: list[Record], line: bytes) -> None:
        try:
            records.append(self._decoder.record(line, self._seq))
            self._seq += 1
        except ValueError as fault:
            if line.strip():
                self._on_damage(self._offset, str(fault))

    def _look_aside(self, events_end: float) -> None:
        """Collect the events and lost lines that have yet to find their place."""
        while self._events_read < events_end and (
            chunk := self._source.events.read(self._events_read, BATCH_BYTES)
        ):
            for line in chunk.split(b"\n")[:-1]:
                if self._events_read < events_end:
                    self._events_read += len(line) + 1
                    event = files.parse_object(line) or {}
                    if event.get("type") in ("alert", "end") and _has_place(event):
                        self._events.append((event, self._events_read))
        if self._lost and not self._strays:
            self._strays.extend(entry for entry in list(self._lost) if entry[0] >= self._lost_read)

    def _may_interleave(self, chunk: bytes) -> bool:
        """Whether anything can belong between the lines of the chunk at the current offset."""
        if self._strays:
            return True
        return bool(self._events) and (
            self._events[0][0]["offset"] < self._offset + len(chunk) or _RESUME in chunk
        )

    def _interleave(self, records: list[Record], next_line: bytes | None) -> None:
        """Add what belongs at the current offset."""
        while self._strays and self._strays[0][1] <= self._offset:
            number, _, line = self._strays.popleft()
            self._lost_read = number + 1
            self._decode(records, line)
        while self._events and self._is_due(self._events[0][0], next_line):
            event, self._events_done = self._events.popleft()
            records.append(event_record(event, self._seq))
            self._seq += 1

    def _is_due(self, event: dict[str, Any], next_line: bytes | None) -> bool:
        if event["offset"] <= self._offset:
            return True
        # If the lines before an event were lost in a crash, it still precedes the next attempt.
        if next_line is None or not next_line.startswith(_RESUME):
            return False
        try:
            record = self._decoder.record(next_line, 0)
        except ValueError:
            return False
        return isinstance(record, ResumeRecord) and record.attempt > event["attempt"]


def lines_of_type(lines: Lines, kind: str, end: int) -> Iterator[tuple[int, bytes]]:
    """The offsets and lines of one `type` that begin before `end`, found without parsing."""
    opening, offset = f'{{"type":"{kind}"'.encode(), 0
    while offset < end and (chunk := lines.read(offset, BATCH_BYTES)):
        at = offset
        for line in chunk.split(b"\n")[:-1] if opening in chunk else ():
            if at < end and line.startswith(opening):
                yield at, line
            at += len(line) + 1
        offset += len(chunk)


def _has_place(event: dict[str, Any]) -> bool:
    try:
        event_record(event, 0)
    except (KeyError, TypeError, ValueError):
        return False
    return type(event.get("offset")) is int and type(event.get("attempt")) is int
