"""Logs with one JSON object on each line."""

import contextlib
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from steplog.read.formats import jsontext, textfile
from steplog.read.formats.base import ForeignLog
from steplog.read.formats.configs import Configs
from steplog.read.formats.roles import roles_of
from steplog.read.formats.rows import Rows, flat
from steplog.read.log import StartOverError

if TYPE_CHECKING:
    from steplog.read.builder import Builder

_ROWS_IN_HEAD = 20
_NO_RECORDS = ("#", "//", "```")


class JsonLinesLog(ForeignLog):
    """JSON lines of any ordinary shape."""

    format = "jsonl"
    appendable = True

    def read_records(self, into: "Builder", configs: Configs) -> None:
        stepped = has_steps(first_objects(textfile.decode(textfile.read_head(self.file))))
        if into.state.setdefault("stepped", stepped) != stepped:
            raise StartOverError  # what looked like a record was the config
        read_objects(self.file, into, Rows(into, configs, stepped=stepped).add_object)


def first_objects(head: str) -> list[dict[str, Any]]:
    """The objects that fill a line each at the start of a file."""
    found = []
    for line in head.splitlines()[:_ROWS_IN_HEAD]:
        if line.lstrip().startswith("{"):
            with contextlib.suppress(ValueError):
                found.append(jsontext.parse(line.strip().removesuffix(",")))
    return found


def has_steps(objects: list[Any]) -> bool:
    """Whether any of these rows has a step or an epoch."""
    roles = (roles_of(tuple(flat(row))) for row in objects if isinstance(row, dict))
    return any(each.step or each.round for each in roles)


def read_objects(path: Path, into: "Builder", add: Callable[[Any], None], prefix: str = "") -> None:
    """Give `add` the value on each new line, after `prefix`. It may raise ValueError for one."""
    name, number = str(path), into.state.get("line", 1)
    end = into.offsets.get(name, 0)
    for line in textfile.lines(path, end, number):
        text = (line.text or "").strip().removesuffix(",")
        try:
            if line.text is None:
                raise ValueError(textfile.TOO_LONG)
            if text and not text.startswith(_NO_RECORDS):
                add(jsontext.parse(text.removeprefix(prefix)))
        except ValueError as fault:
            if not line.whole and line.text is not None:
                break  # it may be half written
            into.damage(path, f"line {line.number}", str(fault))
            if (start := _glued(text, prefix)) > 0:
                with contextlib.suppress(ValueError):
                    add(jsontext.parse(text[start + len(prefix) :]))
        end, number = line.end, line.number + line.whole
    into.offsets[name], into.state["line"] = end, number


def _glued(text: str, prefix: str) -> int:
    """Where a record starts that a restarted job appended to a torn line."""
    start = text.rfind(prefix or '{"')
    is_nested = not prefix and text[: max(start, 0)].rstrip().endswith((":", ",", "["))
    return -1 if is_nested else start
