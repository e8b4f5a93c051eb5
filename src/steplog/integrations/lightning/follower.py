"""The callback through which the logger follows its Trainer: checkpoints, stages and ends."""

import math
from typing import Any

from steplog.integrations.handle import Handle
from steplog.integrations.lightning.bases import bases
from steplog.integrations.lightning.checkpoints import Savers
from steplog.integrations.lightning.scribe import Scribe
from steplog.integrations.lightning.steps import Steps

_STAMP = "steplog"
_STATES = {"success": "finished", "finished": "finished", "failed": "failed"}


class Follower(*bases("Callback")):  # type: ignore[misc]
    """It stays among the Trainer's callbacks, for checkpoints that are saved after a fit."""

    def __init__(self, handle: Handle) -> None:
        self._handle = handle
        self.scribe = Scribe(handle)
        self._savers = Savers(handle, [])
        self._is_open = False
        self._error: BaseException | None = None
        self.attached = False
        """Whether a Trainer is running."""

    def attach(self, trainer: Any, *, restoring: object) -> None:
        """Called on every rank at the start of a fit, validation, test or prediction."""
        if self.attached and any(callback is self for callback in trainer.callbacks):
            return
        others = [c for c in trainer.callbacks if not isinstance(c, Follower) or c.serves(trainer)]
        trainer.callbacks = [c for c in others if c is not self] + [self]
        scribe, step = self.scribe, _logger_step(trainer)
        self.attached, self._is_open = True, False
        scribe.fitting, scribe.evaluation = trainer.state.fn == "fit", None
        scribe.weights_step = step or None
        leads = getattr(trainer.logger, "_follower", None) is self
        self._savers = Savers(self._handle, trainer.checkpoint_callbacks if leads else [])
        if not restoring:
            if scribe.fitting and step == 0:
                self._begin_training()
            self._open(trainer)

    def serves(self, trainer: Any) -> bool:
        """Whether its logger is still one of this Trainer's."""
        return any(getattr(logger, "_follower", None) is self for logger in trainer.loggers)

    def _begin_training(self) -> None:
        if self._handle.trained:  # the logger is used again, for another training
            self._handle.start_afresh()
            self.scribe.steps = Steps()

    def _open(self, trainer: Any) -> None:
        handle, main = self._handle, self._handle.main_rank
        begin = handle.open_for_training if self.scribe.fitting else handle.open_for_evaluation
        if trainer.global_rank == main:
            begin()
        handle.identity = trainer.strategy.broadcast(handle.identity, src=main)
        begin()
        self._is_open = True

    def _ensure_open(self, trainer: Any) -> None:
        # Callbacks are not shown a checkpoint that holds only weights.
        if self.attached and not self._is_open:
            self._open(trainer)

    def on_load_checkpoint(self, trainer: Any, module: Any, checkpoint: dict[str, Any]) -> None:
        handle, scribe, before = self._handle, self.scribe, self._handle.run_id
        followers = [each for each in trainer.callbacks if isinstance(each, Follower)]
        taken = {each._handle.run_id for each in followers[: followers.index(self)]}
        stamps = [s for s in checkpoint.get(_STAMP, ()) if isinstance(s, dict)]
        stamps = [s for s in stamps if s.get("run_id") not in taken]
        if self._is_open and self._stamp() in stamps:
            return  # the Tuner puts back the state that it saved, and has logged nothing since
        stage = None if scribe.fitting else trainer.state.fn.value
        stamp = handle.restore(*stamps, evaluating=stage)
        if scribe.fitting and not stamp:
            self._begin_training()
        self._open(trainer)
        self._savers.follow()
        if stamp and scribe.fitting:
            scribe.steps = Steps(stamp["step"], stamp["apart"])
            scribe.steps.rewind(handle.open())
        elif stamp:
            scribe.weights_step = stamp["step"] + 1  # Lightning restores its step only for a fit
            if handle.run_id != before:
                scribe.steps = Steps()

    def on_save_checkpoint(self, trainer: Any, module: Any, checkpoint: dict[str, Any]) -> None:
        self.scribe.steps.saved_at = self.scribe.steps.highest
        checkpoint.setdefault(_STAMP, []).append(self._stamp())

    def _stamp(self) -> dict[str, Any]:
        steps = self.scribe.steps
        return self._handle.stamp() | {"step": steps.highest, "apart": dict(steps.apart)}

    def on_train_start(self, trainer: Any, module: Any) -> None:
        self._ensure_open(trainer)
        batches = trainer.num_training_batches / trainer.accumulate_grad_batches
        epochs = trainer.max_epochs if trainer.max_epochs and trainer.max_epochs > 0 else math.inf
        total = math.ceil(batches) * epochs if 0 < batches < math.inf else math.inf
        if trainer.max_steps > 0:  # with several optimizers, this is not in the logger's steps
            total = min(total, trainer.max_steps) if len(trainer.optimizers) <= 1 else math.inf
        if total < math.inf:
            self._handle.expect(int(total))

    def on_train_batch_start(self, trainer: Any, module: Any, *args: Any) -> None:
        # A checkpoint at the end of this batch is saved before the batch's record is logged.
        self.scribe.steps.reach(_logger_step(trainer))
        self.scribe.evaluation = None
        self._handle.note_training()

    def on_validation_start(self, trainer: Any, module: Any) -> None:
        self._ensure_open(trainer)
        self.scribe.evaluation = "val"

    def on_test_start(self, trainer: Any, module: Any) -> None:
        self._ensure_open(trainer)
        self.scribe.evaluation = "test"

    def on_exception(self, trainer: Any, module: Any, exception: BaseException) -> None:
        self._error = exception

    def finalize(self, status: str) -> None:
        """End the attempt in the state that Lightning's status and the exception give."""
        handle, error = self._handle, self._error
        if status == "finished" and self.attached and handle.opened:
            handle.opened.flush(5)  # a SLURM requeue: training goes on until the job is ended
            return
        if self.attached and not (self.scribe.fitting and handle.trained):
            self._savers.release()
        self.attached, self._error = False, None
        if handle.has_config and status != "failed":
            handle.open()
        if type(error).__name__ == "SIGTERMException":
            handle.close("preempted")
        else:  # an exception is still being handled here, and `close` finds it
            handle.close(None if error else _STATES.get(status))


def _logger_step(trainer: Any) -> int:
    return int(trainer.fit_loop.epoch_loop._batches_that_stepped)
