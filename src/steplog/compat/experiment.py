"""The interface of the experiment loggers, and the logger that holds several."""

import operator
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from typing import Any

from steplog.compat.helpers import on_rank0
from steplog.records.errors import describe, require
from steplog.records.interrupts import raise_if_from_handler
from steplog.records.redact import Redactor
from steplog.records.warnings import Warnings


class ExperimentLogger(ABC):
    """Subclass this for a destination of your own. Only `log_scalar` is required."""

    @abstractmethod
    def log_scalar(self, tag: str, value: Any, step: int) -> None:
        """Log one number."""

    def log_image(self, tag: str, value: Any, step: int) -> None:  # noqa: B027 - optional
        """Log one image."""

    def log(self, data: Mapping[str, Any], step: int) -> None:
        """Log several values. By default, each as a scalar."""
        for tag, value in data.items():
            self.log_scalar(tag, value, step)

    def watch_model(self, model: Any) -> None:  # noqa: B027 - optional
        """Record a model's parameters and gradients, if the logger was built to."""

    def close(self) -> None:  # noqa: B027 - optional
        """Write what is left, and release the destination."""


class CompositeLogger(ExperimentLogger):
    """Builds each entry of `config.loggers` by its `_target_`, on rank 0, and forwards to all.

    A logger that raises gets one warning, and stops neither the others nor the training.
    """

    def __init__(self, config: Any) -> None:
        self.loggers: dict[str, ExperimentLogger] = {}
        self._warnings = Warnings(scrub=Redactor().text)
        is_mapping = isinstance(config, Mapping)
        entries = config.get("loggers") if is_mapping else getattr(config, "loggers", None)
        if not entries or not on_rank0():
            return
        instantiate = require("hydra.utils", "hydra").instantiate
        for name, entry in entries.items():
            if entry is not None:
                logger = self._guarded(name, "start", instantiate, entry)
                self.loggers |= {} if logger is None else {name: logger}

    def log_scalar(self, tag: str, value: Any, step: int) -> None:
        self._forward("log_scalar", tag, value, step)

    def log_image(self, tag: str, value: Any, step: int) -> None:
        self._forward("log_image", tag, value, step)

    def log(self, data: Mapping[str, Any], step: int) -> None:
        self._forward("log", data, step)

    def watch_model(self, model: Any) -> None:
        self._forward("watch_model", model)

    def close(self) -> None:
        self._forward("close")

    def _forward(self, method: str, *arguments: Any) -> None:
        for name, logger in self.loggers.items() if on_rank0() else ():
            self._guarded(name, method, operator.methodcaller(method, *arguments), logger)

    def _guarded(self, name: str, action: str, call: Callable[[Any], Any], argument: Any) -> Any:
        try:
            return call(argument)
        except Exception as error:  # noqa: BLE001 - the boundary with a logger's code
            raise_if_from_handler(error)
            self._warnings.report(
                (name, action), f"the logger {name} failed to {action} ({describe(error)})"
            )
            return None
