"""Which rank this process is. Asked at `init`, never at import: launchers set it late."""

import os
import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

_MPI = {
    "OMPI_COMM_WORLD_RANK": "OMPI_COMM_WORLD_SIZE",
    "PMI_RANK": "PMI_SIZE",
    "MV2_COMM_WORLD_RANK": "MV2_COMM_WORLD_SIZE",
}
_SIZE_OF = _MPI | {
    "RANK": "WORLD_SIZE",
    "LOCAL_RANK": "LOCAL_WORLD_SIZE",
    "NODE_RANK": "WORLD_SIZE",
    "SLURM_PROCID": "SLURM_STEP_NUM_TASKS",
}


@dataclass(frozen=True)
class Rank:
    """`source` names what gave the rank. `size` is None where that does not say."""

    number: int = 0
    size: int | None = 1
    source: str | None = None


def process_group() -> Any:
    """`torch.distributed` if the program has started a process group, else None."""
    module = sys.modules.get("torch.distributed")
    return module if module and module.is_available() and module.is_initialized() else None


def detect(warn: Callable[[str], None], environ: Mapping[str, str] = os.environ) -> Rank:
    """The running process group's rank, else that of the innermost launcher, else 0."""
    read = _numbers(warn, environ).get
    if distributed := process_group():
        return Rank(distributed.get_rank(), distributed.get_world_size(), "torch.distributed")
    if (rank := read("RANK")) is not None:
        return Rank(rank, read("WORLD_SIZE"), "RANK")
    outer = _outer(read, environ)
    local, node = read("LOCAL_RANK"), read("NODE_RANK")
    if local is None and node is None:
        return outer
    # These count within a node, so only a process for which every level says 0 is rank 0.
    size = read("WORLD_SIZE")
    if outer.number and (not local or outer.size == size):
        return outer
    node = node or outer.number
    per_node = read("LOCAL_WORLD_SIZE") or (local or 0) + 1
    source = "NODE_RANK" if local is None else "LOCAL_RANK"
    return Rank(node * per_node + (local or 0), size, source)


def _numbers(warn: Callable[[str], None], environ: Mapping[str, str]) -> dict[str, int]:
    """The launchers' variables. All are checked: one that does not decide here may elsewhere."""
    numbers = {}
    for name in dict.fromkeys([*_SIZE_OF, *_SIZE_OF.values()]):
        text = environ.get(name, "").strip()
        if text.isascii() and text.isdigit() and len(text) < 10:
            numbers[name] = int(text)
        elif text and text != "-1":  # -1 is a convention for "not distributed"
            warn(f"{name}={text[:40]!r} is not a whole number of 0 or more, and is ignored")
    for rank, size in (*_SIZE_OF.items(), ("LOCAL_RANK", "WORLD_SIZE")):
        if rank in numbers and size in numbers and numbers[rank] >= numbers[size]:
            warn(
                f"{rank}={numbers[rank]} is not below {size}={numbers[size]}, so one of them is "
                "wrong; pass rank= to init if this process takes the wrong rank"
            )
    return numbers


def _outer(read: Callable[[str], int | None], environ: Mapping[str, str]) -> Rank:
    for rank_name, size_name in _MPI.items():
        if (rank := read(rank_name)) is not None:
            return Rank(rank, read(size_name), rank_name)
    # A plain sbatch shell has SLURM_PROCID too. Only srun's tasks are ranks.
    if "SLURM_STEP_NUM_TASKS" in environ and (rank := read("SLURM_PROCID")) is not None:
        return Rank(rank, read("SLURM_STEP_NUM_TASKS"), "SLURM_PROCID")
    return Rank()
