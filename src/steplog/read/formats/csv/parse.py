"""A table's lines as columns.

Lines that all have the header's cells go to polars' CSV reader. It says nothing of a row that is
short, or of which line is at fault. So among other lines, Python's reader looks at the odd ones.
"""

import csv
from collections import Counter, deque
from collections.abc import Iterable, Iterator
from pathlib import Path

import polars as pl

from steplog.read.configs import Configs
from steplog.read.formats.csv import decimals
from steplog.read.formats.csv.log import Header, names_in, reader, split
from steplog.read.rows.cells import is_number, value_of
from steplog.read.rows.columns import from_texts, where
from steplog.read.rows.fields import fields_of, is_identifier, is_label
from steplog.read.rows.table import Notes, Table
from steplog.read.text import Faults, Lines
from steplog.records.errors import SteplogError

_MOST_LINES_A_ROW = 100
_ROWS_FOR_TYPES = 1000
_USUAL = 3  # this many rows that stop at one column were written so, and are not torn
_CONFIG = "config/"  # Ray Tune's columns
_HAS_NUMBER = r"(^|[,;\t|]) *-?\d[\d.]* *($|[,;\t|])"
# Quotes, NULs, and what may be a header.
_NEEDS_A_LOOK = r"(?i)[\"\x00]|^[^,;\t|]*(step|ite?r|epoch|episode|round|generation|update)"
_NONE = Lines(b"", 0, 0)


