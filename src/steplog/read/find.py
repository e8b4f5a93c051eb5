"""Finding runs on the disk."""

import logging
import os
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from steplog.journal import files
from steplog.read.journal import JournalLog
from steplog.read.log import Log
from steplog.read.origin import is_journal
from steplog.read.runset import RunSet
from steplog.read.suggest import first_few
from steplog.read.view import RunView
from steplog.records.plain import clean_text
from steplog.records.problems import SteplogError, describe, printable

_NEVER_RUNS = frozenset({"__pycache__", "node_modules", "site-packages"})

Found = tuple[Path, Log | Exception]
"""A log and its place, or what kept a place from being read."""


def load(path: str | os.PathLike[str] = "runs", where: str | None = None) -> RunSet:
    """Every run below a folder, named by its path from there. One bad run hides no other.

    `where` keeps the runs that match a filter, such as "lr>=1e-3 state=running".
    """
    runs = scan(path)
    for name, reason in runs.skipped.items():
        message = printable(f"skipped {name}: {reason}", 1000)
        logging.getLogger("steplog.damage").warning("steplog: %s", message)
    return runs.filter(where) if where else runs


def scan(
    path: str | os.PathLike[str],
    known: RunSet | None = None,
    search: Callable[[Path], Iterable[Found]] | None = None,
) -> RunSet:
    """The runs below a folder. Those of an earlier scan are refreshed, not read anew.

    `search` finds the logs, where not every link is to be followed.
    """
    root = files.absolute(path)
    if not root.exists():
        raise SteplogError(f"{root} does not exist")
    if not root.is_dir():
        return RunSet([load_run(root)])
    earlier = {run.path: run for run in known or ()}
    runs, skipped, prefix = [], {}, len(os.path.join(root, ""))
    for place, found in (search or _logs_below)(root):
        name = clean_text(str(place)[prefix:].replace(os.sep, "/") or root.name)
        try:
            if isinstance(found, Exception):
                raise found
            run = earlier.get(place)
            if run and run.format == found.format:
                run.refresh()
            else:
                run = RunView(found, name)
            runs.append(run)
        except (SteplogError, OSError) as error:
            skipped[name] = describe(error)
    return RunSet(runs, skipped)


def load_run(path: str | os.PathLike[str]) -> RunView:
    """The run in this folder, or in this log file of another tool.

    Raises SteplogError if there is none, or if its format is newer than this version's.
    """
    place = files.absolute(path)
    if not place.exists():
        raise SteplogError(f"{place} does not exist")
    try:
        log = _log_at(place)
        return RunView(log, clean_text(log.path.name))
    except OSError as error:
        raise SteplogError(f"cannot read {place} ({describe(error)})") from error


def _log_at(place: Path) -> Log:
    if place.name == files.METRICS and is_journal(place.parent):
        return JournalLog(place.parent)
    if not place.is_dir():
        from steplog.read import formats

        return formats.recognise(place)
    found = [log for _, log in _logs_below(place)]
    own = [log for log in found if isinstance(log, Log) and log.path == place]
    if len(found) != 1 and len(own) != 1:
        names = [os.path.relpath(log.path, place) for log in found if isinstance(log, Log)]
        listed = first_few(names, 3)
        reason = f"{len(found)} runs ({listed}): give the path of one" if found else "no run"
        raise SteplogError(f"{place} holds {reason}")
    if isinstance(only := (own or found)[0], Exception):
        raise only
    return only


def _logs_below(root: Path) -> list[Found]:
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
            from steplog.read import formats

            logs, used = formats.discover(folder, names, folders)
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
