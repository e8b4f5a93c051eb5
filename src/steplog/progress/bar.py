"""The live bar, for a terminal and for a notebook."""

import io
import os
import sys
from typing import TYPE_CHECKING, Any

from steplog.progress import console, text
from steplog.progress.footer import FOOTER
from steplog.progress.model import Count, Snapshot
from steplog.records.errors import printable

if TYPE_CHECKING:
    from rich.text import Text

_WIDEST_BAR = 30
_NARROWEST_BAR = 5
_METRIC_ROWS = 2
_NOTEBOOK_WIDTH = 100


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
