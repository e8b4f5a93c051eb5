"""Records that wait for values from a device, and the records that were logged after them."""

import time
from collections import deque
from dataclasses import dataclass

import orjson

from steplog.journal.writer import Journal
from steplog.records.errors import describe
from steplog.records.interrupts import raise_if_from_handler
from steplog.records.lines import with_fields
from steplog.records.names import series_name
from steplog.records.nonfinite import FirstNonfinite
from steplog.records.transfer import Pending
from steplog.records.values import Capture
from steplog.records.warnings import Warnings

MAX_RECORDS = 10_000
MAX_BYTES = 32 * 2**20
_NAP = 0.001
_BYTES_A_KEY = 200


@dataclass(frozen=True)
class Entry:
    """`stamp` is the record's line without fields, so that its times are those of the call."""

    stamp: bytes
    step: int
    fields: bytes | Pending
    inbox: deque[bytes]

    @property
    def size(self) -> int:
        fields = self.fields
        return len(fields) if isinstance(fields, bytes) else _BYTES_A_KEY * len(fields.known)


class DeferredRecords:
    """Writes entries to the journal in the order in which they were added."""

    def __init__(self, journal: Journal, capture: Capture, warnings: Warnings) -> None:
        self._journal, self._capture, self._warnings = journal, capture, warnings
        self._size = 0
        self._nonfinite = FirstNonfinite()
        self.entries: deque[Entry] = deque()

    def add(self, head: bytes, step: int, fields: bytes | Pending, inbox: deque[bytes]) -> None:
        """Write a record, now or in its turn. Hold the journal's lock."""
        line = self._journal.envelope.metric_line
        if isinstance(fields, bytes) and not self.entries:
            self._write(line(head, step, fields), step, fields, inbox)
            return
        entry = Entry(line(head, step, b"{}"), step, fields, inbox)
        self.entries.append(entry)
        self._size += entry.size
        self._write_ready(give_up=False)

    def settle(self, deadline: float, *, give_up: bool = False) -> bool:
        """Write entries as their values arrive. False if some are left at the deadline.

        With `give_up`, those are then written without their device values.
        """
        lock = self._journal.lock
        while self.entries:
            late = time.monotonic() >= deadline
            # Never waited for: a signal handler may hold it while it waits for this thread.
            if lock.acquire(blocking=False):
                try:
                    self._write_ready(give_up=give_up and late)
                finally:
                    lock.release()
            if late:
                break
            if self.entries:
                time.sleep(_NAP)
        return not self.entries

    def _write_ready(self, *, give_up: bool) -> None:
        while self.entries:
            entry = self.entries[0]
            full = len(self.entries) > MAX_RECORDS or self._size > MAX_BYTES
            fields = self._fields(entry.fields, give_up or full)
            if fields is None:
                return
            if not (self.entries and self.entries[0] is entry):
                continue  # a signal handler wrote it meanwhile
            self.entries.popleft()
            self._size -= entry.size
            self._write(with_fields(entry.stamp, fields), entry.step, fields, entry.inbox)

    def _write(self, line: bytes, step: int, fields: bytes, inbox: deque[bytes]) -> None:
        self._journal.append(line, step)
        inbox.append(fields)
        if self._nonfinite.is_looking and b'"_nonfinite":{' in fields:
            record = orjson.loads(line)
            named = record.get("_nonfinite", {}).items()
            values = {series_name(record["type"], key): float(text) for key, text in named}
            if found := self._nonfinite.look(values, step):
                self._warnings.announce(found[1])

    def _fields(self, fields: bytes | Pending, give_up: bool) -> bytes | None:
        if isinstance(fields, bytes):
            return fields
        values, reason = fields.known, "it has not finished its work"
        try:
            if fields.transfer.arrived():
                rest = self._capture.values(fields.rest(fields.transfer.values()))
                return self._capture.fields(values | rest)
            if not give_up:
                return None
        except Exception as error:  # noqa: BLE001 - the boundary with the device
            raise_if_from_handler(error)
            reason = describe(error)
        self._warnings.report("device", f"values on a device are not stored: {reason}")
        return self._capture.fields(values)
