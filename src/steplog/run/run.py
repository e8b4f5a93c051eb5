"""The Run: what `init` returns."""

import operator
import sys
import traceback
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from numbers import Integral, Real
from pathlib import Path
from types import TracebackType
from typing import Any, Literal, Self, SupportsIndex, TypeVar

from steplog.journal.attempts import END_STATES
from steplog.progress.state import ProgressState
from steplog.records.decode import last_line
from steplog.records.errors import at_step
from steplog.records.plain import clean_text
from steplog.records.redact import Redactor
from steplog.records.warnings import Warnings
from steplog.run import exits
from steplog.run.recorder import Recorder
from steplog.run.threads import Threads

T = TypeVar("T")

_TIMEOUT = 30.0
_LONGEST_TRACEBACK = 100_000


@dataclass(frozen=True)
class Writing:
    """The parts of a run that only a writing process has."""

    recorder: Recorder
    threads: Threads
    progress_state: ProgressState | None
    redactor: Redactor


class Run:
    """An open run. Get one from `steplog.init`, and close it, or use it in a `with` block.

    Its methods may be called from any thread and from signal handlers. They warn of a wrong
    argument rather than raise. On a rank that does not write, they do nothing.
    """

    def __init__(
        self,
        folder: Path | Callable[[], Path],
        rank: int,
        is_main: bool,
        warnings: Warnings,
        writing: Writing | None = None,
    ) -> None:
        self._folder = folder
        self._rank = rank
        self._is_main = is_main
        self._warnings = warnings
        self._writing = writing
        self._recorder = writing.recorder if writing else None
        self._why_ignored: str | None = None
        self._final_step: int | None = None
        self._began = True  # False when `init` is about to raise
        self._closers = [writing] if writing else []
        self._error_at_start = sys.exception()
        if writing:
            exits.watch(self)

    @property
    def dir(self) -> Path:
        """The run's folder, as an absolute path. Other ranks wait here for the main rank."""
        if not isinstance(self._folder, Path):
            self._folder = self._folder()
        return self._folder

    @property
    def name(self) -> str:
        """The name of the run's folder."""
        return self.dir.name

    @property
    def step(self) -> int | None:
        """The last training step logged or rewound to, in any attempt.

        Until there is one, it is the last step of any kind, and None before the first record.
        """
        return self._recorder.step if self._recorder else self._final_step

    @property
    def is_main(self) -> bool:
        """Whether this rank writes the run's own journal and feeds its sinks."""
        return self._is_main

    def log(
        self, metrics: Mapping[str, Any], step: SupportsIndex | None = None, *, kind: str = "train"
    ) -> None:
        """Write one record. When this returns it survives `kill -9`, unless `defer` holds it.

        With no `step`: the mapping's own "step", else the last training step plus one for
        `train`, and the last step logged for other kinds. Nested mappings flatten with `/`.
        """
        recorder = self._recorder
        if recorder is not None:
            recorder.log(metrics, step, kind)
        elif self._why_ignored:
            self._active()

    def log_config(self, config: object) -> None:
        """Merge more configuration into the run's, level by level."""
        if recorder := self._active():
            recorder.log_config(config)

    def rewind(self, step: SupportsIndex) -> None:
        """The checkpoint at `step` was restored: hide the points above it, and go on from there."""
        if recorder := self._active():
            recorder.rewind(step)

    def define(self, key: str, *, goal: Literal["min", "max"]) -> None:
        """Say whether a series is best at its lowest or at its highest."""
        if recorder := self._active():
            recorder.define(key, goal)

    def alert(self, message: str) -> None:
        """Record a note at the current step, show it on the console, and send it to the sinks."""
        if recorder := self._active():
            recorder.alert(message)

    def watch(self, model: Any, every: int = 100) -> None:
        """Record norms and histograms of a PyTorch model's parameters and gradients.

        They are taken on the first optimizer step and then on every nth, and are stored under
        `watch/` at the step of the next training record.
        """
        writing = self._writing
        if not self._active() or writing is None:
            return
        module = getattr(sys.modules.get("torch.nn"), "Module", None)
        if module is None or not isinstance(model, module):
            message = f"watch takes a torch.nn.Module, not {type(model).__name__}"
            self._warnings.warn("watch", f"{message}; nothing is watched")
        elif not isinstance(every, Integral) or int(every) < 1:
            self._warnings.warn("watch", "every is a whole number of 1 or more; nothing is watched")
        else:
            writing.threads.add_watcher(model, int(every))

    def track(
        self, iterable: Iterable[T], total: int | None = None, description: str | None = None
    ) -> Iterator[T]:
        """Yield the items, and show progress over them. Loops can be nested."""
        progress_state = self._writing.progress_state if self._writing else None
        if progress_state is None:
            return iter(iterable)
        label = None if description is None else str(description)
        return progress_state.track(iterable, _length(iterable, total), label)

    def flush(self, timeout: float | None = _TIMEOUT) -> bool:
        """Wait until all that was logged is on the disk and with every sink. False if it is not."""
        writing = self._writing
        done = writing.threads.flush(self._seconds(timeout)) if writing else True
        self._warnings.raise_owed()
        return done

    def close(self, timeout: float | None = _TIMEOUT, *, state: str | None = None) -> None:
        """End the attempt, waiting at most `timeout` seconds. Closing again does nothing.

        `state` is "finished", "failed", "interrupted" or "preempted". Without it, the exception
        that is being raised or handled decides, so `finally: run.close()` records a failure.
        """
        error = sys.exception()
        if state is not None and not (isinstance(state, str) and state in END_STATES):
            known = ", ".join(END_STATES)
            self._warnings.report("state", f"state is one of {known}; it is ignored")
            state = None
        self._close(None if error is self._error_at_start else error, state, self._seconds(timeout))
        self._warnings.raise_owed()

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        trace: TracebackType | None,
    ) -> None:
        self._close(error, None, _TIMEOUT)
        if error is None:
            self._warnings.raise_owed()

    def __reduce__(self) -> tuple[Any, ...]:
        return _copy, (self._folder, self._rank, self._is_main, self.step)

    def __repr__(self) -> str:
        place = repr(str(self._folder)) if isinstance(self._folder, Path) else "on another rank"
        return f"<steplog.Run {place}>"

    def _active(self) -> Recorder | None:
        if self._recorder is None and self._why_ignored:
            message = f"{self._why_ignored}, so what it is given is not stored"
            self._warnings.warn("ignored", message)
        return self._recorder

    def _seconds(self, timeout: object) -> float:
        if timeout is None:
            return float("inf")
        if isinstance(timeout, Real) and float(timeout) >= 0:
            return float(timeout)
        self._warnings.report("timeout", f"a timeout is 0 or more seconds; using {_TIMEOUT:.0f}")
        return _TIMEOUT

    def _stop_writing(self, why: str) -> None:
        self._final_step = self.step
        self._why_ignored = why
        self._recorder = self._writing = None

    def _close(self, error: BaseException | None, state: str | None, timeout: float) -> None:
        try:
            writing = self._closers.pop()  # atomic, so that exactly one caller gets it
        except IndexError:
            return
        self._stop_writing("the run is closed")
        exits.forget(self)
        state = state or exits.state_after(error)
        trace = None
        if error is not None and state != "finished":
            text = clean_text("".join(traceback.format_exception(error)))
            trace = writing.redactor.text(text)[-_LONGEST_TRACEBACK:]
        if state == "failed" and self._began:
            cause = f": {line}" if (line := last_line(trace)) else ""
            self._warnings.announce(f"{self.name} failed{at_step(self._final_step)}{cause}")
        writing.threads.close(state, trace, timeout)

    def _close_at_exit(self, error: BaseException | None) -> None:
        self._close(error, None, _TIMEOUT)

    def _disown(self) -> None:
        """In a forked child, the files and the threads are still the parent's."""
        self._closers = []
        self._stop_writing("this run belongs to the parent process")


def _copy(folder: Path | Callable[[], Path], rank: int, is_main: bool, step: int | None) -> Run:
    """What a pickled run becomes: it knows its folder, and writes nothing."""
    run = Run(folder, rank, is_main, Warnings())
    run._final_step = step
    run._why_ignored = "this is a copy of a run that is open elsewhere" if is_main else None
    return run


def _length(iterable: Any, total: Any) -> int | None:
    try:
        return len(iterable) if total is None else max(0, operator.index(total))
    except (TypeError, OverflowError, NotImplementedError):
        return None
