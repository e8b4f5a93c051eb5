"""Histograms of a PyTorch model's parameters and gradients, taken during the backward pass."""

import itertools
from collections.abc import Callable
from typing import Any


class ModelWatcher:
    """Calls `emit(key, tensor, backward_passes)` on the first pass and then on every nth.

    The hooks return nothing, so they cannot change a gradient.
    """

    def __init__(self, model: Any, emit: Callable[[str, Any, int], None], every: int = 100) -> None:
        self._handles = [
            parameter.register_hook(self._hook(name, parameter.detach, emit, every))
            for name, parameter in model.named_parameters()
            if parameter.requires_grad
        ]

    @staticmethod
    def _hook(
        name: str, values: Callable[[], Any], emit: Callable[[str, Any, int], None], every: int
    ) -> Callable[[Any], None]:
        passes = itertools.count()

        def hook(gradient: Any) -> None:
            if (count := next(passes)) % every == 0:
                emit(f"parameters/{name}", values(), count)
                emit(f"gradients/{name}", gradient, count)

        return hook

    def remove(self) -> None:
        """Take the hooks off the model."""
        for handle in self._handles:
            handle.remove()
