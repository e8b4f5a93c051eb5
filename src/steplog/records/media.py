"""How images, histograms, text and tables stand in a journal line."""

import copy
import hashlib
import re
from collections.abc import Callable, Mapping
from functools import cached_property, partial
from pathlib import Path
from typing import Any

from steplog.records import histogram, image, text

KINDS: dict[str, tuple[type, Callable[..., dict[str, Any]], Callable[..., Any]]] = {
    "histogram": (histogram.Histogram, histogram.histogram_fields, histogram.stored_histogram),
    "image": (image.Image, image.pack, image.unpack),
    "table": (text.Table, text.pack_table, text.unpack_table),
    "text": (text.Text, text.pack_text, text.unpack_text),
}
"""By `_type`: the class, `pack(value, save)` for its fields, and `unpack(fields, find)`.

`save(content, extension)` stores a file and gives its path, and `find(path)` is a `Locate`.
"""

Media = tuple(kind for kind, _, _ in KINDS.values())
"""The classes, for `isinstance`."""

Store = Callable[[str, bytes], None]
"""Saves a file under its path relative to the journal's folder."""

Locate = Callable[[str], Path | bytes]
"""Finds a stored file: its path, or its bytes while it waits for the disk."""

_MEDIA_PATH = re.compile(r"media/\w+\.\w+")


def pack(value: Any, store: Store) -> dict[str, Any]:
    """The JSON object for a value. Its file, if it has one, is stored first."""
    name = next(name for name, (kind, _, _) in KINDS.items() if isinstance(value, kind))
    return {"_type": name, **KINDS[name][1](_unread(value), partial(_save, store))}


def unpack(fields: Mapping[str, Any], locate: Locate) -> Any:
    """The value that `pack` described, or None for a type from a later version."""
    kind = KINDS.get(str(fields["_type"]))
    return kind and kind[2](fields, partial(_find, locate))


def _unread(value: Any) -> Any:
    """A copy that has cached nothing: its data may have changed since it was last read."""
    fresh = copy.copy(value)
    for name in vars(value):
        if isinstance(getattr(type(value), name, None), cached_property):
            delattr(fresh, name)
    return fresh


def _save(store: Store, content: bytes, extension: str) -> str:
    # Named by content, so that no metric name becomes a path and a repeat is stored once.
    path = f"media/{hashlib.sha256(content).hexdigest()[:20]}.{extension}"
    store(path, content)
    return path


def _find(locate: Locate, path: str) -> Path | bytes:
    if not _MEDIA_PATH.fullmatch(path):
        raise ValueError(f"{path!r} is not a file in media/")
    return locate(path)
