"""Decimal commas and thousands separators. Whether 1,234 has either is told by the other cells."""

import re
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from steplog.read.formats.cells import value_of

_SPACES = re.compile(r"(?<=\d)[ \u00a0\u202f\u2009'’](?=\d{3}(?!\d))")
_EITHER = re.compile(r"[-+−]?[1-9]\d{0,2}([.,])\d{3}")
_FORMS = {  # by the decimal mark
    mark: re.compile(
        rf"[-+−]?(?=[.,]?\d)([1-9]\d{{0,2}}(\{group}\d{{3}})++|\d*+)"
        rf"(\{mark}\d*+)?([eE][-+]?\d+)? ?%?"
    )
    for mark, group in (".,", ",.")
}


class AmbiguousError(Exception):
    """A cell can be read as two different numbers."""


class Decimals:
    """Show it every row, then ask for the values."""

    def __init__(self) -> None:
        self._by_column: dict[str, set[str]] = defaultdict(set)
        self._in_file: set[str] = set()

    def observe(self, names: Sequence[str], cells: Sequence[str]) -> None:
        """Note the decimal marks of those cells that can be read in only one way."""
        for name, cell in zip(names, cells, strict=False):
            if "." in cell or "," in cell:
                text = _SPACES.sub("", cell.strip())
                marks = [mark for mark, form in _FORMS.items() if form.fullmatch(text)]
                if len(marks) == 1:
                    self._by_column[name].add(marks[0])
                    self._in_file.add(marks[0])

    def value(self, name: str, cell: str) -> Any:
        """As `value_of`. Raises AmbiguousError."""
        if "," not in cell and "," not in self._in_file:
            value = value_of(cell)
            if type(value) is not str:
                return value
        text = _SPACES.sub("", cell.strip())
        marks = [mark for mark, form in _FORMS.items() if form.fullmatch(text)]
        if either := _EITHER.fullmatch(text):
            marks = list(self._by_column.get(name) or self._in_file or {"."} & {either[1]})
            if len(marks) != 1:
                raise AmbiguousError(
                    f"{cell.strip()!r} under {name!r} may have a decimal mark or a thousands "
                    "separator; save the file with decimal points and no thousands separators"
                )
        if not marks:
            return value_of(cell.strip())
        return value_of(text.replace("." if marks[0] == "," else ",", "").replace(",", "."))
