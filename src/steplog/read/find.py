"""Finding runs on the disk."""

import os
from collections.abc import Iterator
from pathlib import Path

from steplog.journal import files
from steplog.journal.files import is_journal
from steplog.read.formats.journal.log import JournalLog
from steplog.read.log import Log
from steplog.records.errors import SteplogError
from steplog.records.suggest import first_few

_NEVER_RUNS = frozenset({"__pycache__", "node_modules", "site-packages"})

Found = tuple[Path, Log | Exception]
"""A log and its place, or what kept a place from being read."""


def log_at(place: Path) -> Log:
    if place.name == files.METRICS and is_journal(place.parent):
        return JournalLog(place.parent)
    if not place.is_dir():
        from steplog.read.formats import detect

        return detect.recognise(place)
    found = [log for _, log in logs_below(place)]
    own = [log for log in found if isinstance(log, Log) and log.path == place]
    if len(found) != 1 and len(own) != 1:
        names = [os.path.relpath(log.path, place) for log in found if isinstance(log, Log)]
        listed = first_few(names, 3)
        reason = f"{len(found)} runs ({listed}): give the path of one" if found else "no run"
        raise SteplogError(f"{place} holds {reason}")
    if isinstance(only := (own or found)[0], Exception):
        raise only
    return only


def logs_below(root: Path) -> list[Found]:
    """Links are followed last, so that a run that a `latest` points to keeps its own name."""
    seen: set[tuple[int, int]] = set()
    found: list[Found] = []
    places = [root]
    for place in places:
        found += walk(place, seen, places)
    return sorted(found, key=lambda each: each[0].parts) if places[1:] else found


def walk(folder: Path, seen: set[tuple[int, int]], links: list[Path]) -> Iterator[Found]:
    """Each log at or below a folder, or what kept a folder from being read."""
    try:
        stat = os.stat(folder)
        if stat.st_ino and (stat.st_dev, stat.st_ino) in seen:
            return
        seen.add((stat.st_dev, stat.st_ino))
        if os.path.isfile(f"{folder}/{files.METRICS}") and is_journal(folder):
            yield folder, JournalLog(folder)
            return
        with os.scandir(folder) as listing:
            entries = sorted((e for e in listing if e.name[0] != "."), key=lambda e: e.name)
        names = [entry.name for entry in entries if entry.is_file()]
        folders = [e.name for e in entries if e.is_dir() and e.name not in _NEVER_RUNS]
        used: set[str] = set()
        if names or "train" in folders or any(name.startswith("checkpoint") for name in folders):
            from steplog.read.formats import detect

            logs, used = detect.discover(folder, names, folders)
            yield from ((log.path, log) for log in logs)
    except (SteplogError, OSError) as error:
        yield folder, error
        return
    linked = {entry.name for entry in entries if entry.is_symlink()}
    for name in (name for name in folders if name not in used):
        if name in linked:
            links.append(folder / name)
        else:
            yield from walk(folder / name, seen, links)
