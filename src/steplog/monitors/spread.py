"""The norm and histogram of a tensor, computed on its device with no sync."""

import math
import sys
from collections.abc import Sequence
from typing import Any

from steplog.records.histogram import Histogram, stored_histogram

BINS = 32
_CHUNK = 2**22  # elements at a time, which bounds the memory that a measurement takes


def measure(tensor: Any, divisor: Any = None) -> Any:
    """A row for `read`: the lowest and highest finite value, four totals, and the bins' counts.

    torch.histc is no use here: it waits for the device, and raises in deterministic mode.
    """
    torch = sys.modules["torch"]
    wide = torch.float64 if tensor.is_cpu or tensor.is_cuda else torch.float32
    tensor = tensor.detach()
    tensor = tensor.coalesce().values() if tensor.is_sparse else tensor
    tensor = torch.view_as_real(tensor.resolve_conj()) if tensor.is_complex() else tensor
    parts = tensor.reshape(-1).split(_CHUNK) if tensor.numel() else ()

    def widened(part: Any) -> tuple[Any, Any]:
        values = part.to(wide) if divisor is None else part.to(wide) / divisor.to(part.device)
        return values, values.isfinite()

    totals = torch.zeros(4, dtype=wide, device=tensor.device)
    low, high = totals[0] + math.inf, totals[0] - math.inf
    for values, finite in map(widened, parts):
        low = low.minimum(values.where(finite, math.inf).min())
        high = high.maximum(values.where(finite, -math.inf).max())
        clean = values.where(finite, 0.0)
        sums = clean.sum(), clean.square().sum(), values.square().sum(), (~finite).sum().to(wide)
        totals = totals + torch.stack(sums)
    counts = torch.zeros(BINS + 1, dtype=torch.int64, device=tensor.device)
    for values, finite in map(widened, parts):
        place = ((values - low) / (high - low) * BINS).nan_to_num(0.0).clamp(0, BINS - 1)
        bins = place.long().where(finite, BINS)
        counts.scatter_add_(0, bins, torch.ones_like(bins))
    return torch.cat([torch.stack([low, high]), totals, counts[:BINS].to(wide)])


def read(row: Sequence[float]) -> tuple[float, Histogram]:
    """The L2 norm, which is not finite if any value is not, and the histogram."""
    low, high, total, finite_squares, squares, nonfinite = row[:6]
    counts = [int(count) for count in row[6:]]
    if low < high:
        edges = [low * (1 - n / BINS) + high * (n / BINS) for n in range(BINS + 1)]
    else:
        counts, edges = [sum(counts)], [low, low] if low == high else [0.0, 0.0]
    fields = {"counts": counts, "edges": sorted(edges), "nonfinite": int(nonfinite)}
    sums = {"sum": total, "sum_squares": finite_squares}
    return math.sqrt(squares), stored_histogram(fields | sums)
