"""The link between a journal and one sink: what the sink has had, and giving it the rest."""

import contextlib
import copy
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from types import MappingProxyType
from typing import Any

import orjson

from steplog.journal import files
from steplog.journal.feed import Cursor, Feed, Source
from steplog.journal.hiding import settled
from steplog.records.lines import unix_time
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


def facts_of(start: Mapping[str, Any], run_dir: Path, folder: Path) -> dict[str, Any]:
    """The fields of RunInfo that a journal's place and its start event give."""
    return {
        "name": run_dir.name,
        "id": start["run_id"],
        "dir": folder,
        "writer": None if folder == run_dir else folder.name,
        "attempt": start["attempt"],
        "started": unix_time(start["created"]),
        "tags": tuple(start.get("tags", ())),
    }


class PostponedError(BaseException):
    """Newer records are more urgent than the history. The call will be made again."""


class Link:
    """Its methods raise what the sink raises, and can then be called again.

    `pause` is called between batches, and `sift` says which records the sink gets, in what form.
    `must_yield` ends a reading of the history with PostponedError. `lost` is passed to the feed.
    """

    def __init__(
        self,
        name: str,
        sink: Sink,
        source: Source,
        folder: Path,
        *,
        pause: Callable[[], None] = lambda: None,
        must_yield: Callable[[], bool] = lambda: False,
        sift: Callable[[Iterable[Record]], Iterable[Record]] = iter,
        lost: Sequence[tuple[int, int, bytes]] = (),
    ) -> None:
        self.name = name
        self.sink = sink
        self.is_open = False
        self.last_step: int | None = None
        self.unflushed = True
        self._source = source
        self._pause, self._must_yield, self._sift = pause, must_yield, sift
        self.delivered = 0
        self._path = folder / files.SINKS / f"{name}.cursor.json"
        self._written = self._saved_cursor()
        self._feed = Feed(source, self._written, lost=lost)
        self._batch: Sequence[Record] = ()

    def _saved_cursor(self) -> Cursor:
        saved = files.read_json(self._path) or {}
        numbers: list[Any] = [saved.get(name) for name in asdict(Cursor())]
        if not all(type(number) is int for number in numbers):
            return Cursor()
        seq, metrics, events, step = numbers
        # A sink can be ahead of the files, if a crash lost what was waiting for the disk.
        metrics_end, events_end = self._source.inherited
        return Cursor(seq, min(metrics, metrics_end), min(events, events_end), step)

    def open(self, facts: Mapping[str, Any], warn: Callable[[str], None]) -> None:
        """Open the sink. `facts` are the fields of RunInfo that all sinks share."""
        own = {**facts, "config": MappingProxyType(copy.deepcopy(facts["config"]))}
        info = RunInfo(**own, resumed=self._written.seq > 0, history=self._history, warn=warn)
        self._call("open", info)
        self.is_open = True

    def write_next(self, until: Cursor | None = None) -> bool:
        """Give the sink one batch. False if there was none."""
        self._batch = self._batch or self._feed.read(until)
        if not self._batch:
            return False
        if records := tuple(self._sift(self._batch)):
            self.sink.write(records)
        self.delivered += len(records)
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
                if self._must_yield():
                    raise PostponedError

        yield from settled(replay)
