"""The Lightning logger."""

import contextlib
import inspect
import multiprocessing.context
import os
from collections.abc import Mapping
from types import FrameType
from typing import Any

from steplog import moved
from steplog.integrations.base import Integration
from steplog.integrations.lightning.bases import bases
from steplog.integrations.lightning.callback import CHECKPOINTS, LoggerCallback


class SteplogLogger(Integration, *bases("loggers.Logger")):  # type: ignore[misc]
    """A logger for the Trainer and for Fabric. Other arguments go to `steplog.init`.

    Checkpoints go to `checkpoints/` in the run, and restoring one continues its run and rewinds
    it. Each `fit`, `validate` and `test` is an attempt of that one run.
    """

    def __init__(
        self, dir: str | os.PathLike[str] = "runs", name: str | None = None, **init_arguments: Any
    ) -> None:
        super().__init__(dir, name, **init_arguments)
        self._callback = LoggerCallback(self._lazy_run)

    @property
    def experiment(self) -> Any:
        """The same as `run`."""
        setup = _lightning_frame("_call_setup_hook", depth=1)
        if setup is None or "trainer" not in setup.f_locals:
            return self.run
        trainer, outer = setup.f_locals["trainer"], setup.f_back.f_locals if setup.f_back else {}
        restoring = bool(outer.get("ckpt_path", True))
        self._callback.attach(trainer, leads=trainer.logger is self, restoring=restoring)
        return self._lazy_run.opened

    @property
    def name(self) -> str:
        """The name of the run's folder. Before the run opens, the name that was asked for."""
        saved = []
        if _lightning_frame("_find_last_checkpoints", depth=4):  # in whichever run saved last
            for folder in self._lazy_run.namesakes():
                for path in (folder / CHECKPOINTS).glob("*"):
                    with contextlib.suppress(FileNotFoundError):  # a live run deletes older ones
                        saved.append((path.stat().st_mtime_ns, folder.name))
        return max(saved)[1] if saved else self._lazy_run.name or ""

    @property
    def version(self) -> str:
        """Empty, so that Lightning puts no folder between the run and its checkpoints."""
        return ""

    @property
    def save_dir(self) -> str:
        """The folder that holds the runs."""
        return str(self._lazy_run.parent)

    root_dir = save_dir

    @property
    def log_dir(self) -> str:
        """The run's folder. Asking for it opens the run."""
        return str(self.run.dir)

    def watch(self, model: Any, every: int = 100) -> None:
        """As `Run.watch`, in each attempt from now on. It does not open the run."""
        self._lazy_run.watch(model, every)

    def log_hyperparams(self, params: Any, *args: Any, **kwargs: Any) -> None:
        """Merge `params` into the run's config."""
        self._lazy_run.log_config(params)

    def log_metrics(self, metrics: Mapping[str, Any], step: int | None = None) -> None:
        """Write a record. Its series have the names that were given to `self.log`."""
        if self._callback.attached:
            self._callback.write(metrics, step)
        else:
            self.run.log(metrics, step)

    def save(self) -> None:
        """Every record is saved when it is logged, so this only opens a run that has a config."""
        if self._lazy_run.has_config and not self._callback.attached:
            self._lazy_run.open()

    def finalize(self, status: str) -> None:
        """End the attempt. Logging again begins another."""
        self._callback.finalize(status)

    def __getstate__(self) -> dict[str, Any]:
        if multiprocessing.context.get_spawning_popen() and not self._callback.attached:
            self._lazy_run.close_unused()  # a launcher's process is about to take the run over
        return self.__dict__

    __setstate__ = moved.renaming(_handle="_lazy_run", _follower="_callback")


def _lightning_frame(function: str, depth: int) -> FrameType | None:
    """The frame of this function of Lightning's, if within `depth` calls it reads a property.

    No public hook serves for the two things that this is used for:

    - The Trainer, before a checkpoint is loaded. Only callbacks see checkpoints, so the logger
      must add one. `log_graph` leads to the Trainer only after the load, and not at all with
      `enable_autolog_hparams=False`. A `callbacks_factory` entry point would add the callback to
      every Trainer in the environment, and to none where steplog is only on the path.
    - That `ckpt_path="last"` is being looked up. Lightning does so before it calls any hook, by
      reading `name`, which must stay the run's own for everybody else.
    """
    frame = inspect.currentframe()
    for _ in range(1 + depth):
        frame = frame.f_back if frame else None
        if frame and frame.f_code.co_name == function:
            return frame
    return None
