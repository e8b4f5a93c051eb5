"""A sink's cursor as it is kept between attempts, and finding its place again after a crash."""

import zlib
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Self

import orjson

from steplog.journal import files
from steplog.journal.feed import Cursor, Feed, Lines, Source, lines_of_type

_CHECKED_BYTES = 64  # the end of a line, where its times are


@dataclass(frozen=True)
class Saved:
    """A cursor, and what is needed to tell whether the journal still has the lines behind it."""

    cursor: Cursor = field(default_factory=Cursor)
    attempt: int = 0
    checksum: int = 0
    lost: int = 0
    """How many records the sink was sent that the journal has since lost."""

    @classmethod
    def at(cls, source: Source, cursor: Cursor, attempt: int, lost: int) -> Self:
        return cls(cursor, attempt, _checksum(source, cursor), lost)

    @classmethod
    def load(cls, path: Path) -> Self:
        """What was stored, or the journal's start."""
        saved = files.read_json(path) or {}
        place: list[Any] = [saved.get(name) for name in asdict(Cursor())]
        rest: list[Any] = [saved.get(name, 0) for name in ("attempt", "checksum", "lost")]
        if not all(type(number) is int for number in (*place, *rest)):
            return cls()
        return cls(Cursor(*place), *rest)

    def store(self, path: Path) -> None:
        fields = asdict(self)
        path.parent.mkdir(exist_ok=True)
        files.replace(path, orjson.dumps(fields.pop("cursor") | fields))

    def recovered(self, source: Source) -> "Saved":
        """The same, unless a crash lost lines behind it: then the place where the loss begins.

        Later attempts may have written over that place, so the files' sizes alone do not tell.
        """
        if self.checksum == _checksum(source, self.cursor):
            return self
        metrics = self._end_of_attempt(source.metrics, "resume", self.cursor.metrics)
        events = self._end_of_attempt(source.events, "start", self.cursor.events)
        feed = Feed(source)
        while feed.read(Cursor(0, metrics, events)):
            pass
        lost = self.lost + max(0, self.cursor.seq - feed.cursor.seq)
        return self.at(source, feed.cursor, self.attempt, lost)

    def _end_of_attempt(self, lines: Lines, opener: str, limit: int) -> int:
        limit = min(limit, lines.size)
        for offset, line in lines_of_type(lines, opener, limit):
            attempt = (files.parse_object(line) or {}).get("attempt")
            if isinstance(attempt, int) and attempt > self.attempt:
                return offset
        return limit


def _checksum(source: Source, cursor: Cursor) -> int:
    checksum = 0
    for lines, end in ((source.metrics, cursor.metrics), (source.events, cursor.events)):
        if size := min(end, _CHECKED_BYTES):
            checksum = zlib.crc32(lines.read(end - size, size)[:size], checksum + 1)
    return checksum
