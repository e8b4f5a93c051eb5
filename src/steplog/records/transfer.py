"""Moving tensors to the host without waiting for their device."""

import sys
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any


class Transfer:
    """A copy of tensors of one shape, as they are now, in one move for each device and dtype.

    With `wait`, and for any device but CUDA, the copy is complete when this returns.
    """

    def __init__(self, tensors: Sequence[Any], *, wait: bool) -> None:
        groups = defaultdict(list)
        for index, tensor in enumerate(tensors):
            groups[tensor.device, tensor.dtype].append(index)
        self._count = len(tensors)
        self._parts = []
        for indices in groups.values():
            # The stack is queued behind the kernels that make the values, and ahead of any that
            # change them in place.
            stacked = sys.modules["torch"].stack([tensors[i].detach() for i in indices])
            host, event = (stacked.cpu(), None) if wait else start_copy(stacked)
            self._parts.append((indices, host, event))

    def arrived(self) -> bool:
        """Whether `values` may be called. It never waits."""
        return all(event is None or event.query() for _, _, event in self._parts)

    def values(self) -> list[Any]:
        """Each tensor as a Python number or list."""
        values: list[Any] = [None] * self._count
        for indices, host, _ in self._parts:
            for index, value in zip(indices, host.tolist(), strict=True):
                values[index] = value
        return values


def start_copy(tensor: Any) -> tuple[Any, Any]:
    """The tensor on the host, and the event after which it may be read, if there is one."""
    if not tensor.is_cuda:
        return tensor.cpu(), None
    torch = sys.modules["torch"]
    host = torch.empty(tensor.shape, dtype=tensor.dtype, device="cpu", pin_memory=True)
    host.copy_(tensor, non_blocking=True)
    event = torch.cuda.Event()
    event.record(torch.cuda.current_stream(tensor.device))
    return host, event


@dataclass(frozen=True)
class Pending:
    """A record's values: those `known` already, and those that `rest` makes of a transfer."""

    known: dict[str, Any]
    transfer: Transfer
    rest: Callable[[list[Any]], dict[str, Any]]
