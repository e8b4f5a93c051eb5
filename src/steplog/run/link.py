"""The link between a journal and one sink: what the sink has had, and giving it the rest."""

import contextlib
import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import orjson

from steplog.journal import files
from steplog.journal.feed import Cursor, Feed, Source
from steplog.journal.hiding import settled
from steplog.records.types import MetricRecord, Record
from steplog.sinks.base import RunInfo, Sink


def sink_names(sinks: Sequence[Sink]) -> list[str]:
    """A distinct name for each sink, safe as a file's name."""
    names, seen = [], Counter[str]()
    for sink in sinks:
        name = getattr(sink, "name", None)
        name = name if name and isinstance(name, str) else type(sink).__name__
        name = re.sub(r"[^\w-]", "_", name, flags=re.ASCII)[:100]
        seen[name.lower()] += 1
        names.append(name if seen[name.lower()] == 1 else f"{name}.{seen[name.lower()]}")
    return names


class Link:
    """Its methods raise what the sink raises, and can then be called again.

    `pause` is called between batches. `lost` is passed on to the feed.
    """

    def __init__(
        self,
        name: str,
        sink: Sink,
        source: Source,
        folder: Path,
        *,
        pause: Callable[[], None] = lambda: None,
        lost: Sequence[tuple[int, int, bytes]] = (),
    ) -> None:
        self.name = name
        self.sink = sink
        self.is_open = False
        self.last_step: int | None = None
        self.unflushed = True
        self._source = source
        self._pause = pause
        self._path = folder / files.SINKS / f"{name}.cursor.json"
        self._written = self._saved_cursor()
        self._feed = Feed(source, self._written, lost=lost)
        self._batch: Sequence[Record] = ()

    def _saved_cursor(self) -> Cursor:
        saved = files.read_json(self._path) or {}
        seq, metrics, events = (saved.get(field) for field in ("seq", "metrics", "events"))
        if not (type(seq) is int and type(metrics) is int and type(events) is int):
            return Cursor()
        # A sink can be ahead of the files, if a crash lost what was waiting for the disk.
        metrics_end, events_end = self._source.inherited
        return Cursor(seq, min(metrics, metrics_end), min(events, events_end))

    def open(self, facts: Mapping[str, Any], warn: Callable[[str], None]) -> None:
        """Open the sink. `facts` are the fields of RunInfo that all sinks share."""
        info = RunInfo(**facts, resumed=self._written.seq > 0, history=self._history, warn=warn)
        self._call("open", info)
        self.is_open = True

    def write_next(self, until: Cursor | None = None) -> bool:
        """Give the sink one batch. False if there was none."""
        self._batch = self._batch or tuple(self._feed.read(until))
        if not self._batch:
            return False
        self.sink.write(self._batch)
        steps = (r.step for r in reversed(self._batch) if isinstance(r, MetricRecord))
        self.last_step = next(steps, self.last_step)
        self._batch, self._written, self.unflushed = (), self._feed.cursor, True
        self._pause()
        return True

    def is_behind(self, end: Cursor) -> bool:
        """Whether the sink has yet to accept something before `end`."""
        return bool(self._batch) or self._written.metrics < end.metrics

    def flush(self) -> None:
        """Flush the sink, and only then move its cursor."""
        self._call("flush")
        self.unflushed = False
        # A full disk is reported elsewhere, and an old cursor costs only repeats.
        with contextlib.suppress(OSError):
            self._path.parent.mkdir(exist_ok=True)
            files.replace(self._path, orjson.dumps(asdict(self._written)))

    def close(self) -> None:
        """Close the sink, if it was opened."""
        if self.is_open:
            self.is_open = False
            self._call("close")

    def _call(self, method: str, *arguments: object) -> None:
        if optional := getattr(self.sink, method, None):
            optional(*arguments)

    def _history(self) -> Iterator[Record]:
        until = self._written

        def replay() -> Iterator[Record]:
            feed = Feed(self._source)
            while records := feed.read(until):
                yield from records
                self._pause()

        yield from settled(replay)