class Parser:
    """Goes on from the earlier reads. A job that appends may write another header."""

    def __init__(self, path: Path, header: Header, notes: Notes, faults: Faults) -> None:
        self._path, self._header, self._notes, self._faults = path, header, notes, faults
        self._separator, self._state = header.separator, notes.part("csv")
        self._names = self._checked(tuple(self._state.get("names", header.names)), header.line)
        self._open = _NONE  # from a quote on that the next lines may close
        if self._state.get("left_open"):
            notes.doubt()

    def tables(self, chunks: Iterable[Lines]) -> list[Table]:
        """The rows below the header. Those that cannot be read become faults."""
        tables: list[Table] = []
        for given in chunks:
            lines = given.without(self._header.line + 1 - given.first)
            if (held := self._open).count:
                lines = Lines(held.data + lines.data, held.first, held.count + lines.count)
            if lines.count:
                self._state["last"] = lines.data[lines.data.rfind(b"\n", 0, -1) + 1 :].decode()
                self._open = _NONE
                tables += self._tidy(lines) or self._untidy(lines)
        if self._open.count:
            self._state["left_open"] = True
            tables += self._untidy(self._open)
        self._report_strays(tables)
        return tables

    def is_whole(self, line: str) -> bool:
        """Whether a last line with no end has all its cells, and the last is not plainly cut."""
        last = len(self._names) - 1
        row, before = (split(own, self._separator) for own in (line, self._state.get("last", "")))
        if self._open.count or len(row) <= last:
            return bool(self._open.count)
        value, old = (value_of("".join(own[last:]).replace(",", ".")) for own in (row, before))
        if type(value) is str:
            return not (is_number(old) or self._names[last] in self._state.get("numeric", ()))
        is_step = self._names[last] == fields_of(self._names).counter and is_number(old)
        return not (is_step and (value is None or value < old))

    def _tidy(self, lines: Lines) -> list[Table] | None:
        names, data, separator = self._names, lines.data, self._separator
        kept = {str(n): pl.String for n, name in enumerate(names) if self._stays_text(name)}
        if data.startswith((b"x^", b"x\x01")):  # polars would take it for compressed
            return None
        try:
            frame = pl.read_csv(
                data,
                has_header=False,
                new_columns=list(map(str, range(len(names)))),
                separator=separator,
                schema_overrides=kept,
                infer_schema_length=_ROWS_FOR_TYPES,
            )
        except pl.exceptions.PolarsError:
            return None
        if frame.shape != (lines.count, len(names)) or self._state.get("commas"):
            return None
        columns, has_quotes = frame.get_columns(), b'"' in data
        # A header again would have made its columns text, and a short row leaves the last empty.
        named = (own for name, own in zip(names, columns, strict=True) if name[:1].isalpha())
        if not any(own.dtype.is_numeric() for own in named):
            return None
        separators = lines.count * (len(names) - 1)
        if columns[-1].has_nulls() and (has_quotes or data.count(separator.encode()) != separators):
            return None
        if b"\0" in data:
            return None
        if (has_quotes or separator != ",") and any(map(decimals.has_commas, columns)):
            return None
        self._state["widest"] = len(names)
        return [self._table(pl.int_range(lines.count, eager=True) + lines.first, columns)]

    def _untidy(self, lines: Lines) -> Iterator[Table]:
        """A table for each header. Python takes all the lines that follow another header."""
        texts = pl.Series([lines.data[:-1].decode()]).str.split("\n")[0].str.strip_suffix("\r")
        first_names, cuts = self._names, len(self._names) - 1
        is_plain = texts.str.count_matches(self._separator, literal=True) == cuts
        is_plain &= texts.str.contains(_HAS_NUMBER) & ~texts.str.contains(_NEEDS_A_LOOK)
        odd = self._odd_rows(texts, lines.first, is_plain)
        latest, places = self._names, is_plain.arg_true().cast(pl.Int64)
        full_from = lines.first + (places[0] if len(places) else lines.count)
        for self._names, rows in odd.items():
            schema = {f"field_{n}": pl.String for n in range(len(self._names))}
            frame = pl.DataFrame(
                self._of_right_width(rows, full_from), {**schema, "line": pl.Int64}, orient="row"
            )
            if self._names == first_names and len(places):
                plain = texts[places].str.split_exact(self._separator, cuts).struct.unnest()
                frame = pl.concat([plain.with_columns(line=places + lines.first), frame]).sort(
                    "line"
                )
                self._state["widest"] = len(first_names)
            if frame.height:
                *columns, numbers = frame.get_columns()
                yield self._table(numbers, self._with_points(numbers, columns))
        self._names = self._state["names"] = latest

    def _odd_rows(
        self, texts: pl.Series, first: int, is_plain: pl.Series
    ) -> dict[tuple[str, ...], dict[int, list[str]]]:
        """By header and line, the cells of the other lines. Those are struck from `is_plain`.

        A quote that is never closed costs only its own line.
        """
        found: dict[tuple[str, ...], dict[int, list[str]]] = {self._names: {}}
        end, places = 0, deque((~is_plain).arg_true())
        while places:
            if (place := places.popleft()) < end:
                continue
            row, end = split(text := texts[place], self._separator), place + 1
            if "\0" in text:  # the row behind them may have lost its start
                self._faults.append((first + place, "NUL bytes stand in place of lost rows"))
                continue
            if '"' in text and not row:
                ahead = texts.slice(place, _MOST_LINES_A_ROW).to_list()
                try:
                    row = next(parsed := reader(ahead, self._separator))
                    is_plain.scatter(range(place, end := place + parsed.line_num), False)
                except csv.Error as error:
                    may_close = "end of data" in str(error) and len(ahead) < _MOST_LINES_A_ROW
                    if may_close and not self._state.get("left_open"):
                        data = "\n".join([*ahead, ""]).encode()
                        self._open = Lines(data, first + place, len(ahead))
                        is_plain.scatter(range(place, len(texts)), False)
                        break
                    self._faults.append((first + place, f"its quotes cannot be read ({error})"))
            start = "".join(row).lstrip()[:1]
            names = None if start.isdigit() else names_in(row)
            if names and (names == self._header.names or fields_of(names).counter):
                self._names = self._checked(names, first + place)
                if self._names not in found and len(found) == 1:
                    places = deque(range(end, len(texts)))
                    is_plain.scatter(range(place, len(texts)), False)
                found.setdefault(self._names, {})
            elif start and (start not in "#`" or len(row) >= len(self._names)):
                found[self._names][first + place] = row
        return found

    def _of_right_width(self, rows: dict[int, list[str]], full_from: int) -> list[list[object]]:
        """Rows from before a column appeared are short too, but they are many, or come first."""
        wanted, before = len(self._names), Counter[str](self._state.get("widths"))
        short = Counter(str(len(row)) for row in rows.values() if len(row) < wanted)
        if any(0 < before[width] < _USUAL for width in short):
            self._notes.doubt()
        self._state["widths"] = counts = dict(before + short)
        kept: list[list[object]] = []
        for line, row in rows.items():
            width, widest = len(row), wanted if line > full_from else self._state.get("widest", 0)
            fault = f"it has {width} cells, but the header has {wanted}"
            if "".join(row[wanted:]).strip():
                hint = "is a column unnamed, or a decimal comma unquoted?"
                self._faults.append((line, f"{fault}; {hint}"))
            elif width == 1 or (width < min(wanted, widest) and counts[str(width)] < _USUAL):
                self._faults.append((line, fault))
            else:
                self._state["widest"] = max(width, self._state.get("widest", 0))
                kept.append([*row[:wanted], *[None] * (wanted - width), line])
        return kept

    def _with_points(self, lines: pl.Series, columns: list[pl.Series]) -> list[pl.Series]:
        """Only the whole file can tell what its commas are."""
        if not (self._state.get("commas") or any(map(decimals.has_commas, columns))):
            return columns
        self._notes.doubt()
        self._state["commas"] = True
        given = {n: own for n, own in enumerate(columns) if not self._stays_text(self._names[n])}
        try:
            found = decimals.with_points(given)
        except decimals.AmbiguousError as error:
            place, row, cell = error.args
            raise SteplogError(
                f"{self._path}, line {lines[row]}: {cell!r} under {self._names[place]!r} may have "
                "a decimal mark or a thousands separator; save the file with decimal points and no "
                "thousands separators"
            ) from None
        return [found.get(n, own) for n, own in enumerate(columns)]

    def _table(self, lines: pl.Series, given: list[pl.Series]) -> Table:
        table, is_rays = Table(lines, []), fields_of(self._names).tool == "ray"
        config: dict[str, object] = {}
        for name, column in zip(self._names, given, strict=True):
            typed = self._typed(name, column.alias("")) if name else []
            if is_rays and name.startswith(_CONFIG):
                values = (own[-1] for own in typed if own[-1] is not None)
                config[name.removeprefix(_CONFIG)] = next(values, None)
            else:
                table.columns.extend((name, own) for own in typed)
        if config:
            Configs(self._notes.state).add(config)
        return table

    def _typed(self, name: str, column: pl.Series) -> Iterable[pl.Series]:
        if column.dtype != pl.String:
            return [column.cast(pl.Float64) if column.dtype == pl.Int128 else column]
        texts = where((texts := column.str.strip_chars()) != "", texts)
        return [texts] if self._stays_text(name) else from_texts(texts)

    def _stays_text(self, name: str) -> bool:
        return is_identifier(name) or (name == "text" and fields_of(self._names).export)

    def _report_strays(self, tables: list[Table]) -> None:
        """Text in a column of numbers is kept, but no chart will show it."""
        fields, texts = fields_of(self._names), []
        numeric, had_text = (self._state.setdefault(part, {}) for part in ("numeric", "texts"))
        for rows, columns in tables:
            for name, column in (pair for pair in columns if pair[1].count()):
                if column.dtype == pl.String:
                    texts.append((name, rows, column))
                elif name not in numeric:
                    numeric[name] = True
                    if name in had_text:
                        self._notes.doubt()
        for name, rows, column in texts:
            if name not in (*fields.ignored, *fields.times, fields.counter) and not is_label(name):
                had_text[name] = True
                for row in column.is_not_null().arg_true() if name in numeric else ():
                    fault = f"{column[row][:40]!r} under {name!r} is not a number"
                    self._faults.append((rows[row], fault))

    def _checked(self, names: tuple[str, ...], line: int) -> tuple[str, ...]:
        for name, count in Counter(names).items():
            if name and count > 1:
                raise SteplogError(
                    f"{self._path}, line {line}: {count} columns are named {name!r}; rename one"
                )
        # A first column with no name is the index that pandas writes.
        return tuple(name or (f"column {n + 1}" if n else "") for n, name in enumerate(names))
