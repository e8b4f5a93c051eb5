"""Drop-in replacements for loggers that training code commonly carries its own copy of."""

from steplog.compat.experiment import CompositeLogger, ExperimentLogger
from steplog.compat.helpers import TermColorFormatter, get_gpu_info, init_python_logging, rank0
from steplog.compat.metrics_logger import MetricsLogger, _get_git_info, get_git_info
from steplog.compat.tb_writer import TBWriter, resolve_log_dir, resolve_log_dirs
from steplog.compat.tensorboard_logger import TensorBoardLogger
from steplog.compat.wandb_logger import WandBLogger
from steplog.run.folder import random_slug

__all__ = [
    "CompositeLogger",
    "ExperimentLogger",
    "MetricsLogger",
    "TBWriter",
    "TensorBoardLogger",
    "TermColorFormatter",
    "WandBLogger",
    "_get_git_info",
    "get_git_info",
    "get_gpu_info",
    "init_python_logging",
    "random_slug",
    "rank0",
    "resolve_log_dir",
    "resolve_log_dirs",
]
