"""A logging formatter that colours by level, on terminals only."""

import logging
import os
import sys
from collections.abc import Mapping
from types import FrameType
from typing import Any, Literal

_BASIC = ("black", "red", "green", "yellow", "blue", "magenta", "cyan", "light_grey")
_BRIGHT = ("dark_grey", *(f"light_{name}" for name in _BASIC[1:-1]), "white")
_CODES = {
    "grey": 30,
    **{n: 30 + i for i, n in enumerate(_BASIC)},
    **{n: 90 + i for i, n in enumerate(_BRIGHT)},
}


class ColorFormatter(logging.Formatter):
    """`log_colors` maps level names to termcolor's colour names."""

    other_levels: str | None = None

    def __init__(
        self,
        fmt: str | None = None,
        datefmt: str | None = None,
        style: Literal["%", "{", "$"] = "%",
        validate: bool = True,
        log_colors: Mapping[str, str] | None = None,
        *,
        defaults: Mapping[str, Any] | None = None,
    ) -> None:
        super().__init__(fmt, datefmt, style, validate, defaults=defaults)
        self.log_colors = dict(log_colors or {})
        for color in self.log_colors.values():
            if color not in _CODES:
                raise ValueError(
                    f"unknown colour {color!r}; the known ones are {', '.join(_CODES)}"
                )

    def format(self, record: logging.LogRecord) -> str:
        text = super().format(record)
        color = self.log_colors.get(record.levelname, self.other_levels)
        if color is None or os.environ.get("NO_COLOR") or not _bound_for_terminal():
            return text
        return f"\x1b[{_CODES[color]}m{text}\x1b[0m"


def _bound_for_terminal() -> bool:
    # One formatter often serves a console and a file, and logging does not tell it which is
    # asking. The handler is found on the stack instead.
    frame: FrameType | None = sys._getframe(1)
    while frame and not isinstance(frame.f_locals.get("self"), logging.Handler):
        frame = frame.f_back if frame.f_code.co_name == "format" else None
    stream = getattr(frame.f_locals["self"], "stream", None) if frame else sys.stderr
    try:
        return stream is not None and stream.isatty() and os.environ.get("TERM") != "dumb"
    except (AttributeError, ValueError):
        return False
