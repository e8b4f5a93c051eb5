"""Errors for a name that does not exist."""

import difflib
from collections.abc import Iterable, Sequence

from steplog.records.errors import SteplogError


class UnknownNameError(SteplogError, KeyError):
    """There is no run, series or key of this name. The message gives the nearest one."""

    __str__ = SteplogError.__str__  # KeyError's would put it in quotes


def suggestion(wrong: object, known: Iterable[str]) -> str:
    """The end of a message that names the nearest valid name, if there is any."""
    names = list(dict.fromkeys(known))
    by_lower = {name.lower().rpartition("/")[2]: name for name in reversed(names)}
    by_lower |= {name.lower(): name for name in names}
    text = str(wrong).lower()
    nearest = difflib.get_close_matches(text, by_lower, n=1)
    nearest = nearest or sorted((name for name in by_lower if text in name), key=len)
    if nearest:
        return f"; did you mean {by_lower[nearest[0]]!r}?"
    listed = first_few(list(map(repr, names)))
    return f"; there {'are' if names[1:] else 'is'} {listed}" if names else ""


def first_few(names: Sequence[str], most: int = 5) -> str:
    """`a, b, c, ...`, for a message."""
    return ", ".join(names[:most]) + (", ..." if names[most:] else "")
