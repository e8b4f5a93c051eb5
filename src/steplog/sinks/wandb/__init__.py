"""The Weights & Biases sink."""

from steplog.sinks.wandb.sink import WandBSink

__all__ = ["WandBSink"]
