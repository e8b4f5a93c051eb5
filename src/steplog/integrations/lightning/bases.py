"""Lightning comes as two packages, and a Trainer recognises only its own package's classes."""

import importlib
import importlib.util
import operator
import sys
from types import ModuleType
from typing import Any

from steplog.integrations import versions
from steplog.records.errors import describe, require
from steplog.records.interrupts import raise_if_from_handler

_PACKAGES = ("lightning.pytorch", "pytorch_lightning")
_IN_USE = {name for name in _PACKAGES if sys.modules.get(name)}  # before both are imported here
_BROKEN: dict[str, Exception] = {}
_OLD_NAMES = {
    "callbacks.ProgressBar": "callbacks.ProgressBarBase",
    "loggers.Logger": "loggers.LightningLoggerBase",
}


def bases(name: str) -> tuple[Any, ...]:
    """The class at `name`, such as "callbacks.ProgressBar", from each package that may be used."""
    return tuple(_find(package, name) for package in _packages())


def _find(package: ModuleType, name: str) -> Any:
    try:
        return operator.attrgetter(name)(package)
    except AttributeError:
        return operator.attrgetter(_OLD_NAMES.get(name, name))(package)


def _packages() -> list[ModuleType]:
    """One that is broken, or old and unused, is only left over in the environment."""
    found = []
    for name in _PACKAGES:
        try:
            if name not in _BROKEN and importlib.util.find_spec(name.partition(".")[0]):
                found.append(importlib.import_module(name))
        except Exception as error:  # noqa: BLE001 - an old package fails in any way on a new torch
            raise_if_from_handler(error)
            _BROKEN[name] = error
    if not found:
        if _BROKEN:
            raise next(iter(_BROKEN.values()))
        require("lightning", "lightning")
    for name, failure in _BROKEN.items():
        message = f"{name} is installed but cannot be imported ({describe(failure)})"
        versions.WARNINGS.inform(name, f"{message}; going on with {found[0].__name__}")
    used = [p for p in found if p.__name__ in _IN_USE or not versions.is_too_old(p)] or found
    for package in found:
        instead = None if package in used else f"going on with {used[0].__name__} alone"
        versions.warn_if_too_old(package, instead)
    return used
