"""The Mean value."""

import math
import sys
from typing import Any

from steplog.records.arrays import is_array, is_sharded, is_tensor, local, sharded_error


class Mean:
    """Averages numbers or tensors between `log` calls, on their device and without a sync.

    Pass it to `Run.log` or `steplog.reduce` as a value. Either takes the average and empties it.
    """

    def __init__(self) -> None:
        self._total: Any = None
        self._weight: Any = 0
        self._refused = False

    def update(self, value: Any, weight: Any = 1) -> None:
        """Count `value`, or each of its elements, `weight` times. No reference to it is kept.

        An array of weights, such as a mask, is broadcast against the values. What has weight 0
        does not count, even if it is NaN.
        """
        if is_sharded(value) or is_sharded(weight):
            self._refused = True  # arithmetic on it can start a collective
            return
        value, weight = _widened(value), _widened(weight)
        if is_array(weight):
            term, weight = _weighted_sums(value, weight)
        elif weight == 0:
            return
        elif is_array(value):
            term, weight = value.sum() * weight, math.prod(value.shape) * weight
        else:
            term = value * weight
        self._total = term if self._total is None else self._total + term
        self._weight = self._weight + weight

    @property
    def weight(self) -> Any:
        """The sum of the weights since it was last emptied."""
        return self._weight

    @property
    def value(self) -> Any:
        """The average so far, which is a tensor if the values were. None while it is empty.

        Raises SteplogError if it was given a sharded tensor since it was last emptied.
        """
        if self._refused:
            raise sharded_error()
        if _is_on_host(self._weight) and self._weight == 0:
            return None
        return self._total / self._weight

    def pop(self) -> Any:
        """Give `value`, and start afresh."""
        try:
            return self.value
        finally:
            self._total, self._weight, self._refused = None, 0, False


def _is_on_host(value: Any) -> bool:
    """Whether it is a Python or NumPy number, which can be read without waiting for a device."""
    return not is_array(value) or isinstance(value, float)


def _widened(value: Any) -> Any:
    """A sum in bfloat16 stops growing after a few hundred terms, so sums are kept wider."""
    if is_tensor(value):
        value = local(value).detach()
        return value.double() if value.is_cpu or value.is_cuda else value.float()
    value = value.astype(float) if is_array(value) else value
    return float(value) if _is_on_host(value) else value


def _weighted_sums(value: Any, weight: Any) -> tuple[Any, Any]:
    """The sum of the weighted values and that of their weights, with no branch on either."""
    if is_tensor(value) or is_tensor(weight):
        library = sys.modules["torch"]
        value, weight = _on_one_device(value, weight)
    else:
        library = sys.modules["jax.numpy" if _is_jax(value) or _is_jax(weight) else "numpy"]
    terms = library.where(weight != 0, value, 0.0) * weight
    return terms.sum(), library.broadcast_to(weight, terms.shape).sum()


def _on_one_device(value: Any, weight: Any) -> tuple[Any, Any]:
    torch = sys.modules["torch"]
    tensors = [each for each in (value, weight) if is_tensor(each)]
    like = min(tensors, key=lambda tensor: tensor.is_cpu)

    def moved(each: Any) -> Any:
        if not is_array(each):
            return like.new_full((), each)
        return torch.as_tensor(each).to(like, non_blocking=True)

    return moved(value), moved(weight)


def _is_jax(value: Any) -> bool:
    return isinstance(value, getattr(sys.modules.get("jax"), "Array", ()))
