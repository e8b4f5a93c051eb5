"""TBWriter: fail-soft TensorBoard, written to a platform's folder and to one that lasts."""

import os
from collections.abc import Mapping
from typing import Any

from steplog.compat.event_writer import EventWriter
from steplog.records.errors import describe
from steplog.records.warnings import Warnings
from steplog.sinks.tensorboard import PLATFORM_VARIABLE

_Folder = str | os.PathLike[str] | None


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
