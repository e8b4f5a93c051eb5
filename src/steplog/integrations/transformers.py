"""steplog for the Transformers `Trainer`."""

import math
import os
from typing import Any

from steplog.integrations.handle import Handle
from steplog.records.errors import require
from steplog.run.run import Run

__all__ = ["SteplogCallback"]

_TrainerCallback: Any = require("transformers", "transformers").TrainerCallback
_STAMP = "steplog"


class SteplogCallback(_TrainerCallback):  # type: ignore[misc]
    """Logs what the Trainer logs, at its `global_step`. Other arguments go to `steplog.init`.

    `resume_from_checkpoint` continues the checkpoint's run, and rewinds it.
    """

    def __init__(
        self, dir: str | os.PathLike[str] = "runs", name: str | None = None, **init_arguments: Any
    ) -> None:
        self._handle = Handle(dir, name, init_arguments)
        self._training = self._alerted = False

    @property
    def run(self) -> Run:
        """The run, for anything else that you want to log. Asking for it opens it."""
        return self._handle.open()

    def on_train_begin(self, args: Any, state: Any, control: Any, **kwargs: Any) -> None:
        handle = self._handle
        if self._training:  # the Trainer has no hook for an exception
            handle.close("interrupted")
        resumed = state.global_step > 0
        restored = resumed and handle.restore(state.stateful_callbacks.get(_STAMP))
        if handle.trained and not restored:
            handle.start_afresh()
        self._training, self._alerted = True, False
        handle.open_for_training()
        handle.note_training()
        if restored:
            self.run.rewind(state.global_step)
        handle.expect(state.max_steps)
        self.run.log_config(_config(args, state, kwargs.get("model")))
        # This mapping is saved in each checkpoint. As an ExportableState, the callback would be
        # rebuilt from it, and would make the Trainer fail on a checkpoint that was saved without.
        state.stateful_callbacks[_STAMP] = handle.stamp()
        if args.logging_nan_inf_filter and self.run.is_main:
            handle.warnings.inform(
                "filter",
                "logging_nan_inf_filter is on, so the Trainer leaves NaN and infinite losses out "
                "of what it logs; set it to False to see them",
            )

    def on_log(self, args: Any, state: Any, control: Any, logs: Any = None, **kwargs: Any) -> None:
        if not logs:
            return
        self._log(logs, state)
        norm = logs.get("grad_norm")
        if isinstance(norm, float) and not math.isfinite(norm) and not self._alerted:
            self._alerted = True
            self.run.alert(f"the gradient norm is {norm}")

    def on_predict(self, args: Any, state: Any, control: Any, metrics: Any, **kwargs: Any) -> None:
        self._log(metrics, state)
        self.on_evaluate(args, state, control)

    def on_evaluate(self, args: Any, state: Any, control: Any, **kwargs: Any) -> None:
        if not self._training:
            self._handle.close("finished")

    def on_train_end(self, args: Any, state: Any, control: Any, **kwargs: Any) -> None:
        self._training = False
        self._handle.close("finished")

    def _log(self, logs: dict[str, Any], state: Any) -> None:
        kind, values = "train", dict(logs)
        if not self._training:  # it is not the epoch of weights that were loaded
            values.pop("epoch", None)
        epoch = {"epoch": values["epoch"]} if "epoch" in values else {}
        for prefix in ("eval", "test"):
            if own := {key: values.pop(key) for key in logs if key.startswith(f"{prefix}_")}:
                kind = prefix
                self._write(own | epoch, state.global_step, kind)
        if kind == "train" or values.keys() - {"epoch"}:
            self._write(values, state.global_step, "train")

    def _write(self, values: dict[str, Any], step: int, kind: str) -> None:
        if self._training:
            self.run.log(values, step, kind=kind)
            return
        extent = self._handle.open_for_evaluation()
        if recorder := self.run._recorder:  # a Trainer that has not trained is at step 0
            recorder.log_aside(values, step or extent.next_step, kind, extent.step)


def _config(args: Any, state: Any, model: Any) -> dict[str, Any]:
    config = dict(args.to_dict())
    if to_dict := getattr(getattr(model, "config", None), "to_dict", None):
        config["model"] = to_dict()
    if state.trial_params:
        config["trial"] = state.trial_params
    return config
