"""Rows pinned to the bottom of the terminal, under whatever the program prints.

The terminal is told to scroll only the rows above them. So `sys.stdout` needs no proxy, and the
output of C libraries and child processes stays whole too.
"""

import os
import threading

from steplog.progress import console

_SAVE, _RESTORE = "\x1b7", "\x1b8"
_SCROLL_ALL = f"{_SAVE}\x1b[r{_RESTORE}"
_ERASE_BELOW = "\x1b[J"
_DOWN = "\x1bD"  # scrolls at the bottom and, unlike a newline, keeps the column


class Footer:
    """Shared by all runs of a process, because they share its terminal."""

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
