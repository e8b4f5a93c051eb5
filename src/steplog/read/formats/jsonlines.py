"""Logs with one JSON object on each line."""

import contextlib
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

from steplog.read.formats import jsontext, textfile
from steplog.read.formats.arguments import ROWS_IN_HEAD, argument_fields
from steplog.read.formats.base import ForeignLog
from steplog.read.formats.configs import Configs
from steplog.read.formats.entries import Entry, entries_of
from steplog.read.formats.rows import Rows
from steplog.read.lines import TOO_LONG
from steplog.read.log import StartOverError

if TYPE_CHECKING:
    from steplog.read.store.builder import Builder

_NO_RECORDS = ("#", "//", "```")


class JsonLinesLog(ForeignLog):
    """JSON lines of any ordinary shape."""

    format = "jsonl"
    appendable = True

    def read_records(self, into: "Builder", configs: Configs) -> None:
        head = textfile.decode(textfile.read_head(self.file))
        arguments = argument_fields(first_objects(head, ROWS_IN_HEAD))
        if into.state.setdefault("arguments", arguments) != arguments:
            raise StartOverError  # what looked like a record was the config, or the reverse
        rows = Rows(self.file, into, configs, self._entries, arguments=arguments)
        read_objects(self.file, into, rows.add_object)
        rows.finish()

    def _entries(self) -> Iterable[Entry]:
        return entries_of(_objects(line.text or "" for line in textfile.lines(self.file)))


def first_objects(head: str, lines: int = 20) -> list[dict[str, Any]]:
    """The objects that fill a line each at the start of a file."""
    return list(_objects(head.splitlines()[:lines]))


def _objects(lines: Iterable[str]) -> Iterator[dict[str, Any]]:
    for line in lines:
        if (text := line.strip().removesuffix(",")).startswith("{"):
            try:
                row = jsontext.parse_line(text)
            except ValueError:
                continue
            yield row


def read_objects(
    path: Path, into: "Builder", add: Callable[[Any, int], None], prefix: str = ""
) -> None:
    """Give `add` each new line's value, after `prefix`, and number. It may raise ValueError."""
    name, number = str(path), into.state.get("line", 1)
    end = into.offsets.get(name, 0)
    for line in textfile.lines(path, end, number):
        text = (line.text or "").strip().removesuffix(",")
        try:
            if line.text is None:
                raise ValueError(TOO_LONG)
            if text and not text.startswith(_NO_RECORDS):
                add(jsontext.parse_line(text.removeprefix(prefix)), line.number)
        except ValueError as fault:
            if not line.whole and line.text is not None:
                break  # it may be half written
            into.damage(path, f"line {line.number}", str(fault))
            if (start := _glued(text, prefix)) > 0:
                with contextlib.suppress(ValueError):
                    add(jsontext.parse(text[start + len(prefix) :]), line.number)
        end, number = line.end, line.number + line.whole
    into.offsets[name], into.state["line"] = end, number


def _glued(text: str, prefix: str) -> int:
    """Where a record starts that a restarted job appended to a torn line."""
    start = text.rfind(prefix or '{"')
    is_nested = not prefix and text[: max(start, 0)].rstrip().endswith((":", ",", "["))
    return -1 if is_nested else start
