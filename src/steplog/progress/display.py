"""What a display is, which one a `progress` argument means, those for log files, and the close."""

import contextlib
import os
import shlex
import subprocess
import sys
import time
from collections.abc import Callable
from importlib.util import find_spec
from pathlib import Path
from typing import Protocol

from steplog.progress import console, text
from steplog.progress.bar import NotebookBar, TerminalBar, in_notebook
from steplog.progress.model import Snapshot
from steplog.records.errors import at_step, printable
from steplog.records.warnings import Warnings
from steplog.records.worker import Worker

STYLES = ("auto", "bar", "lines", "blocks")

_FIRST_GAP = 2.0
_LONGEST_GAP = 60.0
_VIEW_EXTRA = ("typer", "polars", "plotext", "starlette", "uvicorn")


class Display(Protocol):
    """Called on its own thread, every `interval` seconds and once at the end."""

    interval: float

    def show(self, snapshot: Snapshot) -> None: ...

    def finish(self, snapshot: Snapshot, summary: str) -> None: ...


def choose(style: str) -> Display:
    """The display for one of `STYLES`. Where no bar can be drawn, a bar becomes lines."""
    if style == "blocks":
        return Printed(as_block)
    if style != "lines" and in_notebook():
        return NotebookBar()
    if style != "lines" and console.is_terminal() and console.size()[1] > 1:
        return TerminalBar()
    return Printed(as_line)


class DisplayThread:
    """Draws on its own thread, so that time moves during a long step and training never waits."""

    def __init__(self, style: str, snapshot: Callable[[], Snapshot], warnings: Warnings) -> None:
        self._display, self._snapshot = choose(style), snapshot
        self._worker = Worker("the progress display", self._tick, warnings)
        self._worker.start()

    def _tick(self) -> float:
        if (snapshot := self._snapshot()).counts:
            self._display.show(snapshot)
        return self._display.interval

    def finish(self, deadline: float, summary: Callable[[], str] = str) -> None:
        """Draw the last state and the summary, and end the thread."""

        def job() -> bool:
            self._display.finish(self._snapshot(), summary())
            return True

        self._worker.submit(job, last=True).wait(deadline)


def as_line(snapshot: Snapshot) -> str:
    """One line with the run's progress, its inner loops and its newest metrics."""
    main, *loops = snapshot.counts
    parts = [f"{printable(main.label)} {text.position(main)}", ", ".join(text.timing(main))]
    parts += [f"{printable(loop.label)} {text.position(loop)}".strip() for loop in loops]
    parts.append(" ".join(f"{name}={value}" for name, value in text.readings(snapshot, 12)))
    return f"[{time.strftime('%m-%d %H:%M:%S')}] {' | '.join(filter(None, parts))}\n"


def as_block(snapshot: Snapshot) -> str:
    """A heading, then a line for each loop and each metric."""
    main, *loops = snapshot.counts
    rows = [
        (printable(label), f"{text.position(count)}, {', '.join(text.timing(count))}")
        for label, count in [("progress", main), *((loop.label or "loop", loop) for loop in loops)]
    ]
    rows += text.readings(snapshot, 50)
    width = max(len(name) for name, _ in rows)
    body = "".join(f"  {name:<{width}}  {value}\n" for name, value in rows)
    return f"[{time.strftime('%m-%d %H:%M:%S')}] {printable(main.label)}\n{body}\n"


class Pace:
    """When a log file is due a line: after 2 seconds, then at doubling gaps up to a minute."""

    def __init__(self, clock: Callable[[], float]) -> None:
        self._clock = clock
        self._gap = _FIRST_GAP
        self._next = clock() + _FIRST_GAP

    @property
    def due(self) -> bool:
        return self._clock() >= self._next

    def printed(self) -> None:
        """Start the next gap."""
        self._gap = min(2 * self._gap, _LONGEST_GAP)
        self._next = self._clock() + self._gap


class Printed:
    """Prints at a log file's pace, and only on a change."""

    interval = 0.5

    def __init__(
        self, render: Callable[[Snapshot], str], clock: Callable[[], float] = time.monotonic
    ) -> None:
        self._render = render
        self._pace = Pace(clock)
        self._shown: object = None

    def show(self, snapshot: Snapshot) -> None:
        if self._pace.due and self._print(snapshot):
            self._pace.printed()

    def finish(self, snapshot: Snapshot, summary: str) -> None:
        self._print(snapshot)
        console.write(summary)

    def _print(self, snapshot: Snapshot) -> bool:
        state = [(count.label, count.done) for count in snapshot.counts], repr(snapshot.metrics)
        started = snapshot.metrics or any(count.done for count in snapshot.counts)
        if state == self._shown or not started or not console.write(self._render(snapshot)):
            return False
        self._shown = state
        return True


def closing_summary(
    folder: Path, state: str, step: int | None, elapsed: float, tensorboard: Path | None
) -> str:
    """How a run ended, where it is, and how to look at it."""
    lines = [
        f"steplog: {folder.name} {state}{at_step(step)} after {text.duration(elapsed)}",
        f"  read  steplog show {_argument(folder)}",
        f"  view  steplog ui {_argument(folder.parent)}",
    ]
    if not all(sys.modules.get(name) or find_spec(name) for name in _VIEW_EXTRA):
        lines.append("        (both need the view extra, and will say how to install it)")
    if tensorboard:
        lines.append(f"    or  tensorboard --logdir {_argument(tensorboard)}")
    return "".join(f"{printable(line, 4096)}\n" for line in lines)


def _argument(path: Path) -> str:
    """A path as it is typed into this platform's shell."""
    with contextlib.suppress(ValueError, OSError):
        path = path.relative_to(os.getcwd())
    return subprocess.list2cmdline([path]) if os.name == "nt" else shlex.quote(str(path))
