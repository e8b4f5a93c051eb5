"""A table as a log."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import islice
from typing import TYPE_CHECKING, Any

from steplog.read.formats import cells, textfile
from steplog.read.formats.base import ForeignLog
from steplog.read.formats.configs import Configs
from steplog.read.formats.roles import roles_of
from steplog.read.formats.rows import Rows
from steplog.read.formats.table import layout
from steplog.read.formats.table.decimals import AmbiguousError, Decimals
from steplog.read.formats.table.layout import Layout, Row
from steplog.records.problems import SteplogError

if TYPE_CHECKING:
    from steplog.read.builder import Builder

Names = tuple[str, ...]

_CONFIG = "config/"  # Ray Tune's columns
_USUAL = 3  # this many rows that stop at one column were written so, and are not torn
_LONGEST_HEADER = 2**20


class TableLog(ForeignLog):
    """Read anew on each change: Lightning and Stable-Baselines3 rewrite it for a new column."""

    format = "csv"

    def read_records(self, into: "Builder", configs: Configs) -> None:
        head = islice(textfile.lines(self.file), layout.LINES_IN_HEAD)
        found = layout.find_layout([(line.text or "")[:_LONGEST_HEADER] for line in head])
        if found is None:
            raise SteplogError(f"{self.file} has no header in its first lines")
        widths, decimals = self._survey(found)
        table = _Table(Rows(into, configs, stepped=False), configs, widths, decimals)
        first_fault = None
        for names, row in self._rows(found):
            place = f"line {row.line.number}"
            try:
                table.add(names, row)
            except AmbiguousError as error:
                raise SteplogError(f"{self.file}, {place}: {error}") from None
            except ValueError as fault:
                if row.line.whole or row.line.text is None:  # else it may be half written
                    first_fault = first_fault or f"{place}: {fault}"
                    into.damage(self.file, place, str(fault))
        if first_fault and not into.contents.seq:
            raise SteplogError(f"{self.file} has no row that can be read; {first_fault}")
        for number, reason in table.strays():
            into.damage(self.file, f"line {number}", reason)

    def read(self, into: "Builder") -> None:
        super().read(into)
        if into.state["rows"].get("in_rounds") == "epoch":
            into.contents.total_steps = cells.whole(into.contents.config.get("epochs"))

    def _survey(self, found: Layout) -> tuple[Counter[int], Decimals]:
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
            elif start not in ("#", "`") or len(row.cells) >= len(
                names
            ):  # else a comment or a fence
                yield names, row

    def _checked(self, names: Names, line: int) -> Names:
        for name, count in Counter(names).items():
            if name and count > 1:
                raise SteplogError(
                    f"{self.file}, line {line}: {count} columns are named {name!r}; rename one"
                )
        # A first column with no name is the index that pandas writes.
        return tuple(name or (f"column {n + 1}" if n else "") for n, name in enumerate(names))


class _Table:
    def __init__(
        self, rows: Rows, configs: Configs, widths: Counter[int], decimals: Decimals
    ) -> None:
        self._rows, self._configs, self._widths, self._decimals = rows, configs, widths, decimals
        self._widest = 0
        self._last: dict[str, Any] = {}
        self._numeric: set[str] = set()
        self._texts: dict[str, list[tuple[int, str]]] = defaultdict(list)

    def add(self, names: Names, row: Row) -> None:
        self._check_width(names, row)
        value = self._decimals.value
        values = {
            name: value(name, cell) if cell else None
            for name, cell in zip(names, row.cells, strict=False)
        }
        values.pop("", None)
        roles = roles_of(names)
        if not row.line.whole and self._is_cut(values, roles.step or roles.round):
            raise ValueError("it is half written")
        if roles.tool == "ray":
            own = [name for name in values if name.startswith(_CONFIG)]
            self._configs.add({name.removeprefix(_CONFIG): values.pop(name) for name in own})
        self._rows.add(values)
        self._last = values
        for name, cell in values.items():
            if type(cell) is not str:
                if cell is not None:
                    self._numeric.add(name)
            elif name not in roles.ignored and name not in roles.times:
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
