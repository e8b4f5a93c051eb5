"""One append-only file of lines, and its backlog for when the disk is slow or full.

Callers of `append` take turns, under a lock of their own. `drain` and `sync` belong to one
background thread, and `read` to any. None of those take the callers' lock: a signal handler may
be holding it while it waits for them.
"""

import contextlib
import os
import threading
from bisect import bisect_left
from collections import deque
from collections.abc import Callable
from itertools import islice
from pathlib import Path
from time import monotonic

from steplog.journal.files import read_lines
from steplog.journal.slow import SLOW_WRITE, SlowDisk

MAX_BACKLOG = 32 * 2**20
_SLOW_FOR = 30.0
_DRAIN_LINES = 4096
_FLAGS = os.O_WRONLY | os.O_APPEND | os.O_CREAT | getattr(os, "O_BINARY", 0)


class Appender:
    """Appends whole lines. `on_trouble` hears of each hand-over to the backlog, and why."""

    def __init__(self, path: Path, on_trouble: Callable[[OSError | None], None]) -> None:
        self.path = path
        self._on_trouble = on_trouble
        self._fd = _open_high(path)
        # Reading through an open file keeps sinks fed even if the folder is deleted.
        self._reader = path.open("rb", buffering=0)
        self._read_lock = threading.Lock()
        self._disk = SlowDisk()
        self._direct = True
        self._slow_until = 0.0
        self._backlog: deque[tuple[int, bytes]] = deque()
        self.size = self._synced = os.fstat(self._fd).st_size
        """Bytes accepted so far, in the file or in the backlog."""

    @property
    def waiting(self) -> int:
        """How many lines are in the backlog."""
        return len(self._backlog)

    @property
    def healthy(self) -> bool:
        """Whether a line would go straight to the operating system."""
        return self._direct or not (self._backlog or monotonic() < self._slow_until)

    @property
    def deleted(self) -> bool:
        """Whether the file has lost its name. It can still be written and read."""
        return os.fstat(self._fd).st_nlink == 0 and not self.path.exists()

    def append(self, line: bytes) -> bool:
        """Write a line, or put it in the backlog. False if that is full and the line is lost."""
        if not self._direct:
            return self._append_with_care(line)
        length, start = len(line), monotonic()
        # Python runs a signal handler only after a call. With none between the count and the
        # write, a handler that closes the run or raises finds the two in agreement.
        self.size += length
        try:
            written = os.write(self._fd, line)
            if written < length:
                self._write(line[written:])
        except OSError as error:
            self.size -= length
            return self._failed(line, error)
        if monotonic() - start > SLOW_WRITE and not self._disk.on_trial:
            self._disk.suspect()
            self._direct = not self._disk.on_trial
        return True

    def _append_with_care(self, line: bytes) -> bool:
        if not self.healthy:
            return self._hold(line)
        self._direct = True
        if not self._disk.on_trial:
            return self.append(line)
        kept: list[bool] = []
        if self._disk.weigh(lambda: kept.append(self.append(line))):
            self._slow_until = monotonic() + _SLOW_FOR
            self._on_trouble(None)
        if self._disk.on_trial or monotonic() < self._slow_until:
            self._direct = False
        return kept[0]

    def _failed(self, line: bytes, error: OSError) -> bool:
        if self._fd < 0:  # a signal handler closed the run in the middle of this call
            with contextlib.suppress(OSError), self.path.open("ab") as file:
                file.write(line)
            return True
        self._direct = False
        with contextlib.suppress(OSError):
            self._cut(self.size)
        held = self._hold(line)
        self._on_trouble(error)
        return held

    def _hold(self, line: bytes) -> bool:
        length = len(line)
        try:
            if self.size + length - self._backlog[0][0] > MAX_BACKLOG:
                return False
        except IndexError:  # not asked beforehand, because the other thread may empty it
            pass
        self.size += length
        self._backlog.append((self.size - length, line))
        return True

    def drain(self) -> None:
        """Write what the backlog holds now. Raises OSError if the disk still refuses."""
        entries = iter(self._backlog.copy())
        while batch := list(islice(entries, _DRAIN_LINES)):
            self._cut(batch[0][0])
            start = monotonic()
            try:
                self._write(b"".join(line for _, line in batch))
            except OSError:
                size = os.fstat(self._fd).st_size
                whole = [line for offset, line in batch if offset + len(line) <= size]
                self._cut(batch[0][0] + sum(map(len, whole)))
                self._forget(len(whole))
                raise
            if monotonic() - start > SLOW_WRITE and start < self._slow_until:
                self._slow_until = monotonic() + _SLOW_FOR
            self._forget(len(batch))

    def _forget(self, count: int) -> None:
        # Only after the write, so that `read` finds every line in one place or the other.
        for _ in range(count):
            self._backlog.popleft()

    def _write(self, data: bytes) -> None:
        while data:
            data = data[os.write(self._fd, data) :]

    def _cut(self, size: int) -> None:
        """Remove what a failed write left of a line."""
        if os.fstat(self._fd).st_size > size:
            os.ftruncate(self._fd, size)

    def sync(self) -> None:
        """Have the operating system put the written lines on the disk."""
        size = self.size
        if size != self._synced:
            complete = not self._backlog
            os.fsync(self._fd)
            self._synced = size if complete else -1

    def read(self, offset: int, size: int) -> bytes:
        """About `size` bytes of whole lines from `offset`, wherever they are."""
        if offset >= self.size:
            return b""
        backlog = list(self._backlog)
        if not backlog or offset < backlog[0][0]:
            with self._read_lock:
                return read_lines(self._reader, offset, size)
        first, last = bisect_left(backlog, (offset,)), bisect_left(backlog, (offset + size,))
        return b"".join(line for _, line in backlog[first:last])

    def close(self) -> None:
        """Release the file. No background thread may be using it."""
        fd, self._fd = self._fd, -1
        self._reader.close()
        with contextlib.suppress(OSError):
            os.close(fd)


def _open_high(path: Path) -> int:
    """Not on the number of a closed standard stream, where the program's output would land."""
    low = []
    try:
        while (fd := os.open(path, _FLAGS, 0o666)) <= 2:
            low.append(fd)
    finally:
        for each in low:
            os.close(each)
    return fd
