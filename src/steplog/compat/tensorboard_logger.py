"""The TensorBoard experiment logger."""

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
from steplog.records.problems import Problems
from steplog.records.transfer import Pending


class TensorBoardLogger(ExperimentLogger):
    """Writes straight into `log_dir`. Off rank 0, `writer` is None and nothing is done.

    With `watch_model=True`, `watch_model` records histograms. Other arguments are ignored.
    """

    def __init__(self, log_dir: str | os.PathLike[str], **kwargs: Any) -> None:
        self.writer = EventWriter(log_dir) if on_rank0() else None
        self._watch = bool(kwargs.get("watch_model"))
        self._watchers: list[ModelWatcher] = []
        self._problems = Problems()
        self._step: Any = None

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
                self._problems.report(tag, f"{tag!r} is {found}, so neither a scalar nor an image")

    def watch_model(self, model: Any) -> None:
        """Histograms of parameters and gradients on every 100th training step."""
        if self._watch and self.writer:
            self._watchers.append(ModelWatcher(model, self._histograms, self._problems))

    def close(self) -> None:
        while self._watchers:
            self._watchers.pop().remove()
        if self.writer:
            self.writer.close()

    def _writer_at(self, step: Any) -> EventWriter | None:
        self._step = step
        return self.writer if on_rank0() else None

    def _histograms(self, measured: Pending, steps: int) -> None:
        for tag, value in measured.rest(measured.transfer.values()).items():
            if self.writer and isinstance(value, Histogram):
                self.writer.add_histogram(tag, value, steps if self._step is None else self._step)
