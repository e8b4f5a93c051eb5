"""A table as a log."""

import contextlib
from collections import Counter, defaultdict
from collections.abc import Iterator
from functools import lru_cache
from itertools import islice
from typing import TYPE_CHECKING, Any

from steplog.read.formats import cells, textfile
from steplog.read.formats.base import ForeignLog
from steplog.read.formats.configs import Configs
from steplog.read.formats.entries import Entry, entry_of
from steplog.read.formats.roles import is_identifier, roles_of
from steplog.read.formats.rows import Rows
from steplog.read.formats.table import layout
from steplog.read.formats.table.decimals import AmbiguousError, Decimals
from steplog.read.formats.table.layout import Layout, Row
from steplog.records.errors import SteplogError

if TYPE_CHECKING:
    from steplog.read.store.builder import Builder

Names = tuple[str, ...]

_CONFIG = "config/"  # Ray Tune's columns
_USUAL = 3  # this many rows that stop at one column were written so, and are not torn
_LONGEST_HEADER = 2**20
_COMMENT_OR_FENCE = ("#", "`")


class TableLog(ForeignLog):
    """Read anew on each change: Lightning and Stable-Baselines3 rewrite it for a new column."""

    format = "csv"

    def read_records(self, into: "Builder", configs: Configs) -> None:
        head = islice(textfile.lines(self.file), layout.LINES_IN_HEAD)
        found = layout.find_layout([(line.text or "")[:_LONGEST_HEADER] for line in head])
        if found is None:
            raise SteplogError(f"{self.file} has no header in its first lines")
        widths, decimals = self._measure(found)
        rows = Rows(self.file, into, configs, lambda: self._entries(found, widths, decimals))
        table = _Table(widths, decimals)
        first_fault = None
        for names, row in self._rows(found):
            place = f"line {row.line.number}"
            try:
                config, values = table.split(names, row)
                configs.add(config)
                rows.add(values, row.line.number)
                table.note(names, row, values)
            except AmbiguousError as error:
                raise SteplogError(f"{self.file}, {place}: {error}") from None
            except ValueError as fault:
                if row.line.whole or row.line.text is None:  # else it may be half written
                    first_fault = first_fault or f"{place}: {fault}"
                    into.damage(self.file, place, str(fault))
        if first_fault and not into.manifest.seq:
            raise SteplogError(f"{self.file} has no row that can be read; {first_fault}")
        for number, reason in table.strays():
            into.damage(self.file, f"line {number}", reason)
        into.state["counts_epochs"] = rows.counts_epochs()

    def read(self, into: "Builder") -> None:
        super().read(into)
        if into.state["counts_epochs"]:
            into.manifest.total_steps = cells.whole(into.manifest.config.get("epochs"))

    def _entries(self, found: Layout, widths: Counter[int], decimals: Decimals) -> Iterator[Entry]:
        table = _Table(widths, decimals)
        for names, row in self._rows(found):
            with contextlib.suppress(ValueError, AmbiguousError):  # the read itself reports them
                yield entry_of(table.split(names, row)[1])

    def _measure(self, found: Layout) -> tuple[Counter[int], Decimals]:
        """How many rows have each number of cells, and which decimal marks are in use."""
        widths, decimals, has_commas = Counter[int](), Decimals(), False
        for _, row in self._rows(found):
            widths[len(row.cells)] += 1
            has_commas = has_commas or "," in "".join(row.cells)
        for names, row in self._rows(found) if has_commas else ():
            decimals.observe(names, row.cells)
        return widths, decimals

    def _rows(self, found: Layout) -> Iterator[tuple[Names, Row]]:
        """Each row with its header. A job that appends may write another, with other columns."""
        names = self._checked(found.names, found.line)
        lines = islice(textfile.lines(self.file), found.line, None)
        for row in layout.rows(lines, found.separator):
            start = "".join(row.cells[:1]).lstrip()[:1]
            again = layout.header_in(row.cells) if row.cells and not start.isdigit() else None
            if again and (again == found.names or layout.names_step(again)):
                names = self._checked(again, row.line.number)
            elif start not in _COMMENT_OR_FENCE or len(row.cells) >= len(names):
                yield names, row

    def _checked(self, names: Names, line: int) -> Names:
        for name, count in Counter(names).items():
            if name and count > 1:
                raise SteplogError(
                    f"{self.file}, line {line}: {count} columns are named {name!r}; rename one"
                )
        # A first column with no name is the index that pandas writes.
        return tuple(name or (f"column {n + 1}" if n else "") for n, name in enumerate(names))


@lru_cache(maxsize=64)
def _text_columns(names: Names) -> frozenset[str]:
    roles = roles_of(names)
    return frozenset(n for n in names if is_identifier(n) or (n == "text" and roles.export))


class _Table:
    def __init__(self, widths: Counter[int], decimals: Decimals) -> None:
        self._widths, self._decimals = widths, decimals
        self._widest = 0
        self._last: dict[str, Any] = {}
        self._numeric: set[str] = set()
        self._texts: dict[str, list[tuple[int, str]]] = defaultdict(list)

    def split(self, names: Names, row: Row) -> tuple[dict[str, Any], dict[str, Any]]:
        """The config in a row, and its values."""
        self._check_width(names, row)
        value, texts = self._decimals.value, _text_columns(names)
        values = {
            name: (cell.strip() or None) if name in texts or not cell else value(name, cell)
            for name, cell in zip(names, row.cells, strict=False)
        }
        values.pop("", None)
        roles = roles_of(names)
        if not row.line.whole and self._is_cut(values, roles.step or roles.round):
            raise ValueError("it is half written")
        own = [name for name in values if name.startswith(_CONFIG)] if roles.tool == "ray" else []
        return {name.removeprefix(_CONFIG): values.pop(name) for name in own}, values

    def note(self, names: Names, row: Row, values: dict[str, Any]) -> None:
        """Remember a row that was added."""
        self._last, roles = values, roles_of(names)
        for name, cell in values.items():
            if type(cell) is not str:
                if cell is not None:
                    self._numeric.add(name)
            elif name not in roles.ignored and name not in roles.times and name not in roles.labels:
                self._texts[name].append((row.line.number, cell[:40]))

    def strays(self) -> list[tuple[int, str]]:
        """The lines with text in a column of numbers. It is kept, but no chart will show it."""
        return sorted(
            (number, f"{text!r} under {name!r} is not a number")
            for name in self._numeric & self._texts.keys()
            for number, text in self._texts[name]
        )

    def _check_width(self, names: Names, row: Row) -> None:
        if row.fault:
            raise ValueError(row.fault)
        width = len(row.cells)
        if width > len(names) and "".join(row.cells[len(names) :]).strip():
            raise ValueError(
                f"it has {width} cells, but the header has {len(names)}; "
                "is a column unnamed, or a decimal comma unquoted?"
            )
        # Rows from before a column appeared are short too.
        is_usual = width >= self._widest or self._widths[width] >= _USUAL
        if width < len(names) and not (is_usual and row.line.whole and width > 1):
            raise ValueError(f"it has {width} cells, but the header has {len(names)}")
        self._widest = max(self._widest, width)

    def _is_cut(self, values: dict[str, Any], step: str | None) -> bool:
        """Whether the last cell of a line with no end is plainly just the start of a value."""
        name, value = next(reversed(values.items()))
        if type(value) is str:
            return name in self._numeric
        before = self._last.get(name)
        return name == step and cells.is_number(before) and (value is None or value < before)
