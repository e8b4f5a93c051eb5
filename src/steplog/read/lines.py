"""Reading a text file in chunks of whole lines, within the limits that all formats share."""

from collections.abc import Callable, Iterator
from contextvars import ContextVar
from pathlib import Path

MAX_LINE = 64 * 2**20
"""The longest line or record that is read."""
MAX_NESTING = 64
"""The deepest nesting that is read."""

_CHUNK = 4 * 2**20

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
        file.seek(offset)
        while offset < size and (chunk := file.read(min(_CHUNK, size - offset))):
            end = chunk.rfind(b"\n") + 1
            if end:
                chunk, offset = chunk[:end], file.seek(offset + end)
                yield chunk, offset
            else:
                chunk += file.readline(MAX_LINE + 1 - len(chunk))
                rest = chunk
                while len(chunk) > MAX_LINE and rest and not rest.endswith(b"\n"):
                    rest = file.readline(_CHUNK)
                if not rest.endswith(b"\n"):
                    return
                offset = file.tell()
                yield (chunk if len(chunk) <= MAX_LINE else None), offset
            report_progress(path, offset, size)
