"""Records as events, such that every series only ever moves forward."""

import functools
import math
import struct
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from steplog.codecs import tfevents
from steplog.journal.hiding import Cuts
from steplog.records.types import (
    AlertRecord,
    ConfigRecord,
    MetricRecord,
    Record,
    ResumeRecord,
    RewindRecord,
)
from steplog.sinks.base import RunInfo
from steplog.sinks.naming import title
from steplog.sinks.tensorboard import summaries

_MOST_LAYOUTS = 32


class Encoder:
    """Encodes what advances its series. `skipped` says that the files need rewriting."""

    def __init__(self, run: RunInfo) -> None:
        self._run = run
        # By series: its last step, and the values of the record that had it.
        self._last: dict[str, Sequence[Any]] = {}
        # Plain records in a row with the same tags share one entry there, changed in place.
        self._streak: tuple[str, ...] | None = None
        self._streak_entry: list[Any] = []
        self._streak_layout: tfevents.ScalarsLayout
        self._highest = -math.inf
        self._layout = functools.lru_cache(_MOST_LAYOUTS)(tfevents.ScalarsLayout)
        self._config: Mapping[str, Any] | None = None
        self._alert_step = -(2**63)
        self._cuts = Cuts()
        self.skipped = False

    def to_json(self) -> dict[str, Any]:
        """What `restore` needs to go on in a later attempt."""
        steps = {series: step for series, (step, _) in self._last.items()}
        config = None if self._config is None else dict(self._config)
        return {"steps": steps, "config": config, "alert_step": self._alert_step}

    def restore(self, saved: Mapping[str, Any]) -> None:
        self._last = {series: (step, {}) for series, step in saved["steps"].items()}
        self._highest = max(saved["steps"].values(), default=-math.inf)
        self._config, self._alert_step = saved["config"], saved["alert_step"]

    def encode(self, records: Iterable[Record]) -> Iterator[bytes]:
        for record in records:
            for series, step in self._cuts.observe(record):
                yield self._go_back(record.time, series, step)
            if isinstance(record, MetricRecord):
                event = self._plain(record)
                yield event or self._values(record.time, record.step, self._advancing(record))
            elif isinstance(record, AlertRecord):
                # Two alerts at one step must both show, so the second moves up by one.
                self._alert_step = max(record.step or 0, self._alert_step + 1)
                yield self._values(record.time, self._alert_step, [("_alerts", record.message)])
            elif isinstance(record, ConfigRecord) and self._config is None:
                self._config = record.config
                yield summaries.hparams_event(record.time, title(self._run), record.config)
            elif isinstance(record, ConfigRecord):  # the HParams tab reads a run's first only
                self.skipped |= record.config != self._config

    def encode_history(self, records: Iterable[Record]) -> Iterator[bytes]:
        """Records that are already in step order, with the last of their configs."""
        config: list[Record] = []
        for record in records:
            if isinstance(record, ConfigRecord):
                config = [record]
            elif not isinstance(record, RewindRecord | ResumeRecord):
                yield from self.encode([record])
        yield from self.encode(config)

    def _go_back(self, time: float, only: str | None, step: int) -> bytes:
        """Let series start again at `step`, so that new points show before any rewrite."""
        self._streak = None
        names = self._last if only is None else self._last.keys() & {only}
        ahead = [series for series in names if self._last[series][0] >= step]
        self._last |= dict.fromkeys(ahead, (step - 1, {}))
        if only is None:
            self._highest = min(self._highest, step - 1)
        self.skipped |= bool(ahead)
        return tfevents.restart(time, step) if ahead and only is None else b""

    def _values(self, time: float, step: int, values: list[tuple[str, Any]]) -> bytes:
        return summaries.values_event(time, step, values, self._run.warn)

    def _plain(self, record: MetricRecord) -> bytes | None:
        """The common case in one go: only numbers, at a step above all before it."""
        step, values = record.step, record.values
        if step <= self._highest or not (tags := tuple(values)):
            return None
        goes_on = tags == self._streak
        layout = self._streak_layout if goes_on else self._layout(tags)
        try:
            event = layout.frame(record.time, step, values.values())
        except (struct.error, OverflowError):
            return None
        self._highest = step
        if not goes_on:
            self._streak, self._streak_entry, self._streak_layout = tags, [], layout
            self._last.update(dict.fromkeys(tags, self._streak_entry))
        self._streak_entry[:] = step, values
        return event

    def _advancing(self, record: MetricRecord) -> list[tuple[str, Any]]:
        step, kept, self._streak = record.step, [], None
        self._highest = max(self._highest, step)
        for series, value in record.values.items():
            if value is None:
                continue
            before = self._last.get(series)
            if before is None or step > before[0]:
                self._last[series] = step, record.values
                kept.append((series, value))
            elif step < before[0] or before[1].get(series) != value:
                self.skipped = True
        return kept
