"""Where the classes went that a release's pickles and checkpoints name by their old modules."""

import importlib
import sys
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

# By old module, the new place of each class. Any other class of it is loaded as `Unused`.
_MOVED: dict[str, dict[str, str]] = {
    "read.attempts": {},
    "read.blocks": {},
    "read.contents": {},
    "read.formats.table": {},
    "read.formats.table.log": {},
    "read.journal": {},
    "read.origin": {},
    "read.query": {"QueryError": "views.filters.QueryError"},
    "read.runset": {"RunSet": "views.runset.RunSet"},
    "read.suggest": {"UnknownNameError": "records.suggest.UnknownNameError"},
    "read.view": {"Alert": "views.run.Alert", "RunView": "views.run.RunView"},
    "run.launch": {"Meeting": "run.main_folder.MainFolder"},
    "records.problems": {
        "MissingExtraError": "records.errors.MissingExtraError",
        "Problems": "records.warnings.Warnings",
        "SteplogError": "records.errors.SteplogError",
    },
}


class Unused:
    """A part of an old object's insides, which that object's `__setstate__` passes over."""


class _OldModules:
    """An importer that is asked last, so only for a module that no longer exists."""

    def find_spec(self, name: str, *_: object, **__: object) -> ModuleSpec | None:
        package, _dot, inner = name.partition(".")
        is_old = package == "steplog" and inner in _MOVED
        return ModuleSpec(name, self, is_package=True) if is_old else None  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        places = _MOVED[module.__name__.partition(".")[2]]

        def find(name: str) -> Any:
            if name in places:
                path, _, own = places[name].rpartition(".")
                return getattr(importlib.import_module(f"steplog.{path}"), own)
            if name.lstrip("_")[:1].isupper():
                return Unused
            raise AttributeError(f"module {module.__name__!r} has no attribute {name!r}")

        vars(module)["__getattr__"] = find


def install() -> None:
    """Have `import`, and so `pickle`, find the old modules."""
    sys.meta_path.append(_OldModules())
