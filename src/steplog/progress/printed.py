"""The displays for log files: whole lines, or blocks of them, that get rarer as a run goes on."""

import time
from collections.abc import Callable

from steplog.progress import console, text
from steplog.progress.model import Snapshot
from steplog.records.errors import printable

_FIRST_GAP = 2.0
_LONGEST_GAP = 60.0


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
