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
from steplog.sinks.dllogger import DLLoggerSink
from steplog.sinks.mlflow import MLflowSink
from steplog.sinks.tensorboard import TensorBoardSink
from steplog.sinks.wandb import WandBSink
from steplog.sinks.webhook import WebhookSink

__all__ = [
    "AlertRecord",
    "ConfigRecord",
    "DLLoggerSink",
    "EndRecord",
    "MLflowSink",
    "MetricRecord",
    "Record",
    "ResumeRecord",
    "RewindRecord",
    "RunInfo",
    "Sink",
    "TensorBoardSink",
    "WandBSink",
    "WebhookSink",
]
