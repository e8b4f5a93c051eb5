"""A request's parameters, and the forms of its answer. A bad parameter raises SteplogError."""

import json
import math
from collections.abc import Collection, Iterable
from typing import Any, NamedTuple

import orjson

from steplog.analysis.plain import strict
from steplog.records.errors import SteplogError


class Query:
    """A name may occur several times."""

    def __init__(self, pairs: Iterable[tuple[str, str]]) -> None:
        self._pairs = list(pairs)

    def all(self, name: str) -> list[str]:
        return [value for key, value in self._pairs if key == name]

    def some(self, name: str) -> list[str]:
        if not (values := self.all(name)):
            raise SteplogError(f"the parameter {name!r} is missing")
        return values

    def text(self, name: str, default: str | None = None) -> str:
        return self.some(name)[0] if default is None else next(iter(self.all(name)), default)

    def choice(self, name: str, choices: Collection[str], default: str = "") -> str:
        if (text := self.text(name, default)) != default and text not in choices:
            raise SteplogError(f"{name} must be {' or '.join(choices)}, not {text!r:.40}")
        return text

    def flag(self, name: str) -> bool:
        return self.choice(name, ("0", "1")) == "1"

    def integer(self, name: str) -> int:
        try:
            return int(text := self.text(name))
        except ValueError:
            raise SteplogError(f"{name} must be an integer, not {text!r:.40}") from None

    def number(self, name: str, least: float = -math.inf, most: float = math.inf) -> float | None:
        """None if it is not given."""
        if not (text := self.text(name, "")):
            return None
        try:
            number = float(text)
        except ValueError:
            number = math.nan
        if not (math.isfinite(number) and least <= number <= most):
            limits = f" from {least:g} to {most:g}" if math.isfinite(least) else ""
            raise SteplogError(f"{name} must be a number{limits}, not {text!r:.40}")
        return number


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
