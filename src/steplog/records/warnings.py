"""A run's warnings: each is given once, and none waits for a blocked console."""

import contextlib
import logging
import select
import sys
from collections import Counter, deque
from collections.abc import Callable, Iterator
from typing import IO

from steplog.records.errors import SteplogError, describe, printable
from steplog.records.interrupts import raise_if_from_handler

_LOGGER = logging.getLogger("steplog")
_MOST_WARNINGS = 200
_LONGEST_WARNING = 1000


def would_block(stream: IO[str] | None) -> bool:
    """Whether a short write would wait, as on a full pipe. False where that cannot be told."""
    if sys.platform == "win32" or stream is None or not hasattr(select, "poll"):
        return False
    try:
        poller = select.poll()
        poller.register(stream.fileno(), select.POLLOUT)
        return not poller.poll(0)
    except (OSError, ValueError, AttributeError, TypeError) as error:
        raise_if_from_handler(error)
        return False


class Warnings:
    """The warnings of one run. Each topic is mentioned once, through the `steplog` logger.

    A topic of which there can be any number is a tuple that starts with its kind, such as
    `("value", key)`. Each kind has its own cap, so that noise of one kind silences no other.
    """

    def __init__(self, *, strict: bool = False, scrub: Callable[[str], str] = str) -> None:
        self._strict = strict
        self._scrub = scrub
        self._topics: set[object] = set()
        self._counts = Counter[object]()
        self._held: deque[str] = deque()  # bounded by the caps
        self._announced: deque[str] = deque(maxlen=_MOST_WARNINGS)
        self._owed: str | None = None

    def __reduce__(self) -> tuple[type["Warnings"], tuple[()]]:
        """A copy in another process starts afresh, and carries no secrets there."""
        return Warnings, ()

    def warn(self, topic: object, message: str) -> None:
        """Warn of a problem in the caller's own call; raise it there if strict."""
        if self._strict:
            raise SteplogError(self._scrub(message))
        self.report(topic, message)

    def report(self, topic: object, message: str) -> None:
        """Warn without ever raising. If strict, `raise_owed` raises the first one later."""
        if self._strict and self._owed is None and topic not in self._topics:
            self._owed = self._scrub(message)
        self.inform(topic, message)

    def inform(self, topic: object, message: str) -> None:
        """Say something that is worth knowing but is no fault, even in a strict run."""
        kind = topic[0] if isinstance(topic, tuple) else None
        if topic in self._topics or self._counts[kind] > _MOST_WARNINGS:
            return
        self._topics.add(topic)
        self._counts[kind] += 1
        if self._counts[kind] > _MOST_WARNINGS:
            message = f"more than {_MOST_WARNINGS} warnings like this; no more are shown: {message}"
        self._emit(self._held, message)

    @contextlib.contextmanager
    def optional(self, part: str) -> Iterator[None]:
        """A failure in this block costs only `part`, and one warning."""
        try:
            yield
        except Exception as error:  # noqa: BLE001 - the boundary with monitors and the environment
            raise_if_from_handler(error)
            self.report(part, f"{part} failed ({describe(error)}); going on without it")

    def announce(self, message: str) -> None:
        """Say something each time it happens."""
        self._emit(self._announced, message)

    def _emit(self, queue: deque[str], message: str) -> None:
        queue.append(printable(self._scrub(message), _LONGEST_WARNING))
        self.release()

    def release(self) -> None:
        """Emit the warnings that were held back while the console was blocked."""
        while (queue := self._held or self._announced) and not would_block(sys.stderr):
            try:
                _LOGGER.warning("steplog: %s", queue.popleft())
            except Exception as error:  # noqa: BLE001 - a user's handler, or a closed console
                raise_if_from_handler(error)
                return

    def raise_owed(self) -> None:
        """Raise, once, what a strict run's background threads reported."""
        owed, self._owed = self._owed, None
        if owed is not None:
            raise SteplogError(owed)
