"""Where a table's header is, what separates its cells, and its lines as cells."""

import csv
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import Any, NamedTuple

from steplog.read.formats.cells import is_number, value_of
from steplog.read.formats.roles import roles_of
from steplog.read.formats.textfile import Line
from steplog.read.lines import TOO_LONG

LINES_IN_HEAD = 50
MAX_ROW_LINES = 100
"""The most lines that a row with quoted line breaks can span."""

_SEPARATORS = ",;\t|"
_ROWS_BELOW = 3  # a row of units or of dashes may come first


class Layout(NamedTuple):
    """`line` is the header's number. `filled` says that rows of numbers were seen below it."""

    line: int
    separator: str
    names: tuple[str, ...]
    filled: bool


class Row(NamedTuple):
    """The cells of a row, or else its `fault`."""

    line: Line
    cells: list[str]
    fault: str | None = None


def find_layout(head: Sequence[str]) -> Layout | None:
    """The likeliest header among a file's first lines: it names a step, and numbers follow."""
    best, best_score = None, (False, False, 0)
    for separator in _SEPARATORS:
        lines = [(n, text) for n, text in enumerate(head, 1) if separator in text]
        table = [(n, cells) for n, text in lines if any(cells := _split(text, separator))]
        for place, (number, cells) in enumerate(table):
            if (names := header_in(cells)) is None:
                continue
            below = [row for _, row in table[place + 1 : place + 1 + _ROWS_BELOW]]
            filled, stepped = any(map(_has_number, below)), names_step(names)
            score = (stepped, filled, sum(map(bool, names)))
            if (stepped or filled) and score > best_score:
                best, best_score = Layout(number, separator, names, filled), score
            if stepped and filled:  # later ones are repeats, and must not hide the rows above them
                break
    return best


def header_in(cells: Sequence[str]) -> tuple[str, ...] | None:
    """The columns' names, if these cells can be a header."""
    names = [cell.strip() for cell in cells]
    names[0] = names[0].removeprefix("#").strip()  # as numpy.savetxt writes it
    while names and not names[-1]:
        names.pop()
    count = sum(map(bool, names))
    # A class's number can name a column, but "epoch,10" is a note above the header.
    if count < 2 or (_has_number(names) and not (count > 2 and names_step(names[:1]))):
        return None
    return roles_of(tuple(names)).names


def names_step(names: Sequence[str]) -> bool:
    """Whether one of these columns can be the step."""
    roles = roles_of(tuple(names))
    return bool(roles.step or roles.round)


def rows(lines: Iterable[Line], separator: str) -> Iterator[Row]:
    """The rows that are not blank. A quote that is never closed costs only its own line."""
    source, ahead = iter(lines), deque[Line]()
    while line := ahead.popleft() if ahead else next(source, None):
        if line.text is None:
            yield Row(line, [], TOO_LONG)
            continue
        if '"' not in line.text:
            cells = line.text.rstrip("\r\n").split(separator)
        else:
            ahead.extend(islice(source, MAX_ROW_LINES - 1 - len(ahead)))
            reader = _reader([line.text, *(each.text or "" for each in ahead)], separator)
            try:
                cells = next(reader)
            except csv.Error as error:
                yield Row(line, [], f"its quotes cannot be read ({error})")
                continue
            for _ in range(reader.line_num - 1):
                line = line._replace(whole=ahead.popleft().whole)
        if "".join(cells).strip():
            yield Row(line, cells)


def _reader(texts: list[str], separator: str) -> Any:
    # Padding after the last quote would be an error to a strict reader.
    if texts[0].rstrip().endswith('"') and not texts[0].count('"') % 2:
        texts[0] = texts[0].rstrip()
    return csv.reader(texts, delimiter=separator, skipinitialspace=True, strict=True)


def _split(text: str, separator: str) -> list[str]:
    try:
        return list(next(_reader([text], separator)))
    except csv.Error:
        return []


def _has_number(cells: Sequence[str]) -> bool:
    return any(is_number(value_of(cell.replace(",", "."))) for cell in cells)
