"""Numbers and arrays out of NumPy, PyTorch and JAX, without importing any of them."""

import math
import sys
from typing import Any

from steplog.records.errors import SteplogError, require


def is_tensor(value: object) -> bool:
    """Whether `value` is a PyTorch tensor."""
    tensor = getattr(sys.modules.get("torch"), "Tensor", None)
    return tensor is not None and isinstance(value, tensor)


def is_array(value: object) -> bool:
    """Whether `value` is an array, a tensor or a NumPy scalar."""
    return hasattr(value, "shape") and hasattr(value, "item")


def only_item(array: Any) -> Any:
    """The element of a one-element array, as a Python object."""
    _refuse_sharded(array)
    refuse_in_capture(array)
    if math.prod(array.shape) != 1:
        raise SteplogError(
            f"an array of shape {tuple(array.shape)} is not one number; "
            "reduce it, or wrap it in steplog.Histogram or steplog.Image"
        )
    return math.nan if _is_masked(array) and array.mask.any() else array.item()


def unboxed(value: Any) -> Any:
    """`only_item` of an array. Any other value is returned as it is."""
    return only_item(value) if is_array(value) else value


def is_device_scalar(value: Any) -> bool:
    """Whether `value` is an ordinary one-element tensor on an accelerator."""
    if not is_tensor(value) or value.is_cpu or value.is_meta:
        return False
    return not (value.is_complex() or hasattr(value, "placements")) and value.numel() == 1


def as_numpy(data: Any) -> Any:
    """A NumPy array of bools, integers or floats, from any array, tensor or nested list."""
    numpy = require("numpy", "media")
    if is_tensor(data):
        _refuse_sharded(data)
        refuse_in_capture(data)
        data = local(data).detach().cpu()
        if data.is_floating_point() and data.element_size() < 4:
            data = data.float()  # NumPy has no bfloat16 or float8
    elif isinstance(data, list | tuple) and data and is_tensor(data[0]):
        data = [as_numpy(item) for item in data]
    elif _is_masked(data):
        data = data.astype(numpy.float64).filled(math.nan) if data.mask.any() else data.data
    array = numpy.asarray(data)
    if array.dtype.kind in "cmMSU":
        raise SteplogError(f"values of dtype {array.dtype} are not real numbers")
    return array if array.dtype.kind in "biuf" else array.astype(numpy.float64)


def _is_masked(array: object) -> bool:
    masked = getattr(sys.modules.get("numpy.ma"), "MaskedArray", None)
    return masked is not None and isinstance(array, masked)


def is_sharded(tensor: Any) -> bool:
    """Whether this rank holds only a part of the tensor, or a term of its sum."""
    placements = getattr(tensor, "placements", ())
    return not all(placement.is_replicate() for placement in placements)


def local(value: Any) -> Any:
    """The ordinary tensor inside a replicated DTensor. Any other value is returned as it is."""
    if is_tensor(value) and hasattr(value, "to_local") and not is_sharded(value):
        return value.detach().to_local()
    return value


def sharded_error() -> SteplogError:
    """Why a sharded tensor is refused."""
    return SteplogError(
        "it is sharded across ranks, and steplog never gathers; "
        "call full_tensor() on every rank and log the result"
    )


def _refuse_sharded(tensor: Any) -> None:
    if is_sharded(tensor):
        raise sharded_error()


def is_capturing() -> bool:
    """Whether this thread is recording a CUDA graph. Asking does not initialise CUDA."""
    cuda = sys.modules["torch"].cuda
    return bool(cuda.is_initialized() and cuda.is_current_stream_capturing())


def refuse_in_capture(value: Any) -> None:
    """Reading a CUDA tensor would ruin a capture, and a copy would be replayed with the graph."""
    if getattr(value, "is_cuda", False) and is_capturing():
        raise SteplogError("a CUDA graph is being captured; log it after the replay")
