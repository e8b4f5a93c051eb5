"""Stdout, so that a pipe whose reader has gone raises BrokenPipeError on every platform."""

import errno
import io
import os
import stat
import sys
from typing import Any

_WINDOWS = sys.platform == "win32"


class _Stdout(io.RawIOBase):
    """Windows reports a closed pipe as EINVAL. Only at the write is that known to be the cause."""

    def __init__(self) -> None:
        self._descriptor = sys.stdout.fileno()

    def fileno(self) -> int:
        return self._descriptor

    def writable(self) -> bool:
        return True

    def write(self, data: Any) -> int:
        try:
            return os.write(self._descriptor, data)
        except OSError as error:
            if error.errno == errno.EINVAL and _is_windows_pipe():
                raise BrokenPipeError(errno.EPIPE, os.strerror(errno.EPIPE)) from error
            raise


def binary_stdout() -> io.BufferedWriter:
    """Stdout for bytes. Closing it leaves the descriptor open."""
    return io.BufferedWriter(_Stdout())


def guard_stdout() -> None:
    """Replace `sys.stdout` if it is a pipe on Windows."""
    if _is_windows_pipe():
        sys.stdout = io.TextIOWrapper(binary_stdout(), sys.stdout.encoding)


def _is_windows_pipe() -> bool:
    try:
        return _WINDOWS and stat.S_ISFIFO(os.fstat(sys.stdout.fileno()).st_mode)
    except OSError:  # a stream with no descriptor
        return False
