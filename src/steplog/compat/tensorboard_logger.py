"""The TensorBoard experiment logger."""

import functools
import math
import os
from collections.abc import Mapping
from numbers import Real
from typing import Any

from steplog.compat.event_writer import EventWriter
from steplog.compat.experiment import ExperimentLogger
from steplog.compat.helpers import on_rank0
from steplog.monitors.model import ModelWatcher
from steplog.records.arrays import is_array
from steplog.records.histogram import Histogram
from steplog.records.transfer import Pending
from steplog.records.values import as_step
from steplog.records.warnings import Warnings


class TensorBoardLogger(ExperimentLogger):
    """Writes straight into `log_dir`. Off rank 0, `writer` is None and nothing is done.

    With `watch_model=True`, `watch_model` records histograms. Other arguments are ignored.
    """

    def __init__(self, log_dir: str | os.PathLike[str], **kwargs: Any) -> None:
        self.writer = EventWriter(log_dir) if on_rank0() else None
        self._watch = bool(kwargs.get("watch_model"))
        self._watchers: list[ModelWatcher] = []
        self._warnings = Warnings()
        self._step: Any = 0

    def log_scalar(self, tag: str, value: Any, step: int) -> None:
        if writer := self._writer_at(step):
            writer.add_scalar(tag, value, step)

    def log_image(self, tag: str, value: Any, step: int) -> None:
        if writer := self._writer_at(step):
            writer.add_image(tag, value, step)

    def log(self, data: Mapping[str, Any], step: int) -> None:
        """Numbers and one-element tensors as scalars, and 2-D or 3-D tensors as images."""
        if not (writer := self._writer_at(step)):
            return
        for tag, value in data.items():
            shape = tuple(value.shape) if is_array(value) else None
            if isinstance(value, Real) or (shape is not None and math.prod(shape) == 1):
                writer.add_scalar(tag, value, step)
            elif shape and len(shape) in (2, 3):
                writer.add_image(tag, value, step)
            else:
                found = f"of shape {shape}" if shape else f"a {type(value).__name__}"
                self._warnings.report(tag, f"{tag!r} is {found}, so neither a scalar nor an image")

    def watch_model(self, model: Any) -> None:
        """Histograms of parameters and gradients on every 100th training step."""
        if self._watch and self.writer:
            emit = functools.partial(self._histograms, _Places())
            self._watchers.append(ModelWatcher(model, emit, self._warnings))

    def close(self) -> None:
        while self._watchers:
            self._watchers.pop().remove()
        if self.writer:
            self.writer.close()

    def _writer_at(self, step: Any) -> EventWriter | None:
        self._step = self._step if step is None else step
        return self.writer if on_rank0() else None

    def _histograms(self, places: "_Places", measured: Pending, steps: int) -> None:
        if not self.writer or (step := places.next(as_step(self._step), steps)) is None:
            return
        for tag, value in measured.rest(measured.transfer.values()).items():
            if isinstance(value, Histogram):
                self.writer.add_histogram(tag, value, step)


class _Places:
    """Gives each measurement of one model a step of its own, however rarely the user logs."""

    def __init__(self) -> None:
        self._step: int | None = None
        self._count = 0

    def next(self, logged: int, count: int) -> int | None:
        """The last `logged` step, or the previous place plus the training steps since then."""
        passed, self._count = max(0, count - self._count), count
        step = max(logged, (self._step or 0) + passed)
        if step == self._step:  # the first backward pass, and then the optimizer's first step
            return None
        self._step = step
        return step
