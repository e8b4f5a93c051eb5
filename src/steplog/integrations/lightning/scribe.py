"""Gives each record that a running Trainer logs its step and its kind."""

import contextlib
import operator
from collections.abc import Mapping
from typing import Any

from steplog.integrations.handle import Handle
from steplog.integrations.lightning.callers import called_from
from steplog.integrations.lightning.steps import Steps
from steplog.records.names import series_name
from steplog.records.plain import clean_text


class Scribe:
    """The follower tells it where the Trainer is."""

    def __init__(self, handle: Handle) -> None:
        self._handle = handle
        self.steps = Steps()
        self.fitting = False
        self.evaluation: str | None = None
        """The kind of the evaluation that runs, or that ran since the last training batch."""
        self.weights_step: int | None = None
        """Outside a fit, how many steps the weights were trained for, if that is known."""

    def log(self, metrics: Any, step: Any) -> None:
        """Write a record: Lightning's own, or one from a direct call of `log_metrics`."""
        run = self._handle.open()
        recorder = run._recorder
        if recorder is None or not isinstance(metrics, Mapping):
            run.log(metrics, step)
            return
        stored: Mapping[str, int] = {}
        if self.fitting:
            position = self.steps.highest if self.steps.highest >= 0 else recorder.train_step
            now = position or 0
        else:
            extent = self._handle.open_for_evaluation()
            position, stored = extent.step, extent.series
            now = extent.next_step if self.weights_step is None else self.weights_step
            if "epoch" in metrics and called_from("log_eval_end_metrics"):
                # Lightning's epoch and step here are not those of the weights.
                metrics, step = {k: v for k, v in metrics.items() if k != "epoch"}, now
        if step is None and "step" not in metrics:
            step = now
        keys, kind = [str(key) for key in metrics], self.evaluation
        if kind and called_from("update_eval_step_metrics"):
            step = self.steps.batch_step([series_name(kind, key) for key in keys], step, stored)
        else:
            if not kind or any(series_name(kind, key) != key for key in keys):
                kind = "train"  # the only kind that changes no name
            if self.fitting:
                with contextlib.suppress(TypeError):  # the run warns of a step that is none
                    chosen = operator.index(metrics["step"] if step is None else step)
                    if chosen < 2**63:
                        self.steps.note(map(clean_text, keys), chosen, recorder.journal)
        if self.fitting and type(step) is int and step == position:
            run.log(metrics, step, kind=kind)
        else:
            recorder.log_aside(metrics, step, kind, position)
