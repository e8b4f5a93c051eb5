"""The memory limit that a container or a cluster job puts on this process."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

_FILES = {
    2: ("memory.max", "memory.current", "inactive_file"),
    1: ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_inactive_file"),
}


@dataclass(frozen=True)
class Memory:
    """Bytes in use, and how many there are."""

    used: int
    total: int


def limited_memory(machine_total: int, root: Path = Path("/")) -> Memory | None:
    """The tightest cgroup limit below `machine_total` and its use, or None if there is none."""
    found = (_read(folder, version) for folder, version in _groups(root))
    limits = [memory for memory in found if memory and memory.total < machine_total]
    return min(limits, key=lambda memory: memory.total, default=None)


def _groups(root: Path) -> Iterator[tuple[Path, int]]:
    """This process's cgroup and its ancestors: SLURM sets the limit on the job, above the task."""
    try:
        lines = (root / "proc/self/cgroup").read_text().splitlines()
    except OSError:
        return
    for line in lines:
        _, controllers, path = line.split(":", 2)
        if not controllers or "memory" in controllers.split(","):
            mount = root / "sys/fs/cgroup" / ("memory" if controllers else "")
            group = Path(path.lstrip("/"))
            for level in (group, *group.parents):
                yield mount / level, 1 if controllers else 2


def _read(folder: Path, version: int) -> Memory | None:
    limit, usage, reclaimable = _FILES[version]
    try:
        total = int((folder / limit).read_text())  # "max", for no limit, raises
        stats = dict(line.split() for line in (folder / "memory.stat").read_text().splitlines())
        # The kernel drops this cache before it kills anything, so it does not count as used.
        used = int((folder / usage).read_text()) - int(stats.get(reclaimable, 0))
    except (OSError, ValueError):
        return None
    return Memory(max(0, used), total)
