"""Reading a text file in chunks of whole lines, within the limits that all formats share."""

from collections.abc import Callable, Iterator
from contextvars import ContextVar
from pathlib import Path
from typing import BinaryIO

MAX_LINE = 64 * 2**20
"""The longest line or record that is read."""
TOO_LONG = f"it is over {MAX_LINE // 2**20} MiB long"
MAX_NESTING = 64
"""The deepest nesting that is read."""

_CHUNK = 12 * 2**20
_BLOCK = 2**16

on_read: ContextVar[Callable[[Path, int, int], None] | None] = ContextVar("on_read", default=None)
"""Told a file, the bytes read of it and its size, so that long work can show progress."""


def report_progress(path: Path, done: int, size: int) -> None:
    """Tell `on_read`, if anyone listens."""
    if listener := on_read.get():
        listener(path, done, size)


def chunks(path: Path, offset: int = 0) -> Iterator[tuple[bytes | None, int]]:
    """Whole lines from `offset`, a few MiB at a time, each chunk with the offset after it.

    None stands for one line of over MAX_LINE bytes. A last line with no end is left unread.
    """
    with path.open("rb") as file:
        size = file.seek(0, 2)
        while offset < size:
            # The end is found first, so that the chunk is read once and never copied.
            middle = min(offset + _CHUNK, size) - 1
            end = _line_end(file, middle, size) or _line_start(file, offset, middle)
            if end == offset:
                return
            last = _line_start(file, offset, middle)
            file.seek(offset)
            if end - last <= MAX_LINE:
                yield file.read(end - offset), end
            else:
                if last > offset:
                    yield file.read(last - offset), last
                yield None, end
            offset = end
            report_progress(path, offset, size)


def last_bytes(path: Path, end: int) -> bytes:
    """As much as is ever read of a line that is too long, and that ends at `end`."""
    with path.open("rb") as file:
        return file.read(end - file.seek(max(0, end - MAX_LINE)))


def _line_end(file: BinaryIO, position: int, size: int) -> int | None:
    """The offset after the first newline from `position` on."""
    file.seek(position)
    while position < size and (block := file.read(min(_BLOCK, size - position))):
        if found := block.find(b"\n") + 1:
            return position + found
        position += len(block)
    return None


def _line_start(file: BinaryIO, first: int, position: int) -> int:
    """The offset after the last newline before `position`, or `first` if there is none."""
    while position > first:
        start = file.seek(max(first, position - _BLOCK))
        if found := file.read(position - start).rfind(b"\n") + 1:
            return start + found
        position = start
    return first
