"""Lightning comes as two packages, and a Trainer recognises only its own package's classes."""

import importlib
import importlib.util
import operator
from typing import Any

from steplog.records.errors import require

_PACKAGES = ("lightning.pytorch", "pytorch_lightning")


def bases(name: str) -> tuple[Any, ...]:
    """The class at `name`, such as "callbacks.ProgressBar", from each package that is installed."""
    installed = [p for p in _PACKAGES if importlib.util.find_spec(p.partition(".")[0])]
    if not installed:
        require("lightning", "lightning")
    return tuple(operator.attrgetter(name)(importlib.import_module(p)) for p in installed)
