"""The live bar, for a terminal and for a notebook."""

import io
import os
import sys
import threading
from typing import TYPE_CHECKING, Any

from steplog.progress import console, text
from steplog.progress.model import Count, Snapshot
from steplog.records.errors import printable

if TYPE_CHECKING:
    from rich.text import Text

_WIDEST_BAR = 30
_NARROWEST_BAR = 5
_METRIC_ROWS = 2
_NOTEBOOK_WIDTH = 100

_SAVE, _RESTORE = "\x1b7", "\x1b8"
_SCROLL_ALL = f"{_SAVE}\x1b[r{_RESTORE}"
_ERASE_BELOW = "\x1b[J"
_DOWN = "\x1bD"  # scrolls at the bottom and, unlike a newline, keeps the column


def as_rows(snapshot: Snapshot, width: int, *, glyphs: str = "━─") -> list["Text"]:
    """A row for each count, then the newest metrics, none wider than `width`."""
    from rich.text import Text

    rows = [_count_row(count, width, glyphs, n > 0) for n, count in enumerate(snapshot.counts)]
    readings: list[Text] = []
    for name, value in text.readings(snapshot, 24):
        alarming = value in ("nan", "inf", "-inf")
        pair = Text.assemble("  ", (name, "dim"), " ", (value, "bold red" if alarming else ""))
        if readings and readings[-1].cell_len + pair.cell_len <= width:
            readings[-1].append(pair)
        elif len(readings) < _METRIC_ROWS:
            readings.append(pair)
        else:
            break
    for row in rows + readings:
        row.truncate(width)
    return rows + readings


def _count_row(count: Count, width: int, glyphs: str, inner: bool) -> "Text":
    from rich.text import Text

    label = printable(count.label, max(12, width - 62))
    row = Text.assemble((f"  {label}", "") if inner else (label, "bold"), " " if label else "")
    figures = "  ".join([text.fraction(count), *text.timing(count)])
    if count.percent is None:
        return row.append(f" {figures}")
    # Room is kept for the figures to grow, so that the bar does not change its length.
    reserved = max(len(figures), 2 * len(f"{count.total:,}") + 32)
    length = min(_WIDEST_BAR, width - row.cell_len - reserved - 8)
    if length >= _NARROWEST_BAR:
        filled = length * count.percent // 100
        row.append(f" {glyphs[0] * filled}", "green").append(glyphs[1] * (length - filled), "dim")
    return row.append(f" {count.percent:3}%  {figures}")


class Footer:
    """Rows pinned to the bottom of the terminal, for all runs of a process.

    The terminal is told to scroll only the rows above them. So `sys.stdout` needs no proxy, and
    the output of C libraries and child processes stays whole too.
    """

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        """Forget all rows, as a forked child must."""
        self._lock = threading.Lock()
        self._rows: dict[object, list[str]] = {}
        self._layout = (0, 0, 0)

    def show(self, owner: object, rows: list[str]) -> None:
        """Replace this owner's rows. Each must be narrower than the terminal."""
        with self._lock:
            self._rows[owner] = rows
            self._draw("")

    def remove(self, owner: object, parting: str) -> None:
        """Take this owner's rows away, and print `parting` as ordinary output."""
        with self._lock:
            self._rows.pop(owner, None)
            self._draw(parting)

    def _draw(self, above: str) -> None:
        width, height = console.size()
        rows = [row for rows in self._rows.values() for row in rows][: height // 2]
        layout = (width, height, len(rows))
        # Each frame sets the region anew: a resize or another program may have reset it.
        frame = _SCROLL_ALL if rows or self._layout[2] else ""
        if self._layout[2] and (above or layout != self._layout):
            frame += _ERASE_BELOW
        frame += above
        if rows:
            top = height - len(rows)
            frame += f"{_DOWN * len(rows)}\x1b[{len(rows)}A{_SAVE}\x1b[1;{top}r"
            frame += "".join(f"\x1b[{top + n};1H{row}\x1b[K" for n, row in enumerate(rows, 1))
            frame += _RESTORE
        if console.write(frame):
            self._layout = layout


FOOTER = Footer()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=FOOTER.reset)


class TerminalBar:
    """Redraws at the bottom of the terminal, and leaves its last state in the scrollback."""

    def __init__(self) -> None:
        self.interval = 0.2

    def show(self, snapshot: Snapshot) -> None:
        # Quick while a run is young, and then less often: a drawing holds the GIL for a while.
        self.interval = min(self.interval + 0.01, 0.5)
        FOOTER.show(self, self._render(snapshot))

    def finish(self, snapshot: Snapshot, summary: str) -> None:
        FOOTER.remove(self, "".join(f"{row}\n" for row in self._render(snapshot)) + summary)

    def _render(self, snapshot: Snapshot) -> list[str]:
        from rich.console import Console

        width = (console.size()[0] or 80) - 1
        buffer = io.StringIO()
        painter = Console(
            file=buffer,
            force_terminal=True,
            force_jupyter=False,
            color_system=None if os.environ.get("NO_COLOR") else "standard",
        )
        for row in as_rows(snapshot, width, glyphs="━─" if console.can_show("━─") else "#-"):
            painter.print(row, soft_wrap=True)
        return buffer.getvalue().splitlines()


def in_notebook() -> bool:
    """Whether this process is a Jupyter kernel."""
    get_ipython = getattr(sys.modules.get("IPython"), "get_ipython", None)
    return get_ipython is not None and hasattr(get_ipython(), "kernel")


class NotebookBar:
    """Updates one plain-text output of the cell that started the run. It needs no widgets."""

    interval = 0.5

    def __init__(self) -> None:
        from IPython.display import display

        self._handle: Any = display({"text/plain": ""}, raw=True, display_id=True)
        self._shown: object = None

    def show(self, snapshot: Snapshot) -> None:
        # A kernel outlives its cells: an idle run must not go on sending updates.
        state = [count.done for count in snapshot.counts], repr(snapshot.metrics)
        if state != self._shown:
            self._shown = state
            self.finish(snapshot, "")

    def finish(self, snapshot: Snapshot, summary: str) -> None:
        rows = "".join(f"{row.plain}\n" for row in as_rows(snapshot, _NOTEBOOK_WIDTH))
        self._handle.update({"text/plain": (rows + summary).rstrip()}, raw=True)
