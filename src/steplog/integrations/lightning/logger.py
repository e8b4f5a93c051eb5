"""The Lightning logger."""

import multiprocessing.context
import os
import sys
from collections.abc import Mapping
from typing import Any

from steplog.integrations.handle import Handle
from steplog.integrations.lightning.bases import bases
from steplog.integrations.lightning.callers import called_from
from steplog.integrations.lightning.checkpoints import last_saved
from steplog.integrations.lightning.follower import Follower
from steplog.run.run import Run


class SteplogLogger(*bases("loggers.Logger")):  # type: ignore[misc]
    """A logger for the Trainer and for Fabric. Other arguments go to `steplog.init`.

    Checkpoints go to `checkpoints/` in the run, and restoring one continues its run and rewinds
    it. Each `fit`, `validate` and `test` is an attempt of that one run.
    """

    def __init__(
        self, dir: str | os.PathLike[str] = "runs", name: str | None = None, **init_arguments: Any
    ) -> None:
        super().__init__()
        self._handle = Handle(dir, name, init_arguments)
        self._follower = Follower(self._handle)

    @property
    def run(self) -> Run:
        """The run, for anything else that you want to log. Asking for it opens it."""
        return self._handle.open()

    @property
    def experiment(self) -> Any:
        """The same as `run`."""
        # Lightning never hands a logger its Trainer, and only callbacks see checkpoints. But it
        # reads this attribute during its setup, before it loads one, with the Trainer in scope.
        caller = sys._getframe(1)
        if caller.f_code.co_name != "_call_setup_hook" or "trainer" not in caller.f_locals:
            return self.run
        outer = caller.f_back.f_locals if caller.f_back else {}
        self._follower.attach(caller.f_locals["trainer"], restoring=outer.get("ckpt_path", True))
        return self._handle.opened

    @property
    def name(self) -> str:
        """The name of the run's folder. Before the run opens, the name that was asked for."""
        if called_from("_find_last_checkpoints"):
            return last_saved(self._handle) or ""
        return self._handle.name or ""

    @property
    def version(self) -> str:
        """Empty, so that Lightning puts no folder between the run and its checkpoints."""
        return ""

    @property
    def save_dir(self) -> str:
        """The folder that holds the runs."""
        return str(self._handle.parent)

    root_dir = save_dir

    @property
    def log_dir(self) -> str:
        """The run's folder. Asking for it opens the run."""
        return str(self.run.dir)

    def watch(self, model: Any, every: int = 100) -> None:
        """As `Run.watch`, in each attempt from now on. It does not open the run."""
        self._handle.watch(model, every)

    def log_hyperparams(self, params: Any, *args: Any, **kwargs: Any) -> None:
        """Merge `params` into the run's config."""
        self._handle.log_config(params)

    def log_metrics(self, metrics: Mapping[str, Any], step: int | None = None) -> None:
        """Write a record. Its series have the names that were given to `self.log`."""
        if self._follower.attached:
            self._follower.scribe.log(metrics, step)
        else:
            self.run.log(metrics, step)

    def save(self) -> None:
        """Every record is saved when it is logged, so this only opens a run that has a config."""
        if self._handle.has_config and not self._follower.attached:
            self._handle.open()

    def finalize(self, status: str) -> None:
        """End the attempt. Logging again begins another."""
        self._follower.finalize(status)

    def __getstate__(self) -> dict[str, Any]:
        if multiprocessing.context.get_spawning_popen() and not self._follower.attached:
            self._handle.hand_over()  # a launcher's process is about to take the run over
        return self.__dict__
