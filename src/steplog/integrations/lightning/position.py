"""Where a Trainer is, as the counts of the progress model. All Lightning displays read this."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

from steplog.progress.model import Count, Rate

Kind = Literal["train", "sanity", "val", "test", "predict"]
Clock = Callable[[], float]

_RECENT_EPOCHS = 5


class Loop:
    """One pass over one dataloader. `index` is the epoch in training, else the loader's number."""

    def __init__(self, kind: Kind, index: int, label: str, clock: Clock, window: int | None):
        self.kind, self.index, self.label = kind, index, label
        self.total: int | None = None
        self.done = self.first = 0
        self.reported = 0  # `done` when a display last printed it
        self.started = False
        self._clock = clock
        self._rate = Rate(window)
        self._began = self._moved = clock()
        self._paused_for = 0.0
        self._paused_at: float | None = None

    def start(self, done: int) -> None:
        """The first batch is at hand. After a resume, `done` were an earlier attempt's work."""
        self.done = self.first = self.reported = done
        self._began = self._moved = self._clock()
        self._rate.observe(self._began - self._paused_for, done)
        self.started = True

    def advance(self, done: int) -> None:
        self.done, self._moved = done, self._clock()
        self._rate.observe(self._moved - self._paused_for, done)
        if self.total is not None and done > self.total:  # the loader's length was wrong
            self.total = None

    def pause(self) -> None:
        """Keep a validation in mid-epoch out of the speed."""
        self._paused_at = self._clock()

    def unpause(self) -> None:
        if self._paused_at is not None:
            self._paused_for += self._clock() - self._paused_at
        self._paused_at = None

    def count(self) -> Count:
        now = self._moved if self.done == self.total else self._clock()
        rate = self._rate.per_second((self._paused_at or now) - self._paused_for)
        return Count(self.label, self.done, self.total, now - self._began, rate)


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


class Position:
    """Where a Trainer is in one call of fit, validate, test or predict.

    One other thread may read it. `window` is how many batches a loop's speed covers, if not the
    model's stretch of time.
    """

    def __init__(self, clock: Clock, window: int | None = None) -> None:
        self._clock, self._window = clock, window
        self.epoch: Loop | None = None
        self.evaluation: Loop | None = None
        self._plan: Plan | None = None
        self._length_seen: int | None = None
        self._began = 0.0
        self._deadline: float | None = None
        self._by_step, self._by_epoch = Rate(), Rate(_RECENT_EPOCHS)

    def fit(self) -> Count | None:
        """The whole fit in steps, from its first epoch on."""
        plan, deadline, now = self._plan, self._deadline, self._clock()
        if plan is None:
            return None
        # Whole epochs give the truer rate, because they include validation and checkpoints.
        rate = self._by_epoch.per_second(now) or self._by_step.per_second(now)
        limit = None if deadline is None else max(0.0, deadline - now)
        return Count("fit", plan.steps, plan.total_steps, now - self._began, rate, limit)

    def open_epoch(self, trainer: Any, done: int) -> Loop:
        if self._plan is None:
            self._began = self._clock()
            timers = [each for each in trainer.callbacks if hasattr(each, "time_remaining")]
            limits = [left for timer in timers if (left := timer.time_remaining()) is not None]
            self._deadline = self._began + min(limits) if limits else None
        number = trainer.current_epoch
        epoch = Loop("train", number, f"epoch {number}", self._clock, self._window)
        epoch.done = done
        self._observe(self._replan(trainer, epoch, known_count(trainer.num_training_batches)))
        self.epoch = epoch
        return epoch

    def advance_epoch(self, trainer: Any, epoch: Loop, done: int) -> None:
        epoch.advance(done)
        if trainer.is_last_batch:
            self._length_seen = done
        length = done if trainer.is_last_batch else known_count(trainer.num_training_batches)
        self._by_step.observe(self._clock(), self._replan(trainer, epoch, length).steps)

    def close_epoch(self, *, last: bool) -> None:
        self.epoch = None
        if self._plan:
            self._observe(self._plan)
        if last:  # also where the fit was stopped early
            self._deadline = self._clock()

    def open_evaluation(self, kind: Kind, index: int, lengths: list[float], done: int) -> Loop:
        label = f"{kind} {index}" if len(lengths) > 1 else kind
        loop = Loop(kind, index, label, self._clock, self._window)
        loop.total = known_count(lengths[index])
        loop.start(done)
        self.evaluation = loop
        return loop

    def _observe(self, plan: Plan) -> None:
        for rate in (self._by_step, self._by_epoch):
            rate.observe(self._clock(), plan.steps)

    def _replan(self, trainer: Any, epoch: Loop, length: int | None) -> Plan:
        # Unsized data is taken to be as long as it was last time, for the fit's total only.
        seen = self._length_seen
        likely = seen if length is None and seen and epoch.done < seen else length
        self._plan = plan = Plan.of(trainer, epoch.done, likely)
        # Not `total_train_batches`, which shrinks with every step under `max_steps`.
        epoch.total = plan.last_batch or length
        return plan


def known_count(batches: float) -> int | None:
    """Lightning's count of batches, which is infinite for unsized data."""
    return int(batches) if math.isfinite(batches) else None
