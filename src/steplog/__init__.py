"""One `log()` call writes a journal that survives any crash, and feeds every destination."""

import importlib
from typing import TYPE_CHECKING

from steplog.monitors.throughput import Throughput
from steplog.records.histogram import Histogram
from steplog.records.image import Image
from steplog.records.mean import Mean
from steplog.records.problems import SteplogError
from steplog.records.text import Table, Text
from steplog.records.version import __version__
from steplog.run.collective import reduce
from steplog.run.pylog import setup_logging
from steplog.run.run import Run
from steplog.run.start import init
from steplog.sinks.base import Sink

if TYPE_CHECKING:
    from steplog.read.find import load, load_run
    from steplog.read.runset import RunSet
    from steplog.read.view import RunView
    from steplog.replay import sync

__all__ = [
    "Histogram",
    "Image",
    "Mean",
    "Run",
    "RunSet",
    "RunView",
    "Sink",
    "SteplogError",
    "Table",
    "Text",
    "Throughput",
    "__version__",
    "init",
    "load",
    "load_run",
    "reduce",
    "setup_logging",
    "sync",
]

# A training job does not pay for importing the reader.
_LAZY = {
    "load": "read.find",
    "load_run": "read.find",
    "RunSet": "read.runset",
    "RunView": "read.view",
    "sync": "replay",
}

if not TYPE_CHECKING:

    def __getattr__(name):
        if name not in _LAZY:
            raise AttributeError(f"module 'steplog' has no attribute {name!r}")
        return getattr(importlib.import_module(f"steplog.{_LAZY[name]}"), name)


def __dir__() -> list[str]:
    return __all__
