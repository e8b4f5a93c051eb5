"""What is known of a model's training before any optimizer has stepped."""

import gc
import sys
from typing import Any


class Training:
    """Looks once for the process's optimizers and loss scalers, which PyTorch does not list."""

    def __init__(self, parameters: list[Any]) -> None:
        torch = sys.modules["torch"]
        scaler = getattr(torch.amp, "GradScaler", None) or torch.cuda.amp.GradScaler
        found = _instances(torch.optim.Optimizer, scaler)
        groups = [group for each in found for group in getattr(each, "param_groups", ())]
        held = {id(tensor): tensor for group in groups for tensor in group["params"]}
        self._versions = [(p, _version(p)) for p in parameters if id(p) in held]
        self.doubt: str | None = None
        """Why the gradients at the end of a backward pass may not be the true ones."""
        if any(isinstance(each, scaler) and each.is_enabled() for each in found):
            self.doubt = "a GradScaler may have scaled them"
        elif not (self._versions or all(isinstance(t, torch.nn.Parameter) for t in held.values())):
            self.doubt = "an optimizer steps on copies of the parameters, as under DeepSpeed ZeRO"

    @property
    def awaits_step(self) -> bool:
        """Whether an optimizer holds the parameters, and has not changed them unseen."""
        return bool(self._versions) and all(_version(p) == then for p, then in self._versions)


def _version(tensor: Any) -> int:
    return int(tensor._version)  # noqa: SLF001, RUF100 - the count of in-place changes


def _instances(*bases: type) -> list[Any]:
    classes = list(bases)
    for each in classes:
        classes += each.__subclasses__()
    return [found for found in gc.get_referrers(*classes) if type(found) in classes]
