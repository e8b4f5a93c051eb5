"""The callback through which the logger follows its Trainer: checkpoints, stages and ends."""

import math
import os
from collections.abc import Mapping
from typing import Any

from steplog.integrations.handle import Handle
from steplog.integrations.lightning.bases import bases
from steplog.integrations.lightning.steps import Steps
from steplog.records.names import series_name

_STAMP = "steplog"
_STATES = {"success": "finished", "finished": "finished", "failed": "failed"}


class Follower(*bases("Callback")):  # type: ignore[misc]
    """It stays among the Trainer's callbacks, for checkpoints that are saved after a fit."""

    def __init__(self, handle: Handle) -> None:
        self._handle = handle
        self._steps = Steps()
        self._evaluation: str | None = None
        self._in_batches = False
        self._checkpoint_step: int | None = None
        self._provisional: str | None = None
        self._error: BaseException | None = None
        self.attached = False
        """Whether a Trainer is running."""

    def attach(self, trainer: Any, *, restoring: object) -> None:
        """Called on every rank at the start of a fit, validation, test or prediction."""
        if self.attached and any(callback is self for callback in trainer.callbacks):
            return
        others = [c for c in trainer.callbacks if not isinstance(c, Follower) or c.serves(trainer)]
        trainer.callbacks = [c for c in others if c is not self] + [self]
        self.attached, self._evaluation, self._in_batches = True, None, False
        self._checkpoint_step = None
        if trainer.state.fn == "fit":
            self._handle.stop_evaluating()
            if not restoring and _logger_step(trainer) == 0 and self._steps.highest >= 0:
                self._handle.start_afresh()  # the logger is used again for a new training
                self._steps = Steps()
        if restoring:
            self._provisional = self._checkpoint_folder()
        else:
            self._open(trainer)

    def serves(self, trainer: Any) -> bool:
        """Whether its logger is still one of this Trainer's."""
        return any(getattr(logger, "_follower", None) is self for logger in trainer.loggers)

    def _open(self, trainer: Any) -> None:
        handle, main = self._handle, self._handle.main_rank
        if trainer.global_rank == main:
            handle.open()
        handle.identity = trainer.strategy.broadcast(handle.identity, src=main)
        handle.open()

    def _checkpoint_folder(self) -> str:
        return os.path.join(self._handle.parent, self._handle.name or "", "checkpoints")

    def on_load_checkpoint(self, trainer: Any, module: Any, checkpoint: dict[str, Any]) -> None:
        stamp: Any = checkpoint.get(_STAMP)
        stage = None if trainer.state.fn == "fit" else trainer.state.fn.value
        restored = self._handle.restore(stamp, evaluating=stage)
        self._open(trainer)
        if restored and stage:
            self._checkpoint_step = stamp["step"] + 1
        elif restored:
            self._steps = Steps(stamp["step"], stamp["batch_steps"])
            self._steps.rewind(self._handle.open())
        # Lightning chose the folder for checkpoints before it was known which run this is.
        provisional, self._provisional = self._provisional, None
        for callback in trainer.checkpoint_callbacks if provisional else ():
            if getattr(callback, "dirpath", None) == provisional:
                callback.dirpath = self._checkpoint_folder()

    def on_save_checkpoint(self, trainer: Any, module: Any, checkpoint: dict[str, Any]) -> None:
        steps = {"step": self._steps.highest, "batch_steps": dict(self._steps.batch_steps)}
        checkpoint[_STAMP] = self._handle.stamp() | steps

    def on_train_start(self, trainer: Any, module: Any) -> None:
        batches = trainer.num_training_batches / trainer.accumulate_grad_batches
        epochs = trainer.max_epochs if trainer.max_epochs and trainer.max_epochs > 0 else math.inf
        total = math.ceil(batches) * epochs if 0 < batches < math.inf else math.inf
        if trainer.max_steps > 0:  # with several optimizers, this is not in the logger's steps
            total = min(total, trainer.max_steps) if len(trainer.optimizers) <= 1 else math.inf
        if total < math.inf:
            self._handle.expect(int(total))

    def on_train_batch_start(self, trainer: Any, module: Any, *args: Any) -> None:
        # A checkpoint at the end of this batch is saved before the batch's record is logged.
        self._steps.reach(_logger_step(trainer))
        self._evaluation = None

    def on_validation_start(self, trainer: Any, module: Any) -> None:
        self._evaluation, self._in_batches = "val", True

    def on_test_start(self, trainer: Any, module: Any) -> None:
        self._evaluation, self._in_batches = "test", True

    def on_validation_epoch_end(self, trainer: Any, module: Any) -> None:
        self._in_batches = False

    on_test_epoch_end = on_validation_epoch_end

    def on_exception(self, trainer: Any, module: Any, exception: BaseException) -> None:
        self._error = exception

    def place(self, metrics: Mapping[str, Any], step: int | None) -> tuple[int | None, str]:
        """The step and the kind of a record that Lightning logs now."""
        kind = self._evaluation
        if not self.attached or type(step) is not int:
            return step, "train"
        if kind and self._in_batches:
            return self._steps.batch_step([series_name(kind, key) for key in metrics], step), kind
        if self._checkpoint_step is not None:  # Lightning restores its step only for a fit
            step = self._checkpoint_step
        elif kind != "test":
            self._steps.reach(step)
        keeps_names = kind and all(series_name(kind, key) == key for key in metrics)
        return step, kind if kind and keeps_names else "train"

    def finalize(self, status: str) -> None:
        """End the attempt in the state that Lightning's status and the exception give."""
        handle, error = self._handle, self._error
        if status == "finished" and self.attached and handle.opened:
            handle.opened.flush(5)  # a SLURM requeue: training goes on until the job is ended
            return
        self.attached, self._error = False, None
        if handle.has_config and status != "failed":
            handle.open()
        if type(error).__name__ == "SIGTERMException":
            handle.close("preempted")
        else:  # an exception is still being handled here, and `close` finds it
            handle.close(None if error else _STATES.get(status))


def _logger_step(trainer: Any) -> int:
    return int(trainer.fit_loop.epoch_loop._batches_that_stepped)
