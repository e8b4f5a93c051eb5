"""What a process needs to write an attempt, and how that ends: by a close, an exit or a fork."""

import sys
import traceback

from steplog.progress.state import ProgressState
from steplog.records.decode import last_line
from steplog.records.errors import at_step
from steplog.records.plain import clean_text
from steplog.records.redact import Redactor
from steplog.records.warnings import Warnings
from steplog.run import exits
from steplog.run.recorder import Recorder
from steplog.run.threads import Threads

TIMEOUT = 30.0
_LONGEST_TRACEBACK = 100_000


class Writing:
    """Its parts are None before `begin`, after the end, and on a rank that does not write."""

    def __init__(self, warnings: Warnings, redactor: Redactor) -> None:
        self.warnings, self.redactor = warnings, redactor
        self.recorder: Recorder | None = None
        self.threads: Threads | None = None
        self.progress_state: ProgressState | None = None
        self.final_step: int | None = None
        self.why_ignored: str | None = None
        self._unclosed: list[tuple[str, Threads]] = []
        self._error_at_start = sys.exception()

    @classmethod
    def of_copy(cls, step: int | None = None, *, warns: bool = True) -> "Writing":
        """For a pickled copy, which writes nothing."""
        copy = cls(Warnings(), Redactor())
        copy.final_step = step
        if warns:
            copy.stop("this is a copy of a run that is open elsewhere")
        return copy

    def begin(
        self, name: str, recorder: Recorder, threads: Threads, progress: ProgressState | None = None
    ) -> None:
        """From now on the run of this name is written, until it is closed or the process ends."""
        self.recorder, self.threads, self.progress_state = recorder, threads, progress
        self._unclosed.append((name, threads))
        exits.watch(self)

    def active(self) -> Recorder | None:
        """The recorder. If there was one and is none now, the user is told why."""
        if self.recorder is None and self.why_ignored:
            message = f"{self.why_ignored}, so what it is given is not stored"
            self.warnings.warn("ignored", message)
        return self.recorder

    def stop(self, why: str) -> None:
        """Take no more records."""
        if self.recorder:
            self.final_step = self.recorder.step
        self.why_ignored = why
        self.recorder = self.threads = self.progress_state = None

    def current_error(self) -> BaseException | None:
        """The exception that is being raised or handled, unless it is older than the attempt."""
        error = sys.exception()
        return None if error is self._error_at_start else error

    def close(
        self,
        error: BaseException | None,
        state: str | None = None,
        timeout: float = TIMEOUT,
        *,
        announce: bool = True,
    ) -> None:
        """End the attempt in `state`, or else in the one that `error` gives."""
        try:
            name, threads = self._unclosed.pop()  # atomic, so that exactly one caller gets it
        except IndexError:
            return
        self.stop("the run is closed")
        exits.forget(self)
        state = state or exits.state_after(error)
        trace = None
        if error is not None and state != "finished":
            text = clean_text("".join(traceback.format_exception(error)))
            trace = self.redactor.text(text)[-_LONGEST_TRACEBACK:]
        if state == "failed" and announce:
            cause = f": {line}" if (line := last_line(trace)) else ""
            self.warnings.announce(f"{name} failed{at_step(self.final_step)}{cause}")
        threads.close(state, trace, timeout)

    def disown(self) -> None:
        """In a forked child, the files and the threads are still the parent's."""
        self._unclosed = []
        self.stop("this run belongs to the parent process")
