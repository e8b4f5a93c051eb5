"""The W&B experiment logger."""

import os
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from steplog.compat.event_writer import as_image
from steplog.compat.experiment import ExperimentLogger
from steplog.compat.helpers import on_rank0
from steplog.compat.pump import Pump
from steplog.journal import files
from steplog.records import arrays
from steplog.records.config import capture_config
from steplog.records.histogram import Histogram
from steplog.records.plain import key_text
from steplog.records.problems import MissingExtraError, Problems, describe, require
from steplog.records.redact import Redactor
from steplog.records.values import as_step
from steplog.run import exits
from steplog.sinks.wandb import rows
from steplog.sinks.wandb.sink import exit_code, plain_arguments

_Row = tuple[dict[str, Any], dict[str, Any]]
_ROW_BYTES = 2000


class WandBLogger(ExperimentLogger):
    """Opens W&B's global run, on rank 0, and continues it after a restart.

    The arguments go to `wandb.init`, but for `wandb_key`, which logs in, and `watch_model`.
    Without an `id`, one is made and kept in `<dir>/wandb_id.txt`.
    """

    def __init__(self, **kwargs: Any) -> None:
        self._pump: Pump[_Row] | None = None
        self._problems = Problems()
        arguments = plain_arguments(kwargs)
        self._watch = bool(arguments.pop("watch_model", False))
        if not on_rank0():
            return
        try:
            wandb = require("wandb", "wandb")
        except MissingExtraError as error:
            self._problems.report("missing", f"{error}; going on without W&B")
            return
        if key := arguments.pop("wandb_key", None):
            self._problems.report(
                "key", "wandb_key puts a secret in a config; prefer WANDB_API_KEY"
            )
            if arguments.get("mode", os.environ.get("WANDB_MODE")) not in ("offline", "disabled"):
                wandb.login(key=key)
        folder = Path(arguments.get("dir", ".")).expanduser()
        folder.mkdir(parents=True, exist_ok=True)
        arguments["id"] = str(arguments.get("id") or _kept_id(folder / "wandb_id.txt"))
        arguments.setdefault("resume", "allow")
        self._redact(arguments)
        run = wandb.init(**arguments)
        rows.use_step_axis(run)

        def write(batch: list[_Row]) -> None:
            rows.send_row(run, *batch[0], self._warn)

        self._pump = Pump("W&B", write, lambda state: run.finish(exit_code(state)), self._problems)
        exits.register_last()

    def _redact(self, arguments: dict[str, Any]) -> None:
        redactor = Redactor()
        if redactor.command(sys.argv) != sys.argv:  # W&B sends the command line as it is
            arguments["settings"] = {"x_disable_meta": True, **arguments.get("settings", {})}
        if not isinstance(arguments.get("config", ""), str):
            arguments["config"] = capture_config(arguments["config"], redactor, self._problems)

    def log_scalar(self, tag: str, value: Any, step: int) -> None:
        self.log({tag: value}, step)

    def log_image(self, tag: str, value: Any, step: int) -> None:
        is_wandbs = type(value).__module__.startswith("wandb")
        self.log({tag: value if is_wandbs else as_image(value)}, step)

    def log(self, data: Mapping[str, Any], step: int) -> None:
        """Numbers, tensors and W&B's own objects. The step may go back, as after a restart."""
        if self._pump is None or not on_rank0():
            return
        values, fixed = {}, {}
        for key, value in (*data.items(), (None, step)):
            try:
                if key is not None:
                    values[key_text(key)] = _detached(value)
                elif step is not None:
                    fixed[rows.STEP] = as_step(step)
            except Exception as error:  # noqa: BLE001 - a value runs its own code
                self._warn(f"{key or 'the step'!r} is left out ({describe(error)})")
        self._pump.put((fixed, values), _ROW_BYTES)
        # The caller may use wandb.log or wandb.finish next, so the row must be there first.
        if not self._pump.stuck:
            self._pump.flush()

    def watch_model(self, model: Any) -> None:
        if self._watch and self._pump:
            sys.modules["wandb"].watch(model)

    def close(self) -> None:
        if self._pump:
            self._pump.close()

    def _warn(self, message: str) -> None:
        self._problems.report(message, f"W&B: {message}")


def _detached(value: Any) -> Any:
    """A tensor as its number or, as W&B would show it, its histogram."""
    if not arrays.is_array(value):
        return value
    if all(size == 1 for size in value.shape):
        return arrays.only_item(value)
    return Histogram(arrays.as_numpy(value).copy())


def _kept_id(path: Path) -> str:
    if not (path.is_file() and path.read_text().strip()):
        files.replace(path, os.urandom(4).hex().encode())
    return path.read_text().strip()
