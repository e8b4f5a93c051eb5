"""`steplog watch`."""

import contextlib
import logging
import os
import sys
import time
from collections.abc import Collection, Iterator, Sequence
from typing import Annotated, Any

import typer

from steplog.analysis.compare import Table
from steplog.analysis.phrases import counted
from steplog.cli import grid, ls, options, screen
from steplog.cli.notify import Notifier
from steplog.cli.plot import drawing
from steplog.progress import console
from steplog.records.errors import SteplogError
from steplog.records.suggest import UnknownNameError
from steplog.sinks.webhook.shapes import Shape
from steplog.views.run import RunView
from steplog.views.runset import RunSet

_CHART_ROWS = 11
_EXAMINED_FOR = 1.0  # seconds a frame
_IDLE_SHARE = 0.75


def watch(
    folder: options.Folder = options.RUNS,
    where: options.Where = None,
    keys: options.Keys = None,
    interval: Annotated[
        float, typer.Option(min=0.1, max=86_400, metavar="SECONDS", help="The time between looks.")
    ] = 2.0,
    log: Annotated[bool, typer.Option("--log", help="Logarithmic y axes.")] = False,
    notify: Annotated[
        str | None,
        typer.Option(
            metavar="URL",
            envvar="STEPLOG_NOTIFY_URL",
            help="A webhook to tell of stalled and killed runs. Default: $STEPLOG_NOTIFY_URL.",
        ),
    ] = None,
    shape: Annotated[
        Shape | None,
        typer.Option(metavar="SHAPE", help="json, slack or discord, if the URL does not say."),
    ] = None,
    once: Annotated[bool, typer.Option("--once", help="Look once, and exit.")] = False,
    as_json: Annotated[
        bool, typer.Option("--json", help="Print the JSON of ls, a line for each change.")
    ] = False,
) -> None:
    """Follow the table of runs and their charts, until Ctrl-C."""
    notifier = Notifier(notify, shape) if notify else None
    runs, previous = options.runs_in(folder), None
    if runs:
        ls.table_of(options.readable(runs, where), keys)  # a mistake ends the command here
    live = console.is_terminal("stdout") and not (once or as_json)
    logging.getLogger("steplog.damage").disabled = True  # damage is among the notes
    terminal = _own_screen() if live else contextlib.nullcontext()
    with terminal, contextlib.suppress(KeyboardInterrupt):
        while True:
            began = time.monotonic()
            shown = _matching(runs, where)
            table, notes = _table(shown, keys), _notes(shown, once)
            trouble = notifier.look(shown, notes, last=once) if notifier else None
            skipped = {} if where else runs.skipped
            if as_json:
                frame: list[Any] = ls.rows(table, table.runs, notes)
                frame += ls.skipped_rows(folder, skipped)
            else:
                frame = _frame(table, notes, skipped, log, charts=live or once)
            if live:
                hint = f"Ctrl-C ends  {counted(len(shown), 'run')} in {folder}"
                _draw(trouble or hint, frame)
            elif repr(frame) != previous:
                _print(frame, as_json)
            if trouble and not live:
                screen.note(trouble)
            if once:
                raise typer.Exit(1 if trouble else 0)
            previous, took = repr(frame), time.monotonic() - began
            time.sleep(max(interval - took, took * _IDLE_SHARE / (1 - _IDLE_SHARE)))
            with contextlib.suppress(SteplogError, OSError):  # a mount may be away for a moment
                runs = options.runs_in(folder, known=runs)


def _matching(runs: RunSet, where: Sequence[str] | None) -> RunSet:
    try:
        return options.readable(runs, where)
    except UnknownNameError:  # no run has logged the key yet
        return RunSet([])


def _table(runs: RunSet, keys: Sequence[str] | None) -> Table[RunView]:
    try:
        return ls.table_of(runs, keys)
    except UnknownNameError:
        return ls.table_of(runs, None)


def _notes(runs: Sequence[RunView], patient: bool) -> ls.Notes:
    """Running runs are examined first, and the others a few at a time."""
    notes, until = {}, time.monotonic() + _EXAMINED_FOR
    for run in sorted(runs, key=lambda run: run.state != "running"):
        notes[run.name], complete = run.known_findings()
        if not complete and (patient or run.state == "running" or time.monotonic() < until):
            with contextlib.suppress(SteplogError):
                notes[run.name] = run.findings()
    return notes


def _frame(
    table: Table[RunView], notes: ls.Notes, skipped: Collection[str], log: bool, *, charts: bool
) -> list[str]:
    if not (table.runs or skipped):
        return ["waiting for a run"]
    if not charts:
        return grid.table(ls.columns(table, table.runs, notes, skipped))
    width, height = screen.chart_width(240), screen.size()[1] - 1
    runs = sorted(table.runs, key=lambda run: run.state != "running")
    fits = max(1, height - _CHART_ROWS - 5 if height > 18 else height - 2)
    more = len(runs) + len(skipped) - fits
    unreadable = list(skipped)[: max(0, fits - len(runs))]
    lines = grid.table(ls.columns(table, runs[:fits], notes, unreadable))
    lines += [screen.paint(f"and {more:,} more", "dim")] * (more > 0)
    keys = table.metrics[: max(1, min((height - len(lines)) // (_CHART_ROWS + 3), 3))]
    room = (height - len(lines)) // max(1, len(keys))
    for key in keys if room >= 8 else ():
        having = [run for run in runs if run.last(key)]
        words_take = len(drawing(having, key, width, 5, log=log)) - 5
        lines += ["", *drawing(having, key, width, max(5, room - words_take - 1), log=log)]
    return lines


def _print(frame: list[Any], as_json: bool) -> None:
    if as_json:
        screen.show_json(frame, one_line=True)
    else:
        screen.show([*frame, ""])
    sys.stdout.flush()


def _draw(status: str, frame: list[Any]) -> None:
    """Over the last frame, line by line, so that nothing flickers on a slow link."""
    status = screen.fit(screen.clean(f"{time.strftime('%X')}  {status}"), screen.size()[0])
    lines = [screen.paint(status, "dim"), *frame]
    sys.stdout.write("\x1b[H" + "\r\n".join(f"\x1b[2K{line}" for line in lines[: screen.size()[1]]))
    sys.stdout.write("\x1b[J" if len(lines) < screen.size()[1] else "")
    sys.stdout.flush()


@contextlib.contextmanager
def _own_screen() -> Iterator[None]:
    import signal

    screen.no_status()
    for name in ("COLUMNS", "LINES"):  # they would hide a resize
        os.environ.pop(name, None)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    sys.stdout.write("\x1b[?1049h\x1b[?25l")
    try:
        yield
    finally:
        sys.stdout.write("\x1b[?25h\x1b[?1049l")
        sys.stdout.flush()
