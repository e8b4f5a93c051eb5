"""The functions that come with the experiment loggers."""

import functools
import importlib
import logging.config
from collections.abc import Callable
from pathlib import Path
from typing import Any, ParamSpec, TypeVar

from steplog.monitors.gpu import GIB
from steplog.progress.colors import ColorFormatter
from steplog.records.errors import require
from steplog.records.warnings import Warnings
from steplog.run.ranks import detect

P = ParamSpec("P")
R = TypeVar("R")

_RANK_PROBLEMS = Warnings()


def on_rank0() -> bool:
    """Whether this process is rank 0 at this moment."""
    me = detect(lambda message: _RANK_PROBLEMS.report(message, message))
    if me.number and me.source == "SLURM_PROCID":
        _RANK_PROBLEMS.inform(
            "slurm",
            f"SLURM_PROCID makes this rank {me.number}, which logs nothing; "
            "if the tasks are independent runs, set RANK=0",
        )
    return me.number == 0


def rank0(func: Callable[P, R]) -> Callable[P, R | None]:
    """Run `func` on rank 0 only, judged at each call. Elsewhere the result is None."""

    @functools.wraps(func)
    def on_rank0_only(*args: P.args, **kwargs: P.kwargs) -> R | None:
        return func(*args, **kwargs) if on_rank0() else None

    return on_rank0_only


class TermColorFormatter(ColorFormatter):
    """Colours a line by its level, white unless `log_colors` says otherwise, on terminals only."""

    other_levels = "white"


def init_python_logging(config: Any, rank: int = 0, base_filename: str = "train") -> None:
    """Fill in `config.logging.python` and hand it to `dictConfig`. Without it, do nothing."""
    omegaconf = require("omegaconf", "hydra")
    if not omegaconf.OmegaConf.is_config(config):
        config = omegaconf.OmegaConf.create(config)
    node = omegaconf.OmegaConf.select(config, "logging.python")
    if node is None:
        return
    with omegaconf.read_write(node), omegaconf.open_dict(node):
        node.output, node.rank, node.base_filename = config.get("output", "."), rank, base_filename
    setup = omegaconf.OmegaConf.to_container(node, resolve=True)
    if setup.get("rank0_only") and rank != 0:
        setup["handlers"] = {}
        for logger in (setup.get("root") or {}, *(setup.get("loggers") or {}).values()):
            logger["handlers"] = []
    for handler in (setup.get("handlers") or {}).values():
        if "filename" in handler:
            Path(handler["filename"]).parent.mkdir(parents=True, exist_ok=True)
    logging.config.dictConfig(setup)
    # dictConfig disables the loggers that exist by default, and warnings must not be lost.
    logging.getLogger("steplog").disabled = False


def get_gpu_info() -> str:
    """CUDA's version, each GPU, and the current device; or that CUDA is not available."""
    try:
        torch = importlib.import_module("torch")
    except ImportError:
        return "CUDA is not available: PyTorch is not installed."
    if not torch.cuda.is_available():
        return "CUDA is not available."
    lines = [f"CUDA version: {torch.version.cuda}"]
    for index in range(torch.cuda.device_count()):
        gpu = torch.cuda.get_device_properties(index)
        memory, capability = f"{gpu.total_memory / GIB:.1f} GiB", f"{gpu.major}.{gpu.minor}"
        lines.append(f"GPU {index}: {gpu.name}, {memory}, compute capability {capability}")
    return "\n".join([*lines, f"Current device: {torch.cuda.current_device()}"])
