"""The link between a journal and one sink: what the sink has had, and giving it the rest."""

import contextlib
import copy
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from types import MappingProxyType
from typing import Any

from steplog.delivery.cursors import Saved
from steplog.journal import files
from steplog.journal.feed import Cursor, Feed, Source
from steplog.journal.hiding import settled
from steplog.journal.tenure import Home
from steplog.records.lines import unix_time
from steplog.records.types import MetricRecord, Record
from steplog.sinks.base import RunInfo, Sink
from steplog.sinks.once import Mark, OnceSink, ReplayError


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
        self._lost_lines = lost
        self._folder = folder
        self._path = folder / files.SINKS / f"{name}.cursor.json"
        self._once = sink if isinstance(sink, OnceSink) else None
        self._delivered = 0
        self._saved = Saved.load(self._path)
        self._go_to(self._saved.cursor)

    def _go_to(self, cursor: Cursor) -> None:
        self._written = cursor
        self._feed = Feed(self._source, cursor, lost=self._lost_lines)
        self._batch: Sequence[Record] = ()

    @property
    def delivered(self) -> int:
        """How many records the sink has taken, without those that it skipped as repeats."""
        return self._once._delivered if self._once else self._delivered

    def open(self, facts: Mapping[str, Any], warn: Callable[[str], None]) -> None:
        """Open the sink. `facts` are the fields of RunInfo that all sinks share."""
        self._attempt: int = facts["attempt"]
        self._home = Home(self._folder, facts["id"], self._attempt)
        saved = self._saved = self._saved.recovered(self._source)
        self._go_to(saved.cursor)
        own = {**facts, "config": MappingProxyType(copy.deepcopy(facts["config"]))}
        info = RunInfo(**own, resumed=saved.cursor.seq > 0, history=self._history, warn=warn)
        self._call("open", info)
        mark = self._once._mark if self._once else None
        if mark and mark.lacks(Mark(saved.cursor.seq - 1, saved.attempt)):
            self._go_to(Cursor())
        self.is_open = True

    def write_next(self, until: Cursor | None = None) -> bool:
        """Give the sink one batch. False if there was none."""
        self._batch = self._batch or self._feed.read(until)
        if not self._batch:
            return False
        records = tuple(self._sift(self._batch))
        if (lost := self._saved.lost) and not self._once:  # a plain sink knows repeats by seq alone
            records = tuple(replace(record, seq=record.seq + lost) for record in records)
        try:
            if records:
                self.sink.write(records)
        except ReplayError:
            self._go_to(Cursor())
            return True
        self._delivered += len(records)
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
        if not self._home.allows(self._path):
            return
        # A full disk is reported elsewhere, and an old cursor costs only repeats.
        with contextlib.suppress(OSError):
            Saved.at(self._source, self._written, self._attempt, self._saved.lost).store(self._path)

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
