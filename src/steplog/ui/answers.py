"""The forms of an answer."""

import json
from typing import Any, NamedTuple

import orjson

from steplog.analysis.plain import strict


class File(NamedTuple):
    """An answer that is not JSON."""

    content: bytes
    media_type: str


def encode(data: Any) -> bytes:
    """JSON, also of what orjson refuses: a huge integer, or a path that is not UTF-8."""
    try:
        return orjson.dumps(data, default=list)  # orjson does not know a NamedTuple
    except orjson.JSONEncodeError:
        return json.dumps(strict(data), default=str).encode()
