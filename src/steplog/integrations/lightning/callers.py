"""Lightning calls a logger in the same way for different ends. Only the stack tells them apart."""

import sys
from types import FrameType


def called_from(function: str) -> bool:
    """Whether a function of this name is running in this thread."""
    frame: FrameType | None = sys._getframe(1)
    while frame and frame.f_code.co_name != function:
        frame = frame.f_back
    return frame is not None
