"""JSON as training scripts write it: with bare NaN, and within the limit on nesting."""

import json
import re
from typing import Any

import orjson

from steplog.read.lines import MAX_NESTING
from steplog.records.plain import clean_text

TOO_DEEP = f"it is nested more than {MAX_NESTING} deep"

# Strings are matched too, so that the words inside them are left alone.
_BARE = re.compile(r'"(?:[^"\\]++|\\.)*+"?|(?i:-?\bnan\b|\binf(?:inity)?\b)')
_PYTHON = re.compile(r""""(?:[^"\\]++|\\.)*+"?|'((?:[^'\\]++|\\.)*+)'?|\b(?:True|False|None)\b""")
_QUOTES = re.compile(r'\\.|"')
_IN_JSON = {"True": "true", "False": "false", "None": "null", '"': '\\"', "\\'": "'"}


def parse_line(text: str) -> Any:
    """As `parse`, but it also takes a dict as Python prints it."""
    return parse(_PYTHON.sub(_as_json, text) if text.startswith("{'") else text)


def _as_json(match: re.Match[str]) -> str:
    if match[1] is None:
        return _IN_JSON.get(match[0], match[0])
    return '"' + _QUOTES.sub(lambda mark: _IN_JSON.get(mark[0], mark[0]), match[1]) + '"'


def parse(text: str) -> Any:
    """The value, which orjson can write again. Raises ValueError with the reason."""
    try:
        value, strict = orjson.loads(text), True
    except orjson.JSONDecodeError:
        value, strict = _lenient(text), False
    if text.count("{") + text.count("[") > MAX_NESTING:
        _check_depth(value)
    return _without_surrogates(value) if not strict and "\\u" in text else value


def _lenient(text: str) -> Any:
    try:
        try:
            return json.loads(text, parse_int=_integer)
        except json.JSONDecodeError as error:
            if not text[error.pos : error.pos + 4].lower().lstrip("-").startswith(("nan", "inf")):
                raise
            return json.loads(_BARE.sub(_respelled, text), parse_int=_integer)
    except RecursionError:
        raise ValueError(TOO_DEEP) from None
    except json.JSONDecodeError as error:
        line = f"line {error.lineno}, " if "\n" in text else ""
        reason = error.msg.removesuffix(" at")
        raise ValueError(f"it is not JSON ({reason} at {line}column {error.colno})") from None


def _respelled(match: re.Match[str]) -> str:
    word = match[0]
    return word if word[0] == '"' else "NaN" if "a" in word.lower() else "Infinity"


def _integer(digits: str) -> int | float:
    return int(digits) if len(digits) <= 20 and abs(int(digits)) < 2**63 else float(digits)


def _check_depth(value: Any) -> None:
    level = [value] if isinstance(value, dict | list) else []
    for _ in range(MAX_NESTING):
        children = (each.values() if isinstance(each, dict) else each for each in level)
        level = [item for items in children for item in items if isinstance(item, dict | list)]
    if level:
        raise ValueError(TOO_DEEP)


def _without_surrogates(value: Any) -> Any:
    if isinstance(value, dict):
        return {clean_text(key): _without_surrogates(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_without_surrogates(item) for item in value]
    return clean_text(value) if isinstance(value, str) else value
