"""Tells an exception that a signal handler raised from a fault of the code that it interrupted.

Python raises it wherever the main thread happens to be, so an `except` on the caller's thread
would swallow a timeout or a preemption that was meant for the training loop.
"""

import functools
import signal
import traceback
from itertools import pairwise
from types import FrameType
from typing import Any


def raise_if_from_handler(error: BaseException) -> None:
    """Call this first in any broad `except` that can run on the caller's thread."""
    frames = [frame for frame, _ in traceback.walk_tb(error.__traceback__)]
    calls = [(caller, frame) for caller, frame in pairwise(frames) if not _is_ours(frame)]
    if calls:
        installed = [_code_of(signal.getsignal(number)) for number in _signals()]
        if any(frame.f_code in installed or _was_given(frame, caller) for caller, frame in calls):
            raise error


_signals = functools.cache(signal.valid_signals)


def _is_ours(frame: FrameType) -> bool:
    return str(frame.f_globals.get("__name__")).startswith("steplog.")


def _code_of(handler: Any) -> object:
    while isinstance(handler, functools.partial):
        handler = handler.func
    if not callable(handler):
        return None
    return getattr(handler, "__code__", None) or getattr(type(handler).__call__, "__code__", None)


def _was_given(frame: FrameType, caller: FrameType) -> bool:
    """A handler that has uninstalled itself is still known by its argument: the frame below."""
    return any(
        value is caller or (type(value) is tuple and len(value) > 1 and value[-1] is caller)
        for value in list(frame.f_locals.values())
    )
