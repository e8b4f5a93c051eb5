"""How steplog says that something is wrong: errors, and warnings that are given once."""

import importlib
import logging
import select
import sys
from collections import deque
from collections.abc import Callable
from types import ModuleType
from typing import IO

from steplog.records.interrupts import raise_if_from_handler

_LOGGER = logging.getLogger("steplog")
_MOST_WARNINGS = 200
_LONGEST_WARNING = 1000
_NEEDED_BY = {
    "view": "reading runs",
    "media": "an image or a histogram",
    "wandb": "logging to W&B",
    "mlflow": "logging to MLflow",
    "hydra": "a Hydra config",
    "lightning": "the Lightning integration",
    "transformers": "the Transformers or Accelerate integration",
}


class SteplogError(Exception):
    """A run cannot be opened or read, or `strict=True` met something it would warn of."""


class MissingExtraError(SteplogError, ImportError):
    """An optional library is not installed. The message gives the install command."""


def require(module: str, extra: str, needed_by: str | None = None) -> ModuleType:
    """Import an optional library, or say in one line what needs it and how to install it."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        if error.name != module.partition(".")[0]:
            raise
        from steplog.records.install import install_command  # slow to import, and rarely needed

        needed_by = needed_by or _NEEDED_BY.get(extra, "this")
        raise MissingExtraError(
            f"{needed_by} needs the {extra} extra ({error.name} is not installed). "
            f"Run: {install_command(extra)}"
        ) from None


def describe(error: BaseException) -> str:
    """An exception on one line, also if its own `__str__` is broken."""
    try:
        text = " ".join(str(error).split())
    except Exception as failure:  # noqa: BLE001 - user code
        raise_if_from_handler(failure)
        text = ""
    if isinstance(error, SteplogError):
        return text
    return f"{type(error).__name__}: {text}" if text else type(error).__name__


def printable(text: str, longest: int = 60) -> str:
    """A user's text with no control character left to act on the terminal."""
    if len(text) > longest:
        text = f"{text[: longest - 3]}..."
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def at_step(step: int | None) -> str:
    """The words ` at step 1,200` for a message, or none if no step is known."""
    return "" if step is None else f" at step {step:,}"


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


class Problems:
    """The warnings of one run. Each topic is mentioned once, through the `steplog` logger."""

    def __init__(self, *, strict: bool = False, scrub: Callable[[str], str] = str) -> None:
        self._strict = strict
        self._scrub = scrub
        self._topics: set[object] = set()
        self._held: deque[str] = deque(maxlen=_MOST_WARNINGS + 1)
        self._owed: str | None = None

    def __reduce__(self) -> tuple[type["Problems"], tuple[()]]:
        """A copy in another process starts afresh, and carries no secrets there."""
        return Problems, ()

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
        if topic in self._topics or len(self._topics) > _MOST_WARNINGS:
            return
        self._topics.add(topic)
        if len(self._topics) > _MOST_WARNINGS:
            message = f"more than {_MOST_WARNINGS} warnings; the rest are not shown"
        self.announce(message)

    def announce(self, message: str) -> None:
        """Say something each time it happens."""
        self._held.append(printable(self._scrub(message), _LONGEST_WARNING))
        self.release()

    def release(self) -> None:
        """Emit the warnings that were held back while the console was blocked."""
        while self._held and not would_block(sys.stderr):
            try:
                _LOGGER.warning("steplog: %s", self._held.popleft())
            except Exception as error:  # noqa: BLE001 - a user's handler, or a closed console
                raise_if_from_handler(error)
                return

    def raise_owed(self) -> None:
        """Raise, once, what a strict run's background threads reported."""
        owed, self._owed = self._owed, None
        if owed is not None:
            raise SteplogError(owed)
