"""Feeds one sink on its own thread, through the sink's slowness and failures.

The journal is the queue: `log` does nothing for a sink, and a sink that falls behind holds one
batch in memory.
"""

import math
import time
from collections.abc import Callable, Mapping
from typing import Any

from steplog.delivery.feeder import Feeder, PostponedError
from steplog.journal.feed import Cursor
from steplog.journal.writer import Journal
from steplog.records.errors import describe
from steplog.records.warnings import Warnings
from steplog.records.worker import Promise, Worker
from steplog.sinks.base import Sink

POLL_EVERY = 0.5  # each wake finds the caches cold, and costs more than its records do
FLUSH_EVERY = 2.0
_CPU_SHARE = 0.2
_FLUSH_SHARE = 0.05
_FIRST_RETRY = 0.25
_LONGEST_RETRY = 30.0
_HURRIED_RETRIES = (0.05, 0.2, 0.5, 1.0)


class _Retry:
    """When an action that failed may be tried again."""

    def __init__(self) -> None:
        self.at = 0.0
        self._wait = _FIRST_RETRY

    def failed(self) -> None:
        self.at = time.monotonic() + self._wait
        self._wait = min(2 * self._wait, _LONGEST_RETRY)

    def succeeded(self, next_in: float = 0.0) -> None:
        self.at, self._wait = time.monotonic() + next_in, _FIRST_RETRY


class Delivery:
    """Starts at once. `run` is what `run_fields` gives.

    `on_exit_hook` is called whenever the sink's library may have added an exit hook.
    """

    def __init__(
        self,
        name: str,
        sink: Sink,
        journal: Journal,
        run: Mapping[str, Any],
        warnings: Warnings,
        on_exit_hook: Callable[[], None],
    ) -> None:
        self.name = f"the sink {name}"
        self.opened = Promise()
        """Resolved by the first try to open; `error` holds why it failed."""
        self.error: BaseException | None = None
        self.required = bool(getattr(sink, "required", False))
        self._journal, self._warnings, self._on_exit_hook = journal, warnings, on_exit_hook
        self._worker = Worker(self.name, self._tick, warnings)
        self._feeder = Feeder(
            name,
            sink,
            journal,
            run,
            pause=self._pause,
            must_yield=self._must_yield,
            lost=journal.gaps.lost,
        )
        self._writing, self._flushing = _Retry(), _Retry()
        self._tried_open = self._given_up = self._routine_flush = False
        self._worker.start()

    def flush(self, deadline: float) -> Promise:
        """Deliver and flush all that has been logged so far."""
        until = self._end()
        return self._worker.submit(lambda: self._settle(until, deadline))

    def close(self, deadline: float) -> Promise:
        """The same, and then close the sink and end the thread."""
        until = self._end()

        def job() -> bool:
            settled = self._settle(until, deadline)
            return self._try(self._feeder.close, _Retry(), "close") and settled

        return self._worker.submit(job, last=True)

    @property
    def shortfall(self) -> str | None:
        """What a sink that did not close properly is missing; None if that was said already."""
        step = self._feeder.last_step
        if self._given_up:
            return None
        if self._feeder.is_behind(self._end()):
            return "got none of this attempt" if step is None else f"got nothing after step {step}"
        return "did not flush and close, so its destination may lack records"

    def _end(self) -> Cursor:
        return Cursor(0, self._journal.metrics.size, self._journal.events.size)

    def _pause(self) -> None:
        self._worker.breathe(_CPU_SHARE)

    def _must_yield(self) -> bool:
        """A long rewrite in a routine flush must not use up the time that a close has."""
        return self._routine_flush and self._worker.wanted

    def _tick(self) -> float:
        if time.monotonic() >= self._writing.at and self._open():
            while not self._worker.wanted and self._write(None):
                self._flush_if_due()
        self._flush_if_due()
        return POLL_EVERY

    def _settle(self, until: Cursor, deadline: float) -> bool:
        for wait in (*_HURRIED_RETRIES, None):
            self.error = None
            if self._open():
                while time.monotonic() < deadline and self._write(until):
                    pass
                if self._flush() and self.error is None:
                    return not self._feeder.is_behind(until)
            if wait is None or self._given_up or time.monotonic() + wait > deadline:
                break
            time.sleep(wait)
        return False

    def _open(self) -> bool:
        if not (self._feeder.is_open or self._given_up):
            self._try(
                lambda: self._feeder.open(self._warn, self._on_exit_hook), self._writing, "open"
            )
            self._on_exit_hook()
            if not self._tried_open:
                self._tried_open = True
                self.opened.resolve(self._feeder.is_open)
        return self._feeder.is_open

    def _write(self, until: Cursor | None) -> bool:
        return self._try(lambda: self._feeder.write_next(until), self._writing, "write")

    def _flush_if_due(self) -> None:
        if (
            self._feeder.is_open
            and self._feeder.unflushed
            and time.monotonic() >= self._flushing.at
        ):
            self._routine_flush = True
            self._flush()
            self._routine_flush = False

    def _flush(self) -> bool:
        start = time.thread_time()
        flushed = self._try(self._feeder.flush, self._flushing, "flush")
        if flushed:  # a flush that is costly, as when files are written anew, becomes rarer
            self._flushing.succeeded(max(FLUSH_EVERY, (time.thread_time() - start) / _FLUSH_SHARE))
        return flushed

    def _try(self, action: Callable[[], bool | None], retry: _Retry, verb: str) -> bool:
        """Whether the action succeeded and did not return False."""
        try:
            result = action()
        except PostponedError:
            return False
        except BaseException as error:  # noqa: BLE001 - the boundary with the sink's code
            self.error = error
            retry.failed()
            self._failed(verb, error)
            return False
        retry.succeeded()
        return result is not False

    def _failed(self, verb: str, error: BaseException) -> None:
        opening = verb == "open"
        # `init` raises for a required sink, and waiting installs no missing library.
        self._given_up = opening and (self.required or isinstance(error, ImportError))
        if self._given_up:
            self._writing.at = math.inf
        if not (opening and self.required):
            outlook = "going on without it" if self._given_up else "will keep trying"
            outlook = "" if verb == "close" else f"; {outlook}"
            message = f"{self.name} failed to {verb} ({describe(error)}){outlook}"
            self._warnings.report(self.name, message)

    def _warn(self, message: str) -> None:
        self._warnings.report((self.name, message), f"{self.name}: {message}")
