"""What a display is, which one a `progress` argument means, and the words at the close."""

import contextlib
import os
import shlex
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path
from typing import Protocol

from steplog.progress import console, text
from steplog.progress.bar import NotebookBar, TerminalBar, in_notebook
from steplog.progress.model import Snapshot
from steplog.progress.printed import Printed, as_block, as_line
from steplog.records.errors import at_step, printable

STYLES = ("auto", "bar", "lines", "blocks")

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
