"""DLLogger: a Lightning logger in NVIDIA's format."""

import math
import os
import time
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any

from steplog import moved
from steplog.codecs.dllogger import PARAMETER, console_line, log_line
from steplog.compat.experiment import on_rank0
from steplog.compat.write_queue import WriteQueue
from steplog.integrations.lightning.bases import bases
from steplog.journal import files
from steplog.progress import console
from steplog.records import arrays
from steplog.records.names import leaves
from steplog.records.plain import Plain
from steplog.records.redact import Redactor
from steplog.records.warnings import Warnings


class _Data(Plain):
    """As for a config, but NaN stays a number and a callable is its bare name."""

    def _convert(self, value: Any, path: str) -> Any:
        if arrays.is_array(value) and not callable(value) and math.prod(value.shape) == 1:
            value = arrays.only_item(value)
        if isinstance(value, float):
            return float(value)
        if callable(value) and isinstance(name := getattr(value, "__name__", None), str):
            value = name
        return super()._convert(value, path)


class DLLogger(*bases("loggers.Logger")):  # type: ignore[misc]
    """Appends to `json_file`, prints to stdout, or both, on rank 0. `verbose` changes nothing.

    A file that cannot be opened raises here. Later failures are warnings.
    """

    def __init__(
        self, stdout: bool | None, verbose: bool | None, json_file: str | os.PathLike[str] | None
    ) -> None:
        super().__init__()
        self._stdout = bool(stdout)
        self._file = Path(json_file).expanduser().absolute() if json_file else None
        self._started = time.time()
        self._warnings = Warnings()
        self._queue: WriteQueue[bytes] | None = None
        if not on_rank0():
            return
        if self._file:
            self._file.parent.mkdir(parents=True, exist_ok=True)
            whole, torn = files.torn_tail(self._file)
            if torn:
                os.truncate(self._file, whole)
            files.append_whole(self._file, b"")
        elif not stdout:
            self._warn("it has neither stdout nor a json_file, and logs nothing")

    @property
    def name(self) -> str:
        return "DLLogger"

    @property
    def version(self) -> int:
        """Always 0, so that a restart finds its checkpoints where it left them."""
        return 0

    def log_hyperparams(self, params: Any, *args: Any, **kwargs: Any) -> None:
        """Log a config, flattened and without its secrets, at the step "PARAMETER"."""
        if on_rank0() and (fields := self._fields(params)) is not None:
            self._log(PARAMETER, dict(leaves(_numbered(Redactor().tree(fields)))))

    def log_metrics(self, metrics: Mapping[str, Any], step: Any = None) -> None:
        """Log one record. No step is written as `[]`."""
        if on_rank0() and (fields := self._fields(metrics)) is not None:
            plain = [] if step is None else _Data(self._warn).convert(step, "the step")
            self._log(tuple(plain) if isinstance(step, tuple) else plain, fields)

    def save(self) -> None:
        """Wait until the records are with the operating system, unless the disk is stuck."""
        if self._queue:
            self._queue.flush()

    def finalize(self, status: str) -> None:
        """Write the rest. Logging may go on afterwards, as in a test after a fit."""
        queue, self._queue = self._queue, None
        if queue:
            queue.close()

    def __getstate__(self) -> dict[str, Any]:
        """A spawned rank 0 appends through a queue of its own, after what was logged here."""
        self.save()
        return vars(self) | {"_queue": None}

    __setstate__ = moved.renaming(_problems="_warnings", _pump="_queue")

    def _fields(self, source: Any) -> dict[str, Any] | None:
        tree = _Data(self._warn).convert({} if source is None else source)
        if isinstance(tree, dict):
            return tree
        self._warn(f"it logs named values, not a {type(source).__name__}")
        return None

    def _log(self, step: Any, data: dict[str, Any]) -> None:
        now = time.time()
        if self._stdout:
            # Not through the queue: a console that is stuck must not hold up the file.
            console.write(console_line(now, step, data, {}), "stdout")
        if self._file:
            if not (self._queue and self._queue.is_open):  # a fork leaves its copy closed
                self._queue = WriteQueue(f"DLLogger's {self._file}", partial(_append, self._file))
            line = log_line(now, now - self._started, step, data).encode()
            self._queue.put(line, len(line))

    def _warn(self, message: str) -> None:
        self._warnings.report(("sink", message), f"DLLogger: {message}")


def _numbered(value: Any) -> Any:
    """With each list of dicts as a dict by position, so that it is flattened too."""
    if isinstance(value, list) and value and all(isinstance(item, dict) for item in value):
        value = {str(position): item for position, item in enumerate(value)}
    return {k: _numbered(item) for k, item in value.items()} if isinstance(value, dict) else value


def _append(path: Path, lines: list[bytes]) -> None:
    files.append_whole(path, b"".join(lines))
