"""Points put back together as the records that they came in."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import Any

import polars as pl

from steplog.records.types import MetricRecord
from steplog.views.run import RunView

_AT_A_TIME = 500_000  # points


def records_of(run: RunView, series: Mapping[str, pl.DataFrame]) -> Iterator[MetricRecord]:
    """The records of one log that hold these points, in file order. An unknown time is 0."""
    ordered = {key: rows.sort("seq") for key, rows in series.items() if rows.height}
    first = min((rows["seq"][0] for rows in ordered.values()), default=0)
    end = max((rows["seq"][-1] + 1 for rows in ordered.values()), default=0)
    parts = 1 + sum(rows.height for rows in ordered.values()) // _AT_A_TIME
    span = 1 + (end - first) // parts
    for start in range(first, end, span):
        values: dict[tuple[Any, ...], dict[str, Any]] = defaultdict(dict)
        for key, rows in ordered.items():
            low, high = rows["seq"].search_sorted(pl.Series([start, start + span]))
            stored = pl.col("object") if "object" in rows.columns else pl.lit(None)
            part = rows[low:high].select("seq", "step", "time", "elapsed", "value", "store", stored)
            for *place, value, store, text in part.iter_rows():
                values[tuple(place)][key] = value if text is None else run._unpack(store, text)
        for (seq, step, time, elapsed), own in sorted(values.items(), key=lambda item: item[0][0]):
            yield MetricRecord(seq, time or 0.0, elapsed or 0.0, "train", step, own)
