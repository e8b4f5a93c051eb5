"""Watches a PyTorch model's parameters and gradients."""

import functools
import importlib
import math
import sys
import weakref
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from steplog.monitors.optimizers import Training
from steplog.records import arrays
from steplog.records.errors import describe
from steplog.records.histogram import Histogram, stored_histogram
from steplog.records.interrupts import raise_if_from_handler
from steplog.records.transfer import Pending, Transfer
from steplog.records.warnings import Warnings

BINS = 32
_CHUNK = 2**22  # elements at a time, which bounds the memory that a measurement takes
_NORM_OF = {"parameters": "param_norm", "gradients": "grad_norm"}

_Key = tuple[str, str]
"""A group of `_NORM_OF`, and a parameter's name."""


@dataclass
class _Pace:
    """An optimizer's steps, or the backward passes, and the last measurement that they gave."""

    count: int = 0
    rows: dict[_Key, Any] = field(default_factory=dict)


class ModelWatcher:
    """Measures each optimizer's parameters on its first step and then on every nth.

    At that moment gradients are accumulated, reduced and unscaled. If no optimizer's step can be
    seen, the moment is the end of each backward pass instead. The hooks only read, and none is
    inside the forward pass, which torch.compile traces.

    `emit` is called with each result and its count of steps. While `is_waiting` says that the last
    result has not been stored, the next includes it.
    """

    def __init__(
        self,
        model: Any,
        emit: Callable[[Pending, int], None],
        warnings: Warnings,
        *,
        every: int = 100,
        wait: bool = True,
        is_waiting: Callable[[], bool] = lambda: False,
    ) -> None:
        self._emit, self._is_waiting, self._warnings = emit, is_waiting, warnings
        self.model, self.every, self._wait = unwrapped(model), every, wait
        self._passes = _Pace()
        self._steps = weakref.WeakKeyDictionary[Any, _Pace]()
        self._unstored: set[_Key] = set()
        self._whole = True
        self._pass = -1
        self._training: Training | None = None
        trained = [p for p in self.model.parameters() if p.requires_grad and _is_built(p)]
        self._trained = set(map(id, trained))
        self._pass_hooks = [p.register_post_accumulate_grad_hook(self._on_grad) for p in trained]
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
        if after != has_closure or _is_compiling() or self._is_captured():
            return
        pace = self._steps.setdefault(optimizer, _Pace())
        if pace.count % self.every == 0:
            held = {id(p) for group in optimizer.param_groups for p in group["params"]}
            if own := [each for each in self.model.named_parameters() if id(each[1]) in held]:
                while self._pass_hooks:
                    self._pass_hooks.pop().remove()
                self._passes.rows = {}
                self._measure(pace, own, getattr(optimizer, "grad_scale", None))
        pace.count += 1

    def _on_grad(self, parameter: Any) -> None:
        """Called for each parameter in a backward pass."""
        torch = sys.modules["torch"]
        if _is_compiling() or self._is_captured():
            return
        # PyTorch has no public name for a backward pass, nor a hook for its end. DDP uses these.
        this_pass = torch._C._current_graph_task_id()  # noqa: SLF001, RUF100
        if this_pass == self._pass:
            return
        self._pass = this_pass
        at_end = torch.autograd.Variable._execution_engine.queue_callback  # noqa: SLF001, RUF100
        # Queued twice, so that it runs after DDP's own callback has reduced the gradients.
        at_end(lambda: at_end(self._after_pass))

    def _is_captured(self) -> bool:
        """A measurement inside a CUDA graph would ruin its capture, or run in every replay."""
        if captured := arrays.is_capturing():
            self._warnings.report("graph", "watch does not see the steps of a CUDA graph")
        return captured

    def _after_pass(self) -> None:
        with self._warnings.optional("watch"):
            self._training = self._training or Training(list(self.model.parameters()))
            if self._training.awaits_step:  # they may yet be accumulated, unscaled or clipped
                return
            if self._passes.count % self.every == 0:
                if doubt := self._training.doubt:
                    self._warnings.report("gradients", f"watch leaves out the gradients: {doubt}")
                parameters = list(self.model.named_parameters())
                self._measure(self._passes, parameters, None, gradients=not doubt)
            self._passes.count += 1

    def _measure(
        self, pace: _Pace, parameters: list[tuple[str, Any]], scale: Any, *, gradients: bool = True
    ) -> None:
        try:
            pace.rows = self._rows(parameters, scale, gradients)
            if not pace.rows:
                return
            # The model's norms take in the last measurement of the other optimizers too.
            paces = (*self._steps.values(), pace)
            rows = {key: row for each in paces for key, row in each.rows.items()}
            self._unstored = set(pace.rows).union(self._unstored if self._is_waiting() else ())
            read = functools.partial(_values, list(rows), self._unstored, self._whole)
            transfer = Transfer(list(rows.values()), wait=self._wait)
            self._emit(Pending({}, transfer, read), pace.count)
        except Exception as error:  # noqa: BLE001 - the boundary with the user's model
            raise_if_from_handler(error)
            self._warnings.report("watch", f"watch could not measure ({describe(error)})")

    def _rows(
        self, parameters: list[tuple[str, Any]], scale: Any, gradients: bool
    ) -> dict[_Key, Any]:
        rows = {}
        for name, parameter in parameters:
            name, gradient = name.replace("_orig_mod.", ""), parameter.grad
            # A GAN switches requires_grad off and on, so what was once trained stays so.
            if parameter.requires_grad or gradient is not None:
                self._trained.add(id(parameter))
            if id(parameter) not in self._trained or not _is_built(parameter):
                continue
            if _is_shard(parameter):
                self._whole = False
                message = f"watch leaves out sharded parameters, such as {name!r}"
                self._warnings.report("sharded", f"{message}: steplog never gathers")
                continue
            rows["parameters", name] = measure_tensor(arrays.local(parameter))
            if gradients and gradient is not None and not arrays.is_sharded(gradient):
                rows["gradients", name] = measure_tensor(arrays.local(gradient), scale)
        return rows


