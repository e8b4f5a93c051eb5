"""The TensorBoard sink. It needs neither torch nor tensorboard."""

from steplog.sinks.tensorboard.sink import PLATFORM_VARIABLE, TensorBoardSink

__all__ = ["PLATFORM_VARIABLE", "TensorBoardSink"]
