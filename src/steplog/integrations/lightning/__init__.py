"""steplog for Lightning, under `lightning.pytorch`, `pytorch_lightning` and Fabric."""

from steplog.integrations.lightning.logger import SteplogLogger
from steplog.integrations.lightning.progress import SteplogProgress

__all__ = ["SteplogLogger", "SteplogProgress"]
