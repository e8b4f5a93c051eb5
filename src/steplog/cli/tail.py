"""`steplog tail`."""

import contextlib
import sys
import time
from collections.abc import Iterator
from datetime import UTC, datetime
from fnmatch import fnmatchcase
from itertools import islice
from typing import Annotated, Any

import typer

from steplog.cli import options, screen, words
from steplog.journal import files
from steplog.journal.feed import Cursor, Feed, StoredJournal
from steplog.progress.text import number
from steplog.records import types
from steplog.records.suggest import UnknownNameError
from steplog.records.text import Text
from steplog.views.run import RunView

_POLL_EVERY = 0.25


def tail(
    name: options.RunName,
    folder: options.Within = options.RUNS,
    lines: Annotated[
        int, typer.Option("--lines", "-n", min=0, metavar="N", help="Begin N records back.")
    ] = 10,
    follow: Annotated[
        bool | None,
        typer.Option(
            "--follow/--no-follow",
            "-f",
            help="Wait for new records. Default: while the run is running.",
        ),
    ] = None,
    keys: options.Keys = None,
    as_json: options.Json = False,
) -> None:
    """Print a run's last records, and then its new ones."""
    run = options.one_run(name, folder)
    try:
        wanted = options.chosen_keys(keys, run.keys) if keys else None
    except UnknownNameError as error:
        if not (follow or (follow is None and run.state == "running")):
            raise
        screen.note(f"waiting, for so far {error}")
        wanted = [key for text in keys or () for key in (text, *text.split(","))]
    batches = _journal(run, lines) if run.format == "steplog" else _other(run, lines)
    with contextlib.suppress(KeyboardInterrupt):
        while True:
            state = run.state  # before the records, so that none that came before the end is missed
            for record in next(batches):
                if (data := _as_data(record, wanted)) and as_json:
                    screen.show_json(data, one_line=True)
                elif data:
                    screen.show([_as_line(data)])
            sys.stdout.flush()
            if not (state == "running" if follow is None else follow):
                break
            time.sleep(_POLL_EVERY)
            run.refresh()
        if state == "killed":
            screen.note(f"{run.name} was killed")


def _journal(run: RunView, lines: int) -> Iterator[Iterator[types.Record]]:
    with (run.path / files.METRICS).open("rb") as file:
        size, backward = file.seek(0, 2), files.lines_backward(file)
        start = size - len(next(backward)) - sum(len(line) + 1 for line in islice(backward, lines))
    noted = (run.path / files.EVENTS).read_bytes() if run.attempts and start else b""
    events = 0
    for line in noted.splitlines(keepends=True):
        offset = (files.parse_object(line) or {}).get("offset")
        if isinstance(offset, int) and offset > start:
            break
        events += len(line)
    cursor = Cursor(0, max(0, start), events)
    while True:
        feed = Feed(StoredJournal(run.path), cursor)
        yield feed.all()
        cursor = feed.cursor


def _other(run: RunView, lines: int) -> Iterator[Iterator[types.Record]]:
    from steplog.read.records import records_of

    def places() -> list[int]:
        return list(run._store(run._origin).records()["seq"].tail(lines + 1))

    known = places()
    after = known[0] if len(known) > lines else -1
    while True:
        newest = max(places(), default=-1)
        if newest < after:
            screen.note(f"{run.name} was replaced, and is shown from its start")
            after = -1
        series = {key: run._points(key, raw=True) for key in run.keys} if newest > after else {}
        new = {key: rows.filter(rows["seq"] > after) for key, rows in series.items()}
        yield records_of(run, new)
        after = newest


def _as_data(record: types.Record, wanted: list[str] | None) -> dict[str, Any] | None:
    data: dict[str, Any]
    match record:
        case types.MetricRecord(kind=kind, step=step, values=values):
            shown = {k: _plain(v) for k, v in values.items() if _is_wanted(k, wanted)}
            if not shown:
                return None
            data = {"type": "metric", "kind": kind, "step": step, "values": shown}
        case types.ConfigRecord(config=config):
            data = {"type": "config", "config": dict(config)}
        case types.ResumeRecord(attempt=attempt):
            data = {"type": "resume", "attempt": attempt}
        case types.RewindRecord(step=step):
            data = {"type": "rewind", "step": step}
        case types.AlertRecord(step=at, message=message):
            data = {"type": "alert", "step": at, "message": message}
        case types.EndRecord(state=state):
            data = {"type": "end", "state": state}
        case _:
            return None
    return data | {"timestamp": datetime.fromtimestamp(record.time, UTC) if record.time else None}


def _is_wanted(key: str, wanted: list[str] | None) -> bool:
    return wanted is None or key in wanted or any(fnmatchcase(key, each) for each in wanted)


def _plain(value: Any) -> Any:
    if isinstance(value, Text):
        return value.text
    plain = value is None or isinstance(value, int | float | str | list)
    return value if plain else f"<{type(value).__name__.lower()}>"


def _as_line(data: dict[str, Any]) -> str:
    moment = data["timestamp"]
    when = screen.paint(words.moment(moment)[-8:] + "  ", "dim") if moment else ""
    if data["type"] == "metric":
        pairs = (
            f"{screen.paint(screen.clean(key) + '=', 'dim')}"
            f"{number(value) if isinstance(value, int | float) else words.setting(value)[:200]}"
            for key, value in data["values"].items()
        )
        return f"{when}step {data['step']:,}  {'  '.join(pairs)}"
    phrases = {
        "config": "config",
        "resume": "attempt {attempt} begins",
        "rewind": "rewound to step {step:,}",
        "alert": "alert: {message}",
        "end": "{state}",
    }
    said = screen.clean(phrases[data["type"]].format(**data))
    settings = f"  {words.settings(data['config'])}"[:500] if "config" in data else ""
    return when + screen.paint(said, "yellow") + settings
