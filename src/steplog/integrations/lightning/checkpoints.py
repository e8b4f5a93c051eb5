"""Where a Trainer's checkpoints go, and where `ckpt_path="last"` finds them."""

import contextlib
from typing import Any

from steplog.integrations import locate
from steplog.integrations.handle import Handle

_FOLDER = "checkpoints"


def last_saved(handle: Handle) -> str | None:
    """The name of the run that "last" means: of those asked for under one name, the last saved."""
    if handle.asked is None or handle.is_bound:
        return handle.name
    saved = []
    for folder in locate.asked_for(handle.parent, handle.asked):
        for path in (folder / _FOLDER).glob("*"):
            with contextlib.suppress(FileNotFoundError):  # a live run deletes its older ones
                saved.append((path.stat().st_mtime_ns, folder.name))
    return max(saved)[1] if saved else handle.name


class Savers:
    """The callbacks that take their folder from the logger, and may do so before it is known."""

    def __init__(self, handle: Handle, callbacks: list[Any]) -> None:
        self._handle = handle
        self._unset = [each for each in callbacks if getattr(each, "dirpath", "") is None]
        self._in_run = [c for c in callbacks if getattr(c, "dirpath", "") == self._folder()]

    def _folder(self) -> str:
        return str(self._handle.parent / (self._handle.name or "") / _FOLDER)

    def follow(self) -> None:
        """Save in the run that the handle has turned to."""
        for callback in (*self._unset, *self._in_run):
            callback.dirpath = self._folder()

    def release(self) -> None:
        """Let the next stage choose again, since it may be of another run."""
        for callback in self._unset:
            callback.dirpath = None
