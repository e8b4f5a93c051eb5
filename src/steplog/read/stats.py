"""The last, lowest and highest point of each series, in the form that `status.json` has."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

from steplog.journal.summary import dump_point

if TYPE_CHECKING:
    import polars as pl


class Point(NamedTuple):
    """One value of a series."""

    step: int
    value: float


def of_series(series: "pl.DataFrame") -> dict[str, Any]:
    """The entry for a series that has points. Only finite values are extremes."""
    points = series.select("step", "value")
    finite = points.filter(points["value"].is_finite())
    # Of equal values the earliest counts, which arg_min does not promise.
    values = finite["value"]
    low, high = (
        finite.row((values == extreme).arg_true()[0]) if finite.height else None
        for extreme in (values.min(), values.max())
    )
    return {"last": dump_point(points.row(-1)), "min": dump_point(low), "max": dump_point(high)}


def point(entry: Mapping[str, Any], part: str) -> Point | None:
    """An entry's "last", "min" or "max"."""
    if (found := entry[part]) is None:
        return None
    value = found["value"]
    return Point(found["step"], int(value) if isinstance(value, int) else float(value))


def of_status(status: Mapping[str, Any], size: int) -> dict[str, Any] | None:
    """The writer's own entries, if they are sound and cover a journal of this size."""
    try:
        series = status["summary"]["series"]
        usable = status["summary"]["cursor"]["metrics"] == size and all(
            point(entry, "last") and "min" in entry and "max" in entry for entry in series.values()
        )
    except (AttributeError, KeyError, TypeError, ValueError):
        return None
    return dict(series) if usable else None
