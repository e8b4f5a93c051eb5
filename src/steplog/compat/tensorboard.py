"""The two TensorBoard drop-ins: an experiment logger, and TBWriter, which writes to two folders."""

import math
import os
from collections.abc import Mapping
from numbers import Real
from typing import Any

from steplog import moved
from steplog.compat.event_writer import EventWriter
from steplog.compat.experiment import ExperimentLogger, on_rank0
from steplog.monitors.model import ModelWatcher
from steplog.records.arrays import is_array
from steplog.records.errors import describe
from steplog.records.histogram import Histogram
from steplog.records.transfer import Pending
from steplog.records.values import as_step
from steplog.records.warnings import Warnings
from steplog.sinks.tensorboard import PLATFORM_VARIABLE

_Folder = str | os.PathLike[str] | None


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

    __setstate__ = moved.renaming(_problems="_warnings")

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
        last_step: int | None = None
        last_count = 0

        def write(measured: Pending, count: int) -> None:
            # Each measurement gets a step of its own, however rarely the user logs.
            nonlocal last_step, last_count
            step = max(as_step(self._step), (last_step or 0) + max(0, count - last_count))
            # The first backward pass and the optimizer's first step are one training step.
            if self.writer and step != last_step:
                for tag, value in measured.rest(measured.transfer.values()).items():
                    if isinstance(value, Histogram):
                        self.writer.add_histogram(tag, value, step)
            last_step, last_count = step, count

        if self._watch and self.writer:
            self._watchers.append(ModelWatcher(model, write, self._warnings))

    def close(self) -> None:
        while self._watchers:
            self._watchers.pop().remove()
        if self.writer:
            self.writer.close()

    def _writer_at(self, step: Any) -> EventWriter | None:
        self._step = self._step if step is None else step
        return self.writer if on_rank0() else None


def resolve_log_dirs(fallback_dir: _Folder = None) -> list[str]:
    """TENSORBOARD_LOG_PATH and then `fallback_dir`, as far as they are given, once each."""
    unique: dict[str, str] = {}
    for folder in (os.environ.get(PLATFORM_VARIABLE, "").strip(), fallback_dir):
        if folder:
            unique.setdefault(os.path.realpath(os.path.expanduser(folder)), os.fspath(folder))
    return list(unique.values())


def resolve_log_dir(fallback_dir: _Folder = None) -> str | None:
    """The first of `resolve_log_dirs`, or None."""
    return next(iter(resolve_log_dirs(fallback_dir)), None)


class TBWriter:
    """Writes scalars to each of `resolve_log_dirs`. No method raises."""

    def __init__(self, fallback_dir: _Folder = None, enabled: bool = True, is_main: bool = True):
        self._warnings = Warnings()
        self._wanted = True
        self.writers: list[EventWriter] = []
        for folder in resolve_log_dirs(fallback_dir) if enabled and is_main else ():
            try:
                self.writers.append(EventWriter(folder))
            except OSError as error:
                self._warnings.report(folder, f"cannot write to {folder} ({describe(error)})")
        self.log_dirs = [writer.log_dir for writer in self.writers]
        self.log_dir = next(iter(self.log_dirs), None)

    __setstate__ = moved.renaming(_problems="_warnings")

    @property
    def enabled(self) -> bool:
        """Whether anything is being written."""
        return self._wanted and bool(self.writers)

    @enabled.setter
    def enabled(self, wanted: bool) -> None:
        """False pauses the writing. True goes on, in the folders that are open."""
        self._wanted = bool(wanted)

    def add_scalar(self, tag: str, value: Any, step: Any) -> None:
        """Write one number. None is skipped."""
        for writer in self.writers if self._wanted and value is not None else ():
            writer.add_scalar(tag, value, step)

    def add_scalars(self, prefix: str, values: Mapping[str, Any], step: Any) -> None:
        """Write each value under `prefix/key`."""
        if isinstance(values, Mapping):
            for key, value in values.items():
                self.add_scalar(f"{prefix}/{key}" if prefix else key, value, step)
        elif self.enabled and values is not None:
            self._warnings.report(
                "values", f"add_scalars takes a mapping, not {type(values).__name__}"
            )

    def flush(self) -> None:
        """Wait until all that was added is in the files."""
        for writer in self.writers:
            writer.flush()

    def close(self) -> None:
        """Flush and close. Later calls do nothing."""
        writers, self.writers = self.writers, []
        for writer in writers:
            writer.close()
