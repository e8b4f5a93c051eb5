"""NVIDIA GPUs, seen through NVML and through PyTorch. Neither way initialises CUDA."""

import os
import sys
from collections.abc import Sequence
from functools import cache
from typing import Any

GIB = 2**30
_DRIVER_SIGNS = ("/dev/nvidiactl", "/proc/driver/nvidia", "/dev/dxg", "/dev/nvmap")


def visible(uuids: Sequence[str], setting: str | None) -> list[int]:
    """The positions in `uuids` that a value of CUDA_VISIBLE_DEVICES selects, in its order."""
    if setting is None:
        return list(range(len(uuids)))
    chosen = []
    for entry in map(str.strip, setting.split(",")):
        matches = [
            index
            for index, uuid in enumerate(uuids)
            if entry == str(index) or (entry.startswith("GPU-") and uuid.startswith(entry))
        ]
        if len(matches) != 1:  # CUDA, too, stops at the first entry that it cannot match
            break
        chosen += matches
    return chosen


@cache
def _nvml() -> Any:
    """The NVML module, or None without nvidia-ml-py or without a driver."""
    if sys.platform == "linux" and not any(map(os.path.exists, _DRIVER_SIGNS)):
        return None  # importing pynvml takes longer than all the rest of `init`
    try:
        import pynvml
    except ImportError:
        return None
    try:
        pynvml.nvmlInit()
    except pynvml.NVMLError:
        return None
    return pynvml


def _handles(nvml: Any) -> list[Any]:
    """None for a GPU that refuses its handle, as under MIG: the others keep their numbers."""
    count = _ask(nvml, "Count") or 0
    handles = [_ask(nvml, "HandleByIndex", index) for index in range(count)]
    uuids = [_ask(nvml, "UUID", handle) or "" for handle in handles]
    return [handles[index] for index in visible(uuids, os.environ.get("CUDA_VISIBLE_DEVICES"))]


def _ask(nvml: Any, what: str, *arguments: Any) -> Any:
    """`nvmlDeviceGet<what>`. None where the library, the driver or the device has no answer."""
    query = getattr(nvml, f"nvmlDeviceGet{what}", None)
    if query is None or any(argument is None for argument in arguments):
        return None
    try:
        answer = query(*arguments)
    except (nvml.NVMLError, UnicodeDecodeError):  # some drivers under WSL give no valid name
        return None
    return answer.decode(errors="replace") if isinstance(answer, bytes) else answer


def _started_cuda() -> Any:
    """`torch.cuda`, if the program has initialised it."""
    cuda = getattr(sys.modules.get("torch"), "cuda", None)
    return cuda if cuda is not None and cuda.is_initialized() else None


def device_names() -> list[str]:
    """The models of the GPUs that this process may use."""
    if cuda := _started_cuda():
        return [cuda.get_device_name(index) for index in range(cuda.device_count())]
    if nvml := _nvml():
        return [_ask(nvml, "Name", handle) or "unknown" for handle in _handles(nvml)]
    return []


def current_name() -> str | None:
    """The model of the GPU that PyTorch is using, if it is using one."""
    cuda = _started_cuda()
    return str(cuda.get_device_name()) if cuda else None


def allocator_peaks() -> dict[int, float]:
    """The most GiB that PyTorch has held on each device that it used. No counter is reset."""
    cuda = _started_cuda()
    count = cuda.device_count() if cuda else 0
    peaks = {index: cuda.max_memory_allocated(index) / GIB for index in range(count)}
    return {index: peak for index, peak in peaks.items() if peak}


def highest_peak() -> float | None:
    """The highest of `allocator_peaks`, or None if PyTorch has used no GPU."""
    return max(allocator_peaks().values(), default=None)


def allocator_memory(device: object) -> tuple[float, float, float]:
    """The GiB that PyTorch has at most held, has reserved and holds now on one CUDA device."""
    if not (cuda := _started_cuda()):
        return 0.0, 0.0, 0.0
    peak, reserved = cuda.max_memory_allocated(device), cuda.memory_reserved(device)
    return peak / GIB, reserved / GIB, cuda.memory_allocated(device) / GIB


def sample() -> dict[str, float]:
    """What can be had of each GPU's memory, utilisation, power and temperature."""
    values = {f"gpu/{index}/peak_allocated_gb": gb for index, gb in allocator_peaks().items()}
    nvml = _nvml()
    for index, handle in enumerate(_handles(nvml) if nvml else ()):
        if (memory := _ask(nvml, "MemoryInfo", handle)) is not None:
            values[f"gpu/{index}/memory_used_gb"] = memory.used / GIB
            values[f"gpu/{index}/memory_total_gb"] = memory.total / GIB
        if (rates := _ask(nvml, "UtilizationRates", handle)) is not None:
            values[f"gpu/{index}/utilization_percent"] = rates.gpu
        if (milliwatts := _ask(nvml, "PowerUsage", handle)) is not None:
            values[f"gpu/{index}/power_watts"] = milliwatts / 1000
        celsius = _ask(nvml, "TemperatureV", handle, nvml.NVML_TEMPERATURE_GPU)
        if celsius is None:  # an older library or driver has only the deprecated call
            celsius = _ask(nvml, "Temperature", handle, nvml.NVML_TEMPERATURE_GPU)
        if celsius is not None:
            values[f"gpu/{index}/temperature_celsius"] = celsius
    return values
