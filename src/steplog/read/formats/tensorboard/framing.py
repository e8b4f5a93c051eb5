"""The records of an event file, and the way back to them after damage."""

import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import BinaryIO

from steplog.codecs.tfevents import masked_crc
from steplog.read.lines import MAX_LINE, TOO_LONG, report_progress

_HEADER, _FOOTER = 12, 4
_CHUNK = 2**20
_MOST_HEADERS = 4096
_LENGTH = re.compile(rb"(?=(?!\0{4})...[\0-\4]\0{4})", re.DOTALL)  # above 0, and not absurd


class Records:
    """Gives the offset and payload of each sound record. `end` is where a later read goes on.

    `damage` is told an offset and a fault. A last record that is cut short is no fault.
    """

    def __init__(self, path: Path, offset: int, damage: Callable[[int, str], None]) -> None:
        self.end = offset
        self._path, self._damage = path, damage

    def __iter__(self) -> Iterator[tuple[int, bytes]]:
        lengths: dict[bytes, int] = {}  # few headers differ, so their checksums are remembered
        with self._path.open("rb") as file:
            size, due = file.seek(0, 2), self.end + 4 * _CHUNK
            offset, read = file.seek(self.end), file.read
            while offset + _HEADER <= size:
                header = read(_HEADER)
                if (length := lengths.get(header)) is None:
                    length = _length_in(header)
                    if length is not None and len(lengths) < _MOST_HEADERS:
                        lengths[header] = length
                end = offset + _HEADER + (length or 0) + _FOOTER
                if length is not None and length <= MAX_LINE and end <= size:
                    payload = read(length)
                    if masked_crc(payload) == int.from_bytes(read(_FOOTER), "little"):
                        yield offset, payload
                        self.end = offset = end
                        if offset >= due:
                            report_progress(self._path, offset, size)
                            due = offset + 4 * _CHUNK
                        continue
                if (following := self._skip(file, offset, length, size)) is None:
                    break
                self.end = offset = file.seek(following)
            report_progress(self._path, size, size)

    def _skip(self, file: BinaryIO, offset: int, length: int | None, size: int) -> int | None:
        """Report the record at `offset`, and find the next one."""
        if length is None:
            self._damage(offset, "the checksum of its length is wrong")
            return _next_header(file, offset + 1)
        end = offset + _HEADER + length + _FOOTER
        if length > MAX_LINE:
            self._damage(offset, TOO_LONG)
            return end if end <= size else _next_header(file, offset + _HEADER)
        # The length cannot be trusted to lead there: a job may have appended to a torn record.
        following = _next_header(file, offset + _HEADER)
        if end <= size:
            self._damage(offset, "its checksum is wrong")
        elif following is not None and following < min(end, size):
            self._damage(offset, "it is cut short")
        else:
            return None
        return following


def record_at(path: Path, offset: int) -> bytes | None:
    """The payload of the record at this offset, if a sound one is there."""
    with path.open("rb") as file:
        file.seek(offset)
        length = _length_in(file.read(_HEADER))
        if length is None or length > MAX_LINE:
            return None
        payload = file.read(length)
        sound = masked_crc(payload) == int.from_bytes(file.read(_FOOTER), "little")
    return payload if sound else None


def _length_in(header: bytes) -> int | None:
    sound = masked_crc(header[:8]) == int.from_bytes(header[8:], "little")
    return int.from_bytes(header[:8], "little") if sound and len(header) == _HEADER else None


def _next_header(file: BinaryIO, offset: int) -> int | None:
    window = 256  # the next record is usually near, and a file may have many damaged ones
    while True:
        file.seek(offset)
        data = file.read(window + _HEADER)
        for match in _LENGTH.finditer(data):
            if _length_in(data[match.start() : match.start() + _HEADER]) is not None:
                return offset + match.start()
        if len(data) < window + _HEADER:
            return None
        offset, window = offset + window, min(window * 4, _CHUNK)
