"""The user's folders in which the reader keeps things, since it never writes into a run."""

import functools
import os
import sys
from pathlib import Path

_VARIABLES = ("STEPLOG_CACHE_DIR", "XDG_CACHE_HOME", "LOCALAPPDATA", "HOME")


def cache_folder() -> Path:
    """`STEPLOG_CACHE_DIR`, else `steplog` in the platform's cache folder."""
    return _cache_folder(tuple(map(os.environ.get, _VARIABLES)))


@functools.lru_cache(maxsize=1)  # it is asked for each run of a listing
def _cache_folder(settings: tuple[str | None, ...]) -> Path:
    if chosen := settings[0]:
        return Path(chosen)
    return _own_folder("XDG_CACHE_HOME", mac="~/Library/Caches", other="~/.cache")


def synced_folder() -> Path:
    """For journals made of other tools' logs. Deleting it would have `sync` send all again."""
    mac = "~/Library/Application Support"
    folder = _own_folder("XDG_STATE_HOME", mac=mac, other="~/.local/state")
    return folder.with_name("steplog-synced")  # on Windows, `folder` is also the cache


def _own_folder(variable: str, *, mac: str, other: str) -> Path:
    given = os.environ.get(variable) or os.environ.get("LOCALAPPDATA")
    return Path(given or os.path.expanduser(mac if sys.platform == "darwin" else other), "steplog")
