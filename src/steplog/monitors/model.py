"""Watches a PyTorch model's parameters and gradients."""

import functools
import importlib
import math
import sys
from collections.abc import Callable
from typing import Any

from steplog.monitors import spread
from steplog.records import arrays
from steplog.records.problems import Problems, describe
from steplog.records.transfer import Pending, Transfer

_NORM_OF = {"parameters": "param_norm", "gradients": "grad_norm"}


class ModelWatcher:
    """Measures on the first training step and then on every nth, and calls `emit` with the result.

    The moment is the optimizer's step, when gradients are accumulated, reduced and unscaled. Until
    an optimizer with these parameters has stepped, it is the end of each backward pass instead.
    The hooks only read, and none is inside the forward pass, which torch.compile traces.
    """

    def __init__(
        self,
        model: Any,
        emit: Callable[[Pending, int], None],
        problems: Problems,
        *,
        every: int = 100,
        wait: bool = True,
    ) -> None:
        self._emit, self._problems, self._every, self._wait = emit, problems, every, wait
        self._model = _unwrapped(model)
        self._steps = self._passes = 0
        self._optimizer: int | None = None
        self._pass = -1
        trained = [p for p in self._model.parameters() if p.requires_grad and _is_built(p)]
        self._pass_hooks = [p.register_post_accumulate_grad_hook(_Hook(self)) for p in trained]
        optimizers = importlib.import_module("torch.optim.optimizer")
        self._step_hooks = [
            optimizers.register_optimizer_step_pre_hook(functools.partial(self._on_step, False)),
            optimizers.register_optimizer_step_post_hook(functools.partial(self._on_step, True)),
        ]

    def remove(self) -> None:
        """Take every hook off."""
        for handle in (*self._pass_hooks, *self._step_hooks):
            handle.remove()

    def _on_step(self, after: bool, optimizer: Any, args: Any, kwargs: Any) -> None:
        # With a closure, as under Lightning, the backward pass runs inside the step.
        has_closure = any(map(callable, (*args[1:2], kwargs.get("closure"))))
        if after != has_closure or sys.modules["torch"].compiler.is_compiling():
            return
        if self._optimizer != id(optimizer) and not self._adopt(optimizer):
            return
        if self._steps % self._every == 0:
            self._measure(self._steps, getattr(optimizer, "grad_scale", None))
        self._steps += 1

    def _adopt(self, optimizer: Any) -> bool:
        """Of several optimizers, the one that holds the first parameter with a gradient counts."""
        first = next((p for p in self._model.parameters() if p.grad is not None), None)
        if not any(p is first for group in optimizer.param_groups for p in group["params"]):
            return False
        self._optimizer = id(optimizer)
        while self._pass_hooks:
            self._pass_hooks.pop().remove()
        return True

    def on_gradient(self) -> None:
        """Called for each parameter in a backward pass."""
        torch = sys.modules["torch"]
        if torch.compiler.is_compiling() or self._pass == torch._C._current_graph_task_id():
            return
        self._pass = torch._C._current_graph_task_id()
        at_end = torch.autograd.Variable._execution_engine.queue_callback
        # Queued twice, so that it runs after DDP's own callback has reduced the gradients.
        at_end(lambda: at_end(self._after_pass))

    def _after_pass(self) -> None:
        if self._passes % self._every == 0:
            self._measure(self._passes, None)
        self._passes += 1

    def _measure(self, step: int, scale: Any) -> None:
        rows = {}
        try:
            for name, parameter in self._model.named_parameters():
                name = name.replace("_orig_mod.", "")
                if arrays.is_sharded(parameter):
                    message = f"watch leaves out sharded parameters, such as {name!r}"
                    self._problems.report("sharded", f"{message}: steplog never gathers")
                elif parameter.requires_grad and _is_built(parameter):
                    rows["parameters", name] = spread.measure(_local(parameter))
                    if parameter.grad is not None and not arrays.is_sharded(parameter.grad):
                        rows["gradients", name] = spread.measure(_local(parameter.grad), scale)
            if rows:
                transfer = Transfer(list(rows.values()), wait=self._wait)
                self._emit(Pending({}, transfer, functools.partial(_values, list(rows))), step)
        except Exception as error:  # noqa: BLE001 - the boundary with the user's model
            self._problems.report("watch", f"watch could not measure ({describe(error)})")


class _Hook:
    """Marked so that saving the model does not warn that the hook is left out."""

    __torch_unserializable__ = True

    def __init__(self, watcher: ModelWatcher) -> None:
        self._watcher = watcher

    def __call__(self, parameter: Any) -> None:
        self._watcher.on_gradient()


def _unwrapped(model: Any) -> Any:
    nn = sys.modules["torch"].nn
    while True:
        if isinstance(model, nn.parallel.DistributedDataParallel | nn.DataParallel):
            model = model.module
        elif hasattr(model, "_orig_mod"):
            model = model._orig_mod
        else:
            return model


def _is_built(parameter: Any) -> bool:
    return not (sys.modules["torch"].nn.parameter.is_lazy(parameter) or parameter.is_meta)


def _local(tensor: Any) -> Any:
    return tensor.to_local() if hasattr(tensor, "to_local") else tensor


def _values(keys: list[tuple[str, str]], rows: list[Any]) -> dict[str, Any]:
    totals: dict[str, float] = {}
    values: dict[str, Any] = {}
    for (group, name), row in zip(keys, rows, strict=True):
        norm, values[f"{group}/{name}"] = spread.read(row)
        values[f"{_NORM_OF[group]}/{name}"] = norm
        totals[_NORM_OF[group]] = totals.get(_NORM_OF[group], 0.0) + norm * norm
    return {key: math.sqrt(squares) for key, squares in totals.items()} | values
