"""`steplog tail`."""

import contextlib
import sys
from datetime import UTC, datetime
from fnmatch import fnmatchcase
from typing import Annotated, Any

import typer

from steplog.cli import options, screen, words
from steplog.progress.text import number
from steplog.records import types
from steplog.records.suggest import UnknownNameError
from steplog.records.text import Text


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
    with contextlib.suppress(KeyboardInterrupt):
        for record in run.tail(lines, follow=follow):
            if (data := _as_data(record, wanted)) and as_json:
                screen.show_json(data, one_line=True)
            elif data:
                screen.show([_as_line(data)])
            sys.stdout.flush()
        if run.state == "killed":
            screen.note(f"{run.name} was killed")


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
