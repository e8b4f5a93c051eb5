"""The built-in sinks, and the records that any sink receives."""

from steplog.records.types import (
    AlertRecord,
    ConfigRecord,
    EndRecord,
    MetricRecord,
    Record,
    ResumeRecord,
    RewindRecord,
)
from steplog.sinks.base import RunInfo, Sink
from steplog.sinks.tensorboard import TensorBoardSink

__all__ = [
    "AlertRecord",
    "ConfigRecord",
    "EndRecord",
    "MetricRecord",
    "Record",
    "ResumeRecord",
    "RewindRecord",
    "RunInfo",
    "Sink",
    "TensorBoardSink",
]
