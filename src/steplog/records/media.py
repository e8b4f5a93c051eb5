"""How images, histograms, text and tables stand in a journal line."""

import hashlib
import re
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import orjson

from steplog.records.histogram import Histogram
from steplog.records.image import Image
from steplog.records.plain import clean_text
from steplog.records.text import Table, Text

Media = Image | Histogram | Text | Table

Store = Callable[[str, bytes], None]
"""Saves a file under its path relative to the journal's folder."""

Locate = Callable[[str], Path | bytes]
"""Finds a stored file: its path, or its bytes while it waits for the disk."""

_MEDIA_PATH = re.compile(r"media/\w+\.\w+")


def pack(value: Media, store: Store) -> dict[str, Any]:
    """The JSON object for a value. Its file, if it has one, is stored first."""
    if isinstance(value, Text):
        return {"_type": "text", "text": clean_text(str(value.text))}
    value = value._fresh()  # its data may have changed since it was last logged
    if isinstance(value, Histogram):
        return {"_type": "histogram", **value._fields}
    if isinstance(value, Table):
        return {"_type": "table", "path": _save(orjson.dumps(value._content), "json", store)}
    width, height = value.size
    path = _save(value.encoded, value.format, store)
    caption = {} if value.caption is None else {"caption": clean_text(str(value.caption))}
    return {"_type": "image", "path": path, "width": width, "height": height, **caption}


def unpack(fields: Mapping[str, Any], locate: Locate) -> Media | None:
    """The value that `pack` described, or None for a type from a later version."""
    match fields["_type"]:
        case "text":
            return Text(fields["text"])
        case "histogram":
            return Histogram._stored(fields)
        case "table":
            return Table._stored(_find(fields["path"], locate))
        case "image":
            size = fields.get("width", 0), fields.get("height", 0)
            return Image._stored(_find(fields["path"], locate), fields.get("caption"), size)
    return None


def _save(content: bytes, extension: str, store: Store) -> str:
    # Named by content, so that no metric name becomes a path and a repeat is stored once.
    path = f"media/{hashlib.sha256(content).hexdigest()[:20]}.{extension}"
    store(path, content)
    return path


def _find(path: str, locate: Locate) -> Path | bytes:
    if not _MEDIA_PATH.fullmatch(path):
        raise ValueError(f"{path!r} is not a file in media/")
    return locate(path)
