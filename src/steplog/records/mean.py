"""The Mean value."""

import math
from typing import Any

from steplog.records.arrays import is_array, is_tensor


class Mean:
    """Averages numbers or tensors between `log` calls, on their device and without a sync.

    Pass it to `Run.log` or `steplog.reduce` as a value. Either takes the average and empties it.
    """

    def __init__(self) -> None:
        self._total: Any = None
        self._weight: Any = 0

    def update(self, value: Any, weight: Any = 1) -> None:
        """Count `value`, or each of its elements, `weight` times. No reference to it is kept."""
        count = math.prod(value.shape) if is_array(value) else 1
        weight = _summed(weight)
        term = _summed(value) * weight
        self._total = term if self._total is None else self._total + term
        self._weight = self._weight + weight * count

    @property
    def weight(self) -> Any:
        """The sum of the weights since it was last emptied."""
        return self._weight

    @property
    def value(self) -> Any:
        """The average so far, which is a tensor if the values were. None while it is empty."""
        if not is_array(self._weight) and self._weight == 0:
            return None
        return self._total / self._weight

    def pop(self) -> Any:
        """Give `value`, and start afresh."""
        value, self._total, self._weight = self.value, None, 0
        return value


def _summed(value: Any) -> Any:
    """A sum in bfloat16 stops growing after a few hundred terms, so sums are kept wider."""
    if is_tensor(value):
        value = value.detach()
        return (value.double() if value.is_cpu or value.is_cuda else value.float()).sum()
    if is_array(value):
        return value.astype(float).sum()
    return float(value)