def unwrapped(model: Any) -> Any:
    """The model inside DDP, DataParallel and torch.compile."""
    nn = sys.modules["torch"].nn
    while True:
        if isinstance(model, nn.parallel.DistributedDataParallel | nn.DataParallel):
            model = model.module
        elif hasattr(model, "_orig_mod"):
            model = model._orig_mod  # noqa: SLF001, RUF100 - torch.compile has no public way back
        else:
            return model


def _is_compiling() -> bool:
    # Before PyTorch 2.3 only Dynamo can say, and nothing is compiled until that is imported.
    for module in ("torch.compiler", "torch._dynamo"):
        if ask := getattr(sys.modules.get(module), "is_compiling", None):
            return bool(ask())
    return False


def _is_built(parameter: Any) -> bool:
    return not (sys.modules["torch"].nn.parameter.is_lazy(parameter) or parameter.is_meta)


def _is_shard(parameter: Any) -> bool:
    # The shards of FSDP and of ZeRO 3 are ordinary tensors, which only these marks give away.
    marked = any(getattr(parameter, mark, False) for mark in ("_fsdp_flattened", "_is_flat_param"))
    return marked or hasattr(parameter, "ds_id") or arrays.is_sharded(parameter)


def _values(keys: list[_Key], new: set[_Key], whole: bool, rows: list[Any]) -> dict[str, Any]:
    totals: dict[str, float] = {}
    values: dict[str, Any] = {}
    for (group, name), row in zip(keys, rows, strict=True):
        norm, histogram = read_row(row)
        if (group, name) in new:
            values |= {f"{group}/{name}": histogram, f"{_NORM_OF[group]}/{name}": norm}
        if whole:
            totals[_NORM_OF[group]] = totals.get(_NORM_OF[group], 0.0) + norm * norm
    return {key: math.sqrt(squares) for key, squares in totals.items()} | values


def measure_tensor(tensor: Any, divisor: Any = None) -> Any:
    """A row for `read_row`: the lowest and highest finite value, four totals, and the bins' counts.

    It is computed on the tensor's device, with no sync. torch.histc is no use here: it waits for
    the device, and raises in deterministic mode.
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


def read_row(row: Sequence[float]) -> tuple[float, Histogram]:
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
