"""One sample of the resources in use."""

import time
from collections.abc import Callable

import psutil

from steplog.monitors import gpu
from steplog.monitors.container import Memory, limited_memory

_SHORTEST_INTERVAL = 0.1


class SystemMonitor:
    """CPU figures cover the time since the last sample, so the first sample has none."""

    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock = clock
        self._process = psutil.Process()
        self._before: tuple[float, float, float, float] | None = None

    def sample(self) -> dict[str, float]:
        """Memory in GiB and CPU in percent, for the process, the machine and each GPU."""
        values = self.host_sample() | gpu.sample()
        return {name: round(float(value), 3) for name, value in values.items()}

    def host_sample(self) -> dict[str, float]:
        """The same without the GPUs, which can be slow to answer."""
        machine = psutil.virtual_memory()
        whole = Memory(machine.total - machine.available, machine.total)
        memory = limited_memory(machine.total) or whole
        return {
            "process/rss_gb": self._process.memory_info().rss / gpu.GIB,
            "machine/memory_used_gb": memory.used / gpu.GIB,
            "machine/memory_total_gb": memory.total / gpu.GIB,
            **self._cpu(),
        }

    def _cpu(self) -> dict[str, float]:
        # Not psutil.cpu_percent(): its state is shared with the user's own calls.
        times = psutil.cpu_times()._asdict()
        ticks = sum(seconds for name, seconds in times.items() if not name.startswith("guest"))
        idle = times["idle"] + times.get("iowait", 0.0)
        now = (self._clock(), time.process_time(), ticks, idle)
        before, self._before = self._before, now
        if before is None or now[0] - before[0] < _SHORTEST_INTERVAL:
            return {}
        wall, own, ticks, idle = (new - old for new, old in zip(now, before, strict=True))
        busy = {"machine/cpu_percent": max(0.0, 100 * (1 - idle / ticks))} if ticks > 0 else {}
        return {"process/cpu_percent": 100 * own / wall, **busy}
