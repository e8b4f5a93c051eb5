"""Rates from the counts that a training loop gives."""

import contextlib
import math
import re
import time
from collections import deque
from collections.abc import Callable, Iterator
from numbers import Real

from steplog import moved
from steplog.monitors import gpu
from steplog.records.warnings import Warnings

PRECISIONS = ("fp32", "tf32", "fp16", "bf16", "fp8")

# Dense TFLOP/s, from NVIDIA's data sheets, in the order of PRECISIONS. The headline figures assume
# sparsity, and are twice these. A pattern must match the whole name: variants and MIG slices have
# other peaks.
_PEAKS: dict[str, tuple[float | None, ...]] = {
    r"H100 80GB HBM3|H100 SXM\d?( 80GB)?|H200": (66.9, 494.7, 989.4, 989.4, 1978.9),
    r"H100 PCIe": (51.2, 378.0, 756.0, 756.0, 1513.0),
    r"A100[- ](SXM4[- ]|PCIE[- ])?[48]0GB( PCIe)?": (19.5, 156.0, 312.0, 312.0, None),
    r"L4": (30.3, 60.0, 121.0, 121.0, 242.0),
    r"V100-SXM2-(16|32)GB": (15.7, None, 125.0, None, None),
    r"V100-PCIE-(16|32)GB": (14.0, None, 112.0, None, None),
    r"T4": (8.1, None, 65.0, None, None),
}


class Throughput:
    """Call `update` after each step, and log what it returns.

    Args:
        window: The number of steps that a rate covers.
        warmup: The first steps, which compile and fill caches, are left out. At least 1.
        devices: The number of devices that did the counted work.
        precision: "fp32", "tf32", "fp16", "bf16" or "fp8", to look up the GPU's peak for MFU.
        peak_flops: One device's dense peak in FLOPs a second, in place of that look-up.
    """

    def __init__(
        self,
        *,
        window: int = 50,
        warmup: int = 1,
        devices: int = 1,
        precision: str | None = None,
        peak_flops: float | None = None,
        clock: Callable[[], float] = time.perf_counter,
    ) -> None:
        for name, value in (("window", window), ("warmup", warmup), ("devices", devices)):
            if not isinstance(value, int) or value < 1:
                raise ValueError(f"{name} must be a whole number of 1 or more, not {value!r:.40}")
        if precision not in (None, *PRECISIONS):
            raise ValueError(f"precision must be one of {', '.join(PRECISIONS)}, not {precision!r}")
        if not (peak_flops is None or (_is_count(peak_flops) and peak_flops > 0)):
            raise ValueError(f"peak_flops must be a number above 0, not {peak_flops!r:.40}")
        self._warmup, self._devices, self._clock = warmup, devices, clock
        self._precision, self._peak = precision, peak_flops
        self._marks: deque[tuple[float, dict[str, float]]] = deque(maxlen=window + 1)
        self._totals: dict[str, float] = {"steps": 0}
        self._paused_for = 0.0
        self._paused_at: float | None = None
        self._warnings = Warnings()

    __setstate__ = moved.renaming(_problems="_warnings")

    def update(
        self,
        *,
        samples: float | None = None,
        tokens: float | None = None,
        flops: float | None = None,
    ) -> dict[str, float]:
        """Count one finished step and its work. Returns `rates()`."""
        counts = {"steps": 1, "samples": samples, "tokens": tokens, "flops": flops}
        for name, count in counts.items():
            if count is not None and _is_count(count):
                self._totals[name] = self._totals.get(name, 0) + float(count)
            elif count is not None:  # reading a tensor would wait for its device
                message = f"{name} must be a plain number of 0 or more; it is not counted"
                self._warnings.warn(name, message)
        if self._totals["steps"] >= self._warmup:
            self._marks.append((self._active_time(), self._totals.copy()))
        return self.rates()

    def rates(self) -> dict[str, float]:
        """The rates over the window, by series name. Empty until the warm-up is over."""
        if not self._marks or (seconds := self._marks[-1][0] - self._marks[0][0]) <= 0:
            return {}
        before, now = self._marks[0][1], self._marks[-1][1]
        each = {name: (total - before.get(name, 0)) / seconds for name, total in now.items()}
        rates = {f"throughput/{name}_per_sec": rate for name, rate in each.items()}
        if self._devices > 1:
            del each["steps"]
            rates |= {f"throughput/device/{n}_per_sec": r / self._devices for n, r in each.items()}
        if "flops" in each and (peak := self._device_peak()):
            rates["throughput/mfu"] = each["flops"] / self._devices / peak
        return rates

    @contextlib.contextmanager
    def paused(self) -> Iterator[None]:
        """Leave out the time spent in this block, such as an evaluation or a checkpoint."""
        if self._paused_at is not None:
            yield
            return
        self._paused_at = began = self._clock()
        try:
            yield
        finally:
            self._paused_for += self._clock() - began
            self._paused_at = None

    def _active_time(self) -> float:
        return (self._clock() if self._paused_at is None else self._paused_at) - self._paused_for

    def _device_peak(self) -> float | None:
        # Looked up late, because the program has chosen its device by then.
        precision, self._precision = self._precision, None
        if precision and self._peak is None:
            device = gpu.current_name()
            self._peak = dense_peak(device, precision) if device else None
            if self._peak is None:
                message = f"no {precision} peak is known for {device or 'this device'}"
                self._warnings.inform("peak", f"{message}, so there is no MFU; pass peak_flops")
        return self._peak


def dense_peak(device: str, precision: str) -> float | None:
    """FLOPs a second for a device's name as CUDA gives it, or None if that is not known."""
    for pattern, peaks in _PEAKS.items():
        if re.fullmatch(f"(NVIDIA |Tesla )?({pattern})", device, re.IGNORECASE):
            peak = peaks[PRECISIONS.index(precision)]
            return peak and peak * 1e12
    return None


def _is_count(value: object) -> bool:
    return isinstance(value, Real) and 0 <= float(value) < math.inf
