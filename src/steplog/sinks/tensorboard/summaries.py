"""Values as the summaries that TensorBoard's plugins read."""

import math
import re
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from steplog.codecs import tfevents
from steplog.records.errors import describe
from steplog.records.histogram import Histogram
from steplog.records.image import Image
from steplog.records.names import leaves
from steplog.records.plain import as_text
from steplog.records.text import Table, Text

_FLOAT32_MAX = 3.4028234663852886e38
_STRING_DTYPE = 7
_MOST_TABLE_ROWS = 1000
_LONGEST_HPARAM = 2000
_NEVER_MARKDOWN = re.compile(r"(?:[^\W\d_](?:[^\W_]|[,.:;?!'%/=()-]| (?! ))*)?")
_MARKDOWN_SIGNS = re.compile(r"[^\w ,.]|_")


def values_event(
    time: float, step: int, values: Iterable[tuple[str, Any]], warn: Callable[[str], None]
) -> bytes:
    """One record for all the values of a step. A value that cannot be read is left out."""
    event = tfevents.Event(wall_time=time, step=step)
    add = event.summary.value.add
    for tag, value in values:
        if type(value) is float and -_FLOAT32_MAX <= value <= _FLOAT32_MAX:
            add(tag=tag, simple_value=value)
            continue
        try:
            if summary := _summary(value):
                add(tag=tag, **summary)
        except (OSError, ValueError, TypeError) as error:
            warn(f"{tag!r} is left out of TensorBoard ({describe(error)})")
    return tfevents.frame(event) if event.summary.value else b""


def markdown_event(time: float, step: int, tag: str, markdown: str) -> bytes:
    """One record of text that its author means to be rendered."""
    summary = {"value": [{"tag": tag, **_text([markdown], [1])}]}
    return tfevents.frame(tfevents.Event(wall_time=time, step=step, summary=summary))


def hparams_event(time: float, name: str, config: Mapping[str, Any]) -> bytes:
    """The record that fills the HParams tab. The run's own scalars become its metrics."""
    hparams = [{"key": key, "value": _hparam(value)} for key, value in leaves(config)]
    start = {"hparams": hparams, "group_name": name, "start_time_secs": time}
    content = tfevents.HParams(version=0, start=start).SerializeToString()
    value = {
        "tag": "_hparams_/session_start_info",
        "metadata": {"plugin_data": {"plugin_name": "hparams", "content": content}},
    }
    return tfevents.frame(tfevents.Event(wall_time=time, step=0, summary={"value": [value]}))


def _summary(value: Any) -> dict[str, Any] | None:
    if isinstance(value, int | float):
        too_large = abs(value) > _FLOAT32_MAX
        return {"simple_value": math.copysign(math.inf, value) if too_large else float(value)}
    if isinstance(value, str | Text):
        return _text([_verbatim(value if isinstance(value, str) else value.text)], [])
    if isinstance(value, Image):
        width, height = value.size
        image = {"width": width, "height": height, "colorspace": 3, "encoded": value.encoded}
        return {"image": image}
    if isinstance(value, Histogram):
        return {"histo": _histogram(value)} if any(value.counts) else None
    if isinstance(value, Table) and value.columns:
        rows = [value.columns, *value.rows[:_MOST_TABLE_ROWS]]
        return _text([_cell(cell) for row in rows for cell in row], [len(rows), len(rows[0])])
    return None


def _histogram(histogram: Histogram) -> dict[str, Any]:
    edges, counts = histogram.edges, histogram.counts
    return {
        "min": edges[0],
        "max": edges[-1],
        "num": sum(counts),
        "sum": histogram.sum,
        "sum_squares": histogram.sum_squares,
        "bucket_limit": edges[1:],
        "bucket": counts,
    }


def _text(strings: list[str], shape: list[int]) -> dict[str, Any]:
    tensor = {
        "dtype": _STRING_DTYPE,
        "shape": {"dim": [{"size": size} for size in shape]},
        "string_val": [string.encode() for string in strings],
    }
    return {"tensor": tensor, "metadata": {"plugin_data": {"plugin_name": "text"}}}


def _verbatim(text: str) -> str:
    """TensorBoard renders text as Markdown, so anything but plain words goes in a code block."""
    if _NEVER_MARKDOWN.fullmatch(text):
        return text
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}\n{text}\n{fence}"


def _cell(cell: Any) -> str:
    text = "" if cell is None else as_text(cell)
    if not isinstance(cell, str | list | dict) or _NEVER_MARKDOWN.fullmatch(text):
        return text
    escaped = _MARKDOWN_SIGNS.sub(lambda sign: f"&#{ord(sign[0])};", text)
    return re.sub(r"^ |(?<=\d)\.(?= )", lambda sign: f"&#{ord(sign[0])};", escaped)


def _hparam(value: Any) -> dict[str, Any]:
    if isinstance(value, bool):
        return {"flag": value}
    if isinstance(value, float) or (isinstance(value, int) and abs(value) <= 2**53):
        return {"number": value}
    return {"text": as_text(value)[:_LONGEST_HPARAM]}
