"""The user's cache folder. Anything in it may vanish at any time, and it may be unwritable."""

import contextlib
import functools
import hashlib
import os
import shutil
import sys
import time
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import orjson

from steplog.journal import files
from steplog.records.version import __version__

LAYOUT = 2
"""Raise it when a parser or the cached data changes, so that old entries are not used."""

_DAY = 86_400
_KEPT_FOR = 30 * _DAY

Stamps = dict[str, list[int]]


def root() -> Path:
    """`STEPLOG_CACHE_DIR`, else `steplog` in the platform's cache folder."""
    return _root(
        *map(os.environ.get, ("STEPLOG_CACHE_DIR", "XDG_CACHE_HOME", "LOCALAPPDATA", "HOME"))
    )


@functools.lru_cache(maxsize=1)  # it is asked for each run of a listing
def _root(chosen: str | None, xdg: str | None, windows: str | None, home: str | None) -> Path:
    default = "~/Library/Caches" if sys.platform == "darwin" else "~/.cache"
    return (
        Path(chosen) if chosen else Path(xdg or windows or os.path.expanduser(default), "steplog")
    )


def entry(path: Path) -> Path:
    """The folder for what is cached of a log."""
    name = repr((LAYOUT, __version__, str(path))).encode()
    return root() / f"log-{hashlib.sha256(name).hexdigest()[:24]}"


def stamps(paths: Iterable[Path]) -> Stamps:
    """Each file's size, time of change and inode. A missing file is left out."""
    found = {}
    for path in paths:
        with contextlib.suppress(FileNotFoundError):
            stat = os.stat(path)
            found[ascii(str(path))] = [stat.st_size, stat.st_mtime_ns, stat.st_ino % 2**63]
    return found


def recall(path: Path, name: str, stamp: Any) -> Any:
    """What `remember` kept with this stamp, or None."""
    kept = files.read_json(entry(path) / f"{name}.json")
    return kept["value"] if kept and kept.get("stamp") == stamp and "value" in kept else None


def remember(path: Path, name: str, stamp: Any, compute: Callable[[], Any]) -> Any:
    """`compute()`, which gives JSON data, or what it gave before for the same stamp."""
    if (value := recall(path, name, stamp)) is None:
        value = compute()
        with contextlib.suppress(OSError, orjson.JSONEncodeError):
            content = orjson.dumps({"stamp": stamp, "value": value})
            files.replace(make_entry(path) / f"{name}.json", content)
    return value


def make_entry(path: Path) -> Path:
    """`entry`, created. Once a day, this also removes the entries that were not written lately."""
    base = root()
    base.mkdir(mode=0o700, parents=True, exist_ok=True)
    marker, now = base / ".pruned", time.time()
    if not marker.exists() or marker.stat().st_mtime < now - _DAY:
        marker.touch()
        for old in base.glob("log-" + "[0-9a-f]" * 24):
            if old.stat().st_mtime < now - _KEPT_FOR:
                shutil.rmtree(old, ignore_errors=True)
    (folder := entry(path)).mkdir(exist_ok=True)
    return folder
