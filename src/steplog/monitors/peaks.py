"""The peak arithmetic rates of GPUs, from NVIDIA's data sheets."""

import re

PRECISIONS = ("fp32", "tf32", "fp16", "bf16", "fp8")

# Dense TFLOP/s, in the order of PRECISIONS. The sheets' headline figures assume sparsity, and are
# twice these. A pattern must match the whole name: variants and MIG slices have other peaks.
_PEAKS: dict[str, tuple[float | None, ...]] = {
    r"H100 80GB HBM3|H100 SXM\d?( 80GB)?|H200": (66.9, 494.7, 989.4, 989.4, 1978.9),
    r"H100 PCIe": (51.2, 378.0, 756.0, 756.0, 1513.0),
    r"A100[- ](SXM4[- ]|PCIE[- ])?[48]0GB( PCIe)?": (19.5, 156.0, 312.0, 312.0, None),
    r"L4": (30.3, 60.0, 121.0, 121.0, 242.0),
    r"V100-SXM2-(16|32)GB": (15.7, None, 125.0, None, None),
    r"V100-PCIE-(16|32)GB": (14.0, None, 112.0, None, None),
    r"T4": (8.1, None, 65.0, None, None),
}


def dense_peak(device: str, precision: str) -> float | None:
    """FLOPs a second for a device's name as CUDA gives it, or None if that is not known."""
    for pattern, peaks in _PEAKS.items():
        if re.fullmatch(f"(NVIDIA |Tesla )?({pattern})", device, re.IGNORECASE):
            peak = peaks[PRECISIONS.index(precision)]
            return peak and peak * 1e12
    return None
