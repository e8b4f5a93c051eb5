"""Standard error, for output that must never block or fail."""

import contextlib
import os
import sys

from steplog.records.problems import would_block


def is_terminal() -> bool:
    """Whether standard error can move its cursor."""
    try:
        attached = sys.stderr.isatty()
    except (AttributeError, ValueError, OSError):
        return False
    if os.name == "nt":  # only Windows Terminal is known to take escape codes as it is
        return attached and "WT_SESSION" in os.environ
    return attached and os.environ.get("TERM") not in ("dumb", "unknown")


def size() -> tuple[int, int]:
    """Columns and rows, or 0 and 0 if they are unknown."""
    try:
        columns, rows = os.get_terminal_size(sys.stderr.fileno())
    except (AttributeError, ValueError, OSError):
        return 0, 0
    return columns, rows


def can_show(text: str) -> bool:
    """Whether the console's encoding has all of these characters."""
    try:
        text.encode(_encoding())
    except (UnicodeError, LookupError):
        return False
    return True


def write(text: str) -> bool:
    """Write in one piece and flush. False if the console is blocked, closed or gone."""
    stream = sys.stderr
    if stream is None or would_block(stream):
        return False
    with contextlib.suppress(OSError, ValueError):
        data = text.encode(_encoding(), "backslashreplace")
        if stream is sys.__stderr__ and os.name != "nt":
            # Past Python's buffer, whose lock a fork or the interpreter's exit must not find held.
            while data:
                data = data[os.write(sys.stderr.fileno(), data) :]
        else:
            stream.write(data.decode(_encoding()))
            stream.flush()
        return True
    return False


def _encoding() -> str:
    return getattr(sys.stderr, "encoding", None) or "utf-8"
