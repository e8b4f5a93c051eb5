"""Decimal commas and thousands separators. Whether 1,234 has either is told by the other cells."""

from collections.abc import Mapping

import polars as pl

_SPACE = r"(\d)[ \u00a0\u202f\u2009'’](\d{3})\b"
_EITHER = r"^[-+−]?[1-9]\d{0,2}[.,]\d{3}$"
_FORMS = {  # by the decimal mark
    mark: rf"^[-+−]?(([1-9]\d{{0,2}}(\{group}\d{{3}})+|\d+)(\{mark}\d*)?|\{mark}\d+)"
    r"([eE][-+]?\d+)? ?%?$"
    for mark, group in (".,", ",.")
}


class AmbiguousError(Exception):
    """A cell can be read as two different numbers. It has the cell's column, row and text."""


def has_commas(column: pl.Series) -> bool:
    """Whether a number in a column of text has a comma."""
    if column.dtype != pl.String:
        return False
    some = _bare(column.filter(column.str.contains(",", literal=True)))
    return bool(len(some) and some.str.contains("|".join(_FORMS.values())).any())


def with_points(columns: Mapping[int, pl.Series]) -> dict[int, pl.Series]:
    """With decimal points and no thousands separators. Raises AmbiguousError."""
    texts = {key: _bare(column) for key, column in columns.items()}
    fits = {
        key: {m: own.str.contains(form) for m, form in _FORMS.items()} for key, own in texts.items()
    }
    marks = {
        key: {mark for mark, other in (".,", ",.") if (own[mark] & ~own[other]).any()}
        for key, own in fits.items()
    }
    in_file, found = set().union(*marks.values()), {}
    for key, text in texts.items():
        point, comma, either = fits[key]["."], fits[key][","], text.str.contains(_EITHER)
        known = marks[key] or in_file
        unclear = either & (text.str.contains(",") | bool(known))
        if len(known) != 1 and unclear.any():
            raise AmbiguousError(key, row := unclear.arg_true()[0], text[row])
        is_comma = (comma & ~point) | (either & (known == {","}))
        with_comma = text.str.replace_all(".", "", literal=True).str.replace(",", ".")
        with_point = text.str.replace_all(",", "").zip_with(point.fill_null(False), columns[key])
        found[key] = with_comma.zip_with(is_comma.fill_null(False), with_point)
    return found


def _bare(column: pl.Series) -> pl.Series:
    """Twice, since matches do not overlap."""
    return column.str.strip_chars().str.replace_all(_SPACE, "$1$2").str.replace_all(_SPACE, "$1$2")
