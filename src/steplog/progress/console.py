"""The standard streams, for output that must never block or fail."""

import contextlib
import os
import sys
from typing import Literal

from steplog.records.warnings import would_block

Stream = Literal["stdout", "stderr"]
"""A name and not a file, because programs replace the streams at any time."""

_PIECE = 4096  # what a pipe that is not full takes without waiting


def is_terminal(stream: Stream = "stderr") -> bool:
    """Whether the stream can move its cursor."""
    try:
        attached: bool = getattr(sys, stream).isatty()
    except (AttributeError, ValueError, OSError):
        return False
    if os.name == "nt":  # only Windows Terminal is known to take escape codes as it is
        return attached and "WT_SESSION" in os.environ
    return attached and os.environ.get("TERM") not in ("dumb", "unknown")


def in_notebook() -> bool:
    """Whether this process is a Jupyter kernel."""
    get_ipython = getattr(sys.modules.get("IPython"), "get_ipython", None)
    return get_ipython is not None and hasattr(get_ipython(), "kernel")


def size(stream: Stream = "stderr") -> tuple[int, int]:
    """Columns and rows, or 0 and 0 if they are unknown."""
    try:
        columns, rows = os.get_terminal_size(getattr(sys, stream).fileno())
    except (AttributeError, ValueError, OSError):
        return 0, 0
    return columns, rows


def can_show(text: str, stream: Stream = "stderr") -> bool:
    """Whether the stream's encoding has all of these characters."""
    try:
        text.encode(_encoding(stream))
    except (UnicodeError, LookupError):
        return False
    return True


def write(text: str, stream: Stream = "stderr") -> bool:
    """Write and flush. False if the console is blocked, closed or gone."""
    file = getattr(sys, stream)
    if file is None or would_block(file):
        return False
    with contextlib.suppress(OSError, ValueError):
        data = text.encode(_encoding(stream), "backslashreplace")
        if os.name == "nt" or file is not getattr(sys, f"__{stream}__"):
            file.write(data.decode(_encoding(stream)))
            file.flush()
        elif stream == "stderr":
            # Past Python's buffer, whose lock a fork or the interpreter's exit must not find held.
            while data:
                data = data[os.write(file.fileno(), data) :]
        else:
            # The training thread writes here: after its own prints, and without ever waiting.
            # Text left in Python's buffer by a broken pipe would change the exit code.
            file.flush()
            while data and not would_block(file):
                data = data[os.write(file.fileno(), data[:_PIECE]) :]
            return not data
        return True
    return False


def _encoding(stream: Stream) -> str:
    return getattr(getattr(sys, stream), "encoding", None) or "utf-8"
