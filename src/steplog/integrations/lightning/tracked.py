"""Turns Lightning's hooks into the few events that a display needs."""

import io
import sys
import time
from collections.abc import Callable, Mapping
from typing import Any

from steplog.integrations.lightning.bases import bases
from steplog.integrations.lightning.tracker import Clock, Kind, Loop, Tracker
from steplog.progress import console
from steplog.records.errors import describe
from steplog.records.interrupts import raise_if_from_handler
from steplog.records.warnings import Warnings


class TrackedProgress(*bases("callbacks.ProgressBar")):  # type: ignore[misc]
    """The base of steplog's progress callbacks. Subclasses fill in the `_show` methods.

    Those are called on rank 0 only, while enabled, and their failures become one warning.
    """

    _clock: Clock = staticmethod(time.monotonic)
    _speed_window: int | None = None

    def __init__(self) -> None:
        super().__init__()
        self._enabled = self._on_rank0 = True
        self._warnings = Warnings()
        self._tracker = Tracker(self._clock)
        self._message: object = None

    def __getstate__(self) -> dict[str, Any]:
        """A copy gets its Trainer from `setup`."""
        return vars(self) | {"_trainer": None}

    def _show_start(self, loop: Loop) -> None:
        """A loop begins."""

    def _show_batch(self, loop: Loop) -> None:
        """A batch is done."""

    def _show_end(self, loop: Loop, last: bool) -> None:
        """A loop is over. `last` marks the fit's last epoch."""

    def _hide(self) -> None:
        """Give the console back. Also called when nothing is shown."""

    @property
    def is_enabled(self) -> bool:
        return self._enabled and self._on_rank0

    @property
    def is_disabled(self) -> bool:
        return not self.is_enabled

    def enable(self) -> None:
        """Show progress again. Other ranks than 0 stay silent."""
        self._enabled = True

    def disable(self) -> None:
        """Show nothing until `enable` is called."""
        self._enabled = False
        self._safely(self._hide)

    def print(self, *args: Any, file: Any = None, **kwargs: Any) -> None:
        """The built-in `print`, for rank 0 while enabled, without damage to the display."""
        if self.is_disabled:
            return
        buffer = io.StringIO()
        print(*args, file=buffer if file in (None, sys.stdout) else file, **kwargs)
        if buffer.getvalue():
            self._safely(self._print, buffer.getvalue())

    def _print(self, text: str) -> None:
        console.write(text, "stdout")

    def _metrics(self) -> dict[str, Any]:
        metrics = self.get_metrics(self.trainer, self.trainer.lightning_module)
        return {name: value for name, value in metrics.items() if name != "v_num"}

    def _tell(self, show: Callable[..., object], *args: Any) -> None:
        if self.is_enabled:
            self._safely(show, *args)

    def _safely(self, show: Callable[..., object], *args: Any) -> None:
        try:
            show(*args)
        except Exception as error:  # noqa: BLE001 - the boundary with consoles and users' values
            raise_if_from_handler(error)
            self._warnings.report("display", f"{type(self).__name__} failed ({describe(error)})")

    def setup(self, trainer: Any, pl_module: Any, stage: str) -> None:
        super().setup(trainer, pl_module, stage)
        self._on_rank0 = trainer.is_global_zero
        self._tracker = Tracker(self._clock, self._speed_window)

    def teardown(self, trainer: Any, pl_module: Any, stage: str) -> None:
        self._safely(self._hide)

    def on_exception(self, trainer: Any, pl_module: Any, exception: BaseException) -> None:
        self._safely(self._hide)

    def on_train_epoch_start(self, trainer: Any, pl_module: Any) -> None:
        # A first read may reduce across ranks (`sync_dist`), so every rank makes it.
        _ = trainer.progress_bar_metrics
        self._close_epoch(last=False)
        self._tell(self._show_start, self._tracker.open_epoch(trainer, 0))

    def on_train_batch_start(
        self, trainer: Any, pl_module: Any, batch: Any, batch_idx: int
    ) -> None:
        self._running_epoch(trainer, batch_idx)

    def on_train_batch_end(
        self, trainer: Any, pl_module: Any, outputs: Any, batch: Any, batch_idx: int
    ) -> None:
        epoch = self._running_epoch(trainer, batch_idx)  # a skipped batch has no start
        self._tracker.advance_epoch(trainer, epoch, batch_idx + 1)
        self._message = outputs.get("message") if isinstance(outputs, Mapping) else None
        self._tell(self._show_batch, epoch)

    def on_train_end(self, trainer: Any, pl_module: Any) -> None:
        self._close_epoch(last=True)
        self._safely(self._hide)

    def _running_epoch(self, trainer: Any, batch_idx: int) -> Loop:
        epoch = self._tracker.epoch
        if epoch is None:  # an epoch that is resumed in its middle is not announced
            epoch = self._tracker.open_epoch(trainer, batch_idx)
            self._tell(self._show_start, epoch)
        if not epoch.started:
            epoch.start(batch_idx)
        return epoch

    def _close_epoch(self, *, last: bool) -> None:
        # Called from the hook after `on_train_epoch_end`: in that one, callbacks run before the
        # module has logged its epoch metrics.
        if epoch := self._tracker.epoch:
            self._tracker.close_epoch(last=last)
            self._tell(self._show_end, epoch, last)

    def on_validation_start(self, trainer: Any, pl_module: Any) -> None:
        if epoch := self._tracker.epoch:
            epoch.pause()

    def on_validation_batch_start(
        self, trainer: Any, pl_module: Any, batch: Any, batch_idx: int, dataloader_idx: int = 0
    ) -> None:
        if trainer.sanity_checking:
            self._evaluate("sanity", trainer.num_sanity_val_batches, dataloader_idx, batch_idx)
        else:
            self._evaluate("val", trainer.num_val_batches, dataloader_idx, batch_idx)

    def on_test_batch_start(
        self, trainer: Any, pl_module: Any, batch: Any, batch_idx: int, dataloader_idx: int = 0
    ) -> None:
        self._evaluate("test", trainer.num_test_batches, dataloader_idx, batch_idx)

    def on_predict_batch_start(
        self, trainer: Any, pl_module: Any, batch: Any, batch_idx: int, dataloader_idx: int = 0
    ) -> None:
        self._evaluate("predict", trainer.num_predict_batches, dataloader_idx, batch_idx)

    def on_validation_batch_end(
        self,
        trainer: Any,
        pl_module: Any,
        outputs: Any,
        batch: Any,
        batch_idx: int,
        dataloader_idx: int = 0,
    ) -> None:
        if loop := self._tracker.evaluation:
            loop.advance(batch_idx + 1)
            self._tell(self._show_batch, loop)

    def on_validation_end(self, trainer: Any, pl_module: Any) -> None:
        self._close_evaluation()
        if epoch := self._tracker.epoch:
            epoch.unpause()
        if trainer.state.fn != "fit":  # Lightning prints its table of results next
            self._safely(self._hide)

    on_test_batch_end = on_predict_batch_end = on_validation_batch_end
    on_test_end = on_predict_end = on_validation_end

    def _evaluate(self, kind: Kind, lengths: list[float], index: int, batch_idx: int) -> None:
        loop = self._tracker.evaluation
        if loop is None or loop.index != index:
            self._close_evaluation()
            loop = self._tracker.open_evaluation(kind, index, lengths, batch_idx)
            self._tell(self._show_start, loop)

    def _close_evaluation(self) -> None:
        if loop := self._tracker.evaluation:
            loop.total, self._tracker.evaluation = loop.done, None
            self._tell(self._show_end, loop, False)
