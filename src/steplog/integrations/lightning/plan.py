"""How much of a fit is left, by the Trainer's limits."""

import math
from dataclasses import dataclass
from typing import Any


def known(batches: float) -> int | None:
    """Lightning's count of batches, which is infinite for unsized data."""
    return int(batches) if math.isfinite(batches) else None


@dataclass(frozen=True)
class Plan:
    """A fit's limits, seen after `batches` of an epoch. None is a limit that is not known.

    A step is a batch after which the weights change, however many optimizers there are.
    """

    steps: int
    batches: int
    epoch_length: int | None
    accumulate: int
    later_epochs: int | None
    steps_allowed: int | None

    @classmethod
    def of(cls, trainer: Any, batches: int, epoch_length: int | None) -> "Plan":
        """Read the limits afresh: callbacks may change them, and a batch may be skipped."""
        steps = trainer.global_step
        allowed = max(0, trainer.max_steps - steps) if trainer.max_steps >= 0 else None
        if not trainer.lightning_module.automatic_optimization:
            # Here `max_steps` counts every optimizer's steps, at a pace that only the past tells.
            updates, steps = steps, trainer.fit_loop.total_batch_idx + 1
            if allowed:
                allowed = math.ceil(allowed * steps / updates) if updates else None
        later = trainer.max_epochs - trainer.current_epoch - 1 if trainer.max_epochs >= 0 else None
        return cls(steps, batches, epoch_length, trainer.accumulate_grad_batches, later, allowed)

    @property
    def last_batch(self) -> int | None:
        """The batch of this epoch at which `max_steps` stops the fit, if the data lasts."""
        if self.steps_allowed is None:
            return None
        at = (self.batches // self.accumulate + self.steps_allowed) * self.accumulate
        at = max(at, self.batches)
        return at if self.epoch_length is None or at <= self.epoch_length else None

    @property
    def total_steps(self) -> int | None:
        """The step at which the first limit is reached."""
        left = [] if self.steps_allowed is None else [self.steps_allowed]
        if self.epoch_length is not None and self.later_epochs is not None:
            per_epoch = math.ceil(self.epoch_length / self.accumulate)
            over = self.batches >= self.epoch_length
            in_this = 0 if over else per_epoch - self.batches // self.accumulate
            left.append(in_this + max(0, self.later_epochs) * per_epoch)
        return self.steps + min(left) if left else None
