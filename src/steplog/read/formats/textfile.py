"""The lines of a text file, whatever its encoding and line ends."""

import codecs
import io
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from steplog.read.lines import MAX_LINE, report_progress

HEAD = 2**16
"""How much of a file tells what it is."""
_PROGRESS_EVERY = 2**22
_MARKS = {  # UTF-32's first, since one of them starts like UTF-16's
    codecs.BOM_UTF32_LE: "utf-32-le",
    codecs.BOM_UTF32_BE: "utf-32-be",
    codecs.BOM_UTF16_LE: "utf-16-le",
    codecs.BOM_UTF16_BE: "utf-16-be",
}


class Line(NamedTuple):
    """`text` is None past MAX_LINE. `end` is the offset after it, and `whole` says it ended."""

    text: str | None
    number: int
    end: int
    whole: bool


def read_head(path: Path, size: int = HEAD) -> bytes:
    """A file's first bytes."""
    with path.open("rb") as file:
        return file.read(size)


def decode(data: bytes) -> str:
    """A file's bytes, or its first ones, as text."""
    encoding, errors = _encoding(data)
    return _mended(data.decode(encoding, errors))


def lines(path: Path, offset: int = 0, number: int = 1) -> Iterator[Line]:
    """Each line from `offset` on, with its line end. The first one has this `number`."""
    with path.open("rb") as file:
        encoding, errors = _encoding(file.read(4))
        size, due = file.seek(0, 2), offset + _PROGRESS_EVERY
        pair = "\r\n".encode(encoding)
        file.seek(max(0, offset - len(pair) // 2))
        if offset and file.read(len(pair)) == pair:  # the last read stopped between the two
            offset += len(pair) // 2
        file.seek(offset)
        stream = io.TextIOWrapper(file, encoding, errors, newline="")
        while offset < size and (text := stream.readline(MAX_LINE + 1)):
            too_long = len(text) > MAX_LINE
            offset += len(text.encode(encoding, errors))
            while too_long and text[-1] not in "\r\n" and (more := stream.readline(HEAD)):
                text, offset = more, offset + len(more.encode(encoding, errors))
            whole = text[-1] in "\r\n"
            yield Line(None if too_long else _mended(text), number, offset, whole)
            if not whole:
                break
            number += 1
            if offset >= due:
                report_progress(path, min(offset, size), size)
                due = offset + _PROGRESS_EVERY
        report_progress(path, size, size)


def _encoding(head: bytes) -> tuple[str, str]:
    """A codec, and an error handler under which text encodes back to as many bytes."""
    for mark, name in _MARKS.items():
        if head.startswith(mark):
            return name, "replace"
    match [bool(byte) for byte in head[:4]]:
        case [True, False, True, False]:
            return "utf-16-le", "replace"
        case [False, True, False, True]:
            return "utf-16-be", "replace"
    return "utf-8", "surrogateescape"


def _mended(text: str) -> str:
    """Without a byte-order mark. What is not UTF-8 is taken to be from a Western Windows."""
    if text.isascii():
        return text
    text = text.removeprefix("\ufeff")
    try:
        text.encode()
    except UnicodeEncodeError:
        return text.encode("utf-8", "surrogateescape").decode("cp1252", "replace")
    return text
