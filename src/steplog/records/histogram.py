"""The Histogram value."""

import math
import sys
from collections.abc import Mapping, Sequence
from functools import cached_property
from itertools import pairwise
from typing import Any

from steplog.records.arrays import as_numpy
from steplog.records.errors import SteplogError

MAX_BINS = 4096
_LARGEST = sys.float_info.max
_FIELDS = ("counts", "edges", "sum", "sum_squares", "nonfinite")


class _Counted(dict[str, Any]):
    """A histogram's fields, which stand in place of values that were counted elsewhere."""


class Histogram:
    """A distribution to log: `Histogram(values)`, or `Histogram(counts=..., edges=...)`.

    `values` is an array, tensor or list of any shape, counted into `bins` equal bins. NaN and
    the infinities are counted apart. The values are read each time the histogram is logged, so
    making one never raises.
    """

    def __init__(
        self, values: Any = None, bins: int = 64, *, counts: Any = None, edges: Any = None
    ) -> None:
        self._source = (values, bins, counts, edges)

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        if self._source[0] is None and self._source[2] is None and "_fields" in state:
            self._source = (_Counted(state["_fields"]), 0, None, None)  # as a release read it

    @cached_property
    def _fields(self) -> dict[str, Any]:
        values, bins, counts, edges = self._source
        if isinstance(values, _Counted):
            return values
        if (values is None) == (counts is None or edges is None):
            raise SteplogError("a histogram takes either values, or counts and edges")
        return _finite(_from_bins(counts, edges) if values is None else _from_values(values, bins))

    @property
    def counts(self) -> tuple[float, ...]:
        """How many values each bin holds."""
        return tuple(self._fields["counts"])

    @property
    def edges(self) -> tuple[float, ...]:
        """The bins' borders, one more than there are bins."""
        return tuple(self._fields["edges"])

    @property
    def sum(self) -> float:
        """The sum of the finite values; estimated from the bins where only those were given."""
        return float(self._fields["sum"])

    @property
    def sum_squares(self) -> float:
        """The sum of their squares."""
        return float(self._fields["sum_squares"])

    @property
    def nonfinite(self) -> int:
        """How many values were NaN or infinite."""
        return int(self._fields["nonfinite"])


def histogram_fields(histogram: Histogram, save: object = None) -> dict[str, Any]:
    """Its counts, edges and totals, as they stand in a journal line."""
    fields = {name: getattr(histogram, name) for name in _FIELDS}
    return fields | {"counts": list(histogram.counts), "edges": list(histogram.edges)}


def stored_histogram(fields: Mapping[str, Any], find: object = None) -> Histogram:
    """The histogram that has exactly these `histogram_fields`."""
    return Histogram(_Counted(_finite({name: fields[name] for name in _FIELDS})))


def merge_bins(
    counts: Sequence[float], edges: Sequence[float], most: int
) -> tuple[list[float], list[float]]:
    """The counts and edges after joining neighbours into at most `most` bins."""
    width = max(1, math.ceil(len(counts) / most))
    merged = [sum(counts[start : start + width]) for start in range(0, len(counts), width)]
    return merged, [*edges[:-1:width], edges[-1]]


def _finite(fields: dict[str, Any]) -> dict[str, Any]:
    for name in ("sum", "sum_squares"):  # these can overflow, and JSON has no infinity
        total = fields[name]
        fields[name] = 0.0 if math.isnan(total) else max(-_LARGEST, min(total, _LARGEST))
    return fields


def _from_values(values: Any, bins: int) -> dict[str, Any]:
    if not 1 <= bins <= MAX_BINS:
        raise SteplogError(f"a histogram has 1 to {MAX_BINS} bins, not {bins}")
    array = as_numpy(values).ravel().astype("float64", copy=False)
    numpy = sys.modules["numpy"]
    finite = array[numpy.isfinite(array)]
    low, high = (finite.min(), finite.max()) if finite.size else (0.0, 0.0)
    with numpy.errstate(all="ignore"):
        try:
            counts, edges = numpy.histogram(finite, bins, range=(low, high))
        except (ValueError, IndexError):  # too narrow or too wide for floats to divide
            counts = edges = None
        if counts is None or edges is None or low == high or not numpy.isfinite(edges).all():
            counts, edges = numpy.array([finite.size]), numpy.array([low, high])
        return {
            "counts": counts.tolist(),
            "edges": edges.tolist(),
            "sum": float(finite.sum()),
            "sum_squares": float(numpy.square(finite).sum()),
            "nonfinite": array.size - finite.size,
        }


def _from_bins(counts: Any, edges: Any) -> dict[str, Any]:
    counts, edges = [float(count) for count in counts], [float(edge) for edge in edges]
    if not 1 <= len(counts) <= MAX_BINS or len(edges) != len(counts) + 1:
        raise SteplogError(
            f"a histogram has 1 to {MAX_BINS} counts and one more edge, "
            f"not {len(counts)} counts and {len(edges)} edges"
        )
    if not all(map(math.isfinite, counts + edges)) or edges != sorted(edges) or min(counts) < 0:
        raise SteplogError("a histogram needs finite, rising edges and counts of 0 or more")
    middles = [left / 2 + right / 2 for left, right in pairwise(edges)]
    weighted = list(zip(counts, middles, strict=True))
    exact = [int(count) if count.is_integer() and count < 2**53 else count for count in counts]
    return {
        "counts": exact,
        "edges": edges,
        "sum": sum(count * middle for count, middle in weighted),
        "sum_squares": sum(count * middle * middle for count, middle in weighted),
        "nonfinite": 0,
    }
