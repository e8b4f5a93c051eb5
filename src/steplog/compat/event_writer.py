"""The part of torch's SummaryWriter that the TensorBoard drop-ins offer."""

import os
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from steplog import moved
from steplog.compat.write_queue import WriteQueue
from steplog.records import arrays
from steplog.records.errors import describe
from steplog.records.histogram import Histogram
from steplog.records.image import Image
from steplog.records.interrupts import raise_if_from_handler
from steplog.records.plain import clean_text, key_text
from steplog.records.values import as_step
from steplog.records.warnings import Warnings


class EventWriter:
    """Writes straight into `log_dir`. Opening raises OSError; after that nothing raises."""

    def __init__(self, log_dir: str | os.PathLike[str]) -> None:
        from steplog.sinks.tensorboard.folder import EventFolder  # loads protobuf

        self.log_dir = os.fspath(log_dir)
        self._warnings = Warnings()
        folder = EventFolder(Path(log_dir).expanduser().absolute(), os.urandom(4).hex())
        folder.start(replace=False)

        def write(events: list[bytes]) -> None:
            if not folder.is_open:  # a failed write may have torn the file
                folder.start(replace=False)
            folder.append(b"".join(events))

        self._queue = WriteQueue(f"TensorBoard in {self.log_dir}", write, lambda _: folder.close())

    __setstate__ = moved.renaming(_problems="_warnings", _pump="_queue")

    def add_scalar(
        self,
        tag: str,
        scalar_value: Any,
        global_step: Any = None,
        walltime: float | None = None,
        new_style: bool = False,
        double_precision: bool = False,
    ) -> None:
        """Write a number or a one-element tensor. The last two arguments change nothing."""
        self._add(tag, lambda: float(arrays.unboxed(scalar_value)), global_step, walltime)

    def add_image(
        self,
        tag: str,
        img_tensor: Any,
        global_step: Any = None,
        walltime: float | None = None,
        dataformats: str | None = None,
    ) -> None:
        """Write anything that `steplog.Image` takes. Without `dataformats`, the shape decides.

        As in SummaryWriter, an array that is not uint8 is taken to be in 0..1, and is clipped.
        """
        self._add(tag, lambda: _as_image(img_tensor, dataformats), global_step, walltime)

    def add_histogram(
        self,
        tag: str,
        values: Any,
        global_step: Any = None,
        bins: Any = "tensorflow",
        walltime: float | None = None,
        max_bins: int | None = None,
    ) -> None:
        """Write a distribution in equal bins: `bins` of them if that is a number, else 64."""
        count = bins if isinstance(bins, int) else max_bins or 64
        histogram = values if isinstance(values, Histogram) else Histogram(values, count)
        self._add(tag, lambda: histogram, global_step, walltime)

    def add_text(
        self, tag: str, text_string: str, global_step: Any = None, walltime: float | None = None
    ) -> None:
        """Write Markdown, under `<tag>/text_summary`."""
        self._add(tag, lambda: clean_text(str(text_string)), global_step, walltime)

    def flush(self) -> None:
        """Wait until all that was added is in the file."""
        self._queue.flush()

    def close(self) -> None:
        """Flush and close. Closing again does nothing."""
        self._queue.close()

    def _add(self, tag: Any, make: Callable[[], Any], step: Any, walltime: float | None) -> None:
        from steplog.sinks.tensorboard import summaries

        name = "?"
        try:
            name, value = key_text(tag), make()
            when = time.time() if walltime is None else walltime
            place = when, as_step(0 if step is None else step)
            if isinstance(value, str):
                event = summaries.markdown_event(*place, f"{name}/text_summary", value)
            else:
                event = summaries.values_event(*place, [(name, value)], self._warn)
        except Exception as error:  # noqa: BLE001 - a value runs its own code
            raise_if_from_handler(error)
            self._warnings.report(name, f"{name!r} is left out of TensorBoard ({describe(error)})")
        else:
            self._queue.put(event, len(event) + 100)

    def _warn(self, message: str) -> None:
        self._warnings.report(message, message)


def _as_image(data: Any, layout: str | None) -> Image:
    """An Image whose axes are named by `layout`, such as "NCHW". A batch goes side by side."""
    if isinstance(data, Image):
        return data
    if not (layout or arrays.is_array(data) or isinstance(data, list | tuple)):
        return Image(data)
    array = arrays.as_numpy(data)
    # Where both ends could be channels, a tensor has them first. Its array would not.
    first = array.ndim >= 3 and array.shape[:-3] in ((), (1,)) and array.shape[-3] in (1, 3, 4)
    if layout is None and first and arrays.is_tensor(data):
        layout = "NCHW"[-array.ndim :]
    if array.dtype != "uint8":
        scaled = array.clip(0, 1).astype("float32") * 255
        scaled[scaled != scaled] = 0  # NaN has no integer
        array = scaled.astype("uint8")
    if layout is None:
        return Image(array)
    layout = layout.upper()
    for axis in "NC":
        if axis not in layout:
            array, layout = array[None], axis + layout
    array = array.transpose([layout.index(axis) for axis in "HNWC"])
    return Image(array.reshape(array.shape[0], -1, array.shape[3]))
