"""`setup_logging`: Python's logging, to the console and into the run's folder."""

import logging
import sys
from pathlib import Path

from steplog.progress.colors import ColorFormatter
from steplog.records.redact import Redactor
from steplog.run import folder
from steplog.run.run import Run

_COLORS = {"DEBUG": "dark_grey", "WARNING": "yellow", "ERROR": "light_red", "CRITICAL": "red"}


class _Formatter(ColorFormatter):
    redactor: Redactor

    def formatMessage(self, record: logging.LogRecord) -> str:  # noqa: N802 - logging's name
        return self.redactor.text(super().formatMessage(record))

    def format(self, record: logging.LogRecord) -> str:
        # A copy, because a record caches its traceback's text for all handlers.
        own = logging.makeLogRecord(vars(record))
        if own.exc_info and not own.exc_text:
            own.exc_text = self.formatException(own.exc_info)
        own.exc_text = own.exc_text and self.redactor.text(own.exc_text)
        return super().format(own)


def setup_logging(run: Run, level: int | str = logging.INFO) -> Path:
    """Send the root logger to the console, in colour, and to a file of this rank in the run.

    Other ranks show only warnings and errors on the console, with their rank. Secrets are
    redacted. It replaces the root logger's console handlers and what an earlier call set up.
    Returns the file, `logs/rank<n>.log`, which is appended to.
    """
    if not isinstance(run, Run):
        raise TypeError(f"setup_logging takes the Run from steplog.init, not {type(run).__name__}")
    root = logging.getLogger()
    root.setLevel(level)
    path = run.dir / "logs" / f"rank{run._rank}.log"
    with folder.explained(run.dir):
        path.parent.mkdir(exist_ok=True)
        file = logging.FileHandler(path, encoding="utf-8", errors="backslashreplace")
    console = logging.StreamHandler()
    console.setLevel(logging.NOTSET if run.is_main else logging.WARNING)

    for handler in root.handlers.copy():
        on_console = getattr(handler, "stream", root) in (sys.stdout, sys.stderr)
        if on_console or isinstance(handler.formatter, _Formatter):
            root.removeHandler(handler)
            handler.close()
    rank = "" if run.is_main else f"[rank {run._rank}] "
    layout = f"%(asctime)s {rank}%(levelname)s %(name)s: %(message)s"
    for added, dates in ((console, "%H:%M:%S"), (file, None)):
        formatter = _Formatter(layout, dates, log_colors=_COLORS)
        formatter.redactor = run._writing.redactor if run._writing else Redactor()
        added.setFormatter(formatter)
        root.addHandler(added)
    return path
