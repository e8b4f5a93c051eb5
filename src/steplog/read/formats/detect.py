"""Which runs a folder holds, and which log a file is. Only names and first bytes are read."""

import os
import re
from collections.abc import Sequence
from pathlib import Path

from steplog.read.formats import document, jsontext, textfile
from steplog.read.formats.columns import ColumnsLog
from steplog.read.formats.document import JsonListLog, TrainerStateLog
from steplog.read.formats.jsonlines import JsonLinesLog
from steplog.read.formats.sniff import LOG_NAME, Sniffed, sniff
from steplog.read.formats.table.log import TableLog
from steplog.read.formats.tensorboard import folder as events
from steplog.read.formats.tensorboard.log import EventLog
from steplog.read.log import Log
from steplog.records.errors import SteplogError

MOST_MISSES = 100
"""A folder in which this many files are no logs is a dataset, and its other files are not read."""

_EXTENSIONS = ("", ".csv", ".tsv", ".json", ".jsonl", ".ndjson", ".txt", ".log")
_NAMED_HEAD = 2**22
_PREFERRED = (JsonLinesLog, TableLog, JsonListLog, ColumnsLog)  # Ray's CSV lacks late columns
_TRAINERS_EVENTS = re.compile(r"[A-Z][a-z]{2}\d\d_\d\d-\d\d-\d\d_.*")


def discover(
    folder: Path, files: Sequence[str], folders: Sequence[str]
) -> tuple[list[Log], set[str]]:
    """The runs that a folder with these entries holds itself, and the subfolders that they use."""
    parts = events.parts(folder, files, folders)
    event_files = [folder / name for name in events.event_files(files)]
    found = _one_of_each(_sniff_all(folder, files))
    used = {name.partition("/")[0] for name in parts}
    if states := document.state_files(folder, folders):
        # LLaMA-Factory's copy of the history, and the Trainer's own event files, are this run too.
        copies = (document.STATE, "trainer_log.jsonl")
        others = [each for each in found if each.file.name not in copies]
        used |= {*document.checkpoints(folders), *_trainers_events(folder, folders)}
        trainer = TrainerStateLog(folder, states[0])
        return [trainer, *(each.kind(each.file) for each in others)], used
    if any(each.tool == "ray" for each in found):
        used |= {name for name in folders if name.startswith("checkpoint")}
    if len(found) == 1 and (found[0].tool not in (None, "dllogger") or not (event_files or parts)):
        return [found[0].kind(folder, found[0].file)], used
    if not (event_files or parts):
        return [each.kind(each.file) for each in found], used
    if len(found) == 1 and _repeats(found[0], folder):
        found = []
    return [EventLog(folder), *(each.kind(each.file) for each in found)], used


def recognise(path: Path) -> Log:
    """The log in this file. Raises SteplogError, with the reason, if it is none."""
    if not path.is_file():
        raise SteplogError(f"{path} is not a regular file")
    if events.event_files([path.name]):
        return EventLog(path)
    if found := sniff(path) or sniff(path, _NAMED_HEAD):
        return found.kind(path)
    head = textfile.decode(textfile.read_head(path)).strip()
    if path.name == document.STATE:
        return TrainerStateLog(path)
    if path.suffix.lower() in (".jsonl", ".ndjson") and head[:1] in "{" and head[:2] != "{\n":
        return JsonLinesLog(path)  # its first line is half written, damaged or very long
    if not head:
        reason = "it is empty"
    elif head[0] in "{[":
        reason = _not_json(path) or "it is JSON, but has no rows and no lists of numbers"
    else:
        reason = "it has no events, no JSON lines, and no header above rows of numbers"
    raise SteplogError(f"{path} is no log that steplog knows: {reason}")


def _not_json(path: Path) -> str | None:
    if len(data := textfile.read_head(path, _NAMED_HEAD)) == _NAMED_HEAD:
        return f"its first {_NAMED_HEAD // 2**20} MiB hold no rows and no lists of numbers"
    try:
        jsontext.parse(textfile.decode(data))
    except ValueError as fault:
        return str(fault)
    return None


def _sniff_all(folder: Path, files: Sequence[str]) -> list[Sniffed]:
    names = [name for name in files if os.path.splitext(name)[1].lower() in _EXTENSIONS]
    found, misses = [], 0
    for name in sorted(names, key=lambda name: not LOG_NAME.search(name)):
        try:
            sniffed = None if events.event_files([name]) else sniff(folder / name)
        except OSError:  # one unreadable file hides no other
            sniffed = None
        if sniffed and sniffed.likely:
            found.append(sniffed)
        elif (misses := misses + 1) >= MOST_MISSES:
            break
    return sorted(found, key=lambda each: each.file)


def _one_of_each(found: list[Sniffed]) -> list[Sniffed]:
    """Without the second formats of one training: Ray Tune's, and files that share a stem."""
    kept: dict[object, Sniffed] = {}
    for each in found:
        training: object = each.file if each.kind not in _PREFERRED else (each.file.stem,)
        training = "ray" if each.tool == "ray" else training
        if (rival := kept.get(training)) is None:
            kept[training] = each
        elif rival.kind is each.kind:
            kept[each.file] = each
        elif _PREFERRED.index(each.kind) < _PREFERRED.index(rival.kind):
            kept[training] = each
    return list(kept.values())


def _repeats(log: Sniffed, folder: Path) -> bool:
    """Whether the events in a folder have a series that this log has too."""
    names = [name.encode() for name in log.names if len(name) > 2 and name != "epoch"]
    samples = (events.sample(path) for path in EventLog(folder).sources()[:8])
    return any(name in sample for sample in samples for name in names)


def _trainers_events(folder: Path, folders: Sequence[str]) -> list[str]:
    inside = events.listing(folder / "runs")[1] if "runs" in folders else []
    return ["runs"] if inside and all(map(_TRAINERS_EVENTS.fullmatch, inside)) else []
