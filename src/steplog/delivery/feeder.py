"""Gives one sink the records that follow its cursor. Live delivery and `sync` both do it so."""

import copy
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from types import MappingProxyType
from typing import Any

from steplog.delivery.cursor import StoredCursor
from steplog.journal.feed import Cursor, Feed, LostLine, Source
from steplog.journal.hiding import settled
from steplog.journal.ownership import Ownership
from steplog.records.lines import unix_time
from steplog.records.types import MetricRecord, Record
from steplog.sinks.base import FedRun, Sink


def run_fields(
    start: Mapping[str, Any], run_dir: Path, folder: Path, config: Mapping[str, Any], state: str
) -> dict[str, Any]:
    """The fields of RunInfo that all sinks share, for the journal in `folder`."""
    return {
        "name": run_dir.name,
        "id": start["run_id"],
        "dir": folder,
        "writer": None if folder == run_dir else folder.name,
        "attempt": start["attempt"],
        "started": unix_time(start["created"]),
        "tags": tuple(start.get("tags", ())),
        "config": config,
        "state": state,
    }


class PostponedError(BaseException):
    """Newer records are more urgent than the history. The call will be made again."""


class Feeder:
    """Its methods raise what the sink raises, and can then be called again.

    `run` is what `run_fields` gives. `pause` is called between batches, and `select` says which
    records the sink gets, in what form. `must_yield` ends a reading of the history with
    PostponedError. `lost` is passed to the feed.
    """

    def __init__(
        self,
        name: str,
        sink: Sink,
        source: Source,
        run: Mapping[str, Any],
        *,
        pause: Callable[[], None] = lambda: None,
        must_yield: Callable[[], bool] = lambda: False,
        select: Callable[[Iterable[Record]], Iterable[Record]] | None = None,
        lost: Sequence[LostLine] = (),
    ) -> None:
        self._name, self._sink, self._source, self._run = name, sink, source, run
        self._pause, self._must_yield, self._select, self._lost = pause, must_yield, select, lost
        self._cursor: StoredCursor
        self._batch: Sequence[Record] = ()
        self._has_opened = self.is_open = False
        self.unflushed = True
        self.last_step: int | None = None
        self.delivered = 0
        """How many records the sink has taken."""

    def open(
        self, warn: Callable[[str], None], on_exit_hook: Callable[[], None] = lambda: None
    ) -> None:
        """Open the sink, which may move its cursor."""
        run = {**self._run, "config": MappingProxyType(copy.deepcopy(self._run["config"]))}
        ownership = Ownership(run["dir"], run["id"], run["attempt"])
        cursor = StoredCursor(self._name, self._source, ownership, self._lost, self._pause)
        self._cursor = cursor
        run |= {"resumed": cursor.place.seq > 0, "history": self._history, "warn": warn}
        self._call("open", FedRun(**run, cursors=[cursor], on_exit_hook=on_exit_hook))
        self._read_from_cursor()
        self._has_opened = self.is_open = True

    def _read_from_cursor(self) -> None:
        # `select` knows records by the numbers that its own reading of the journal gave them.
        self._feed, self._batch = self._cursor.feed(recount=self._select is not None), ()

    def write_next(self, until: Cursor | None = None) -> bool:
        """Give the sink one batch. False if there was none."""
        cursor = self._cursor
        if cursor.moved:
            self._read_from_cursor()
        self._batch = self._batch or self._feed.read(until)
        if not self._batch:
            return False
        records = tuple(self._select(self._batch) if self._select else self._batch)
        if shift := cursor.shift:
            records = tuple(replace(record, seq=record.seq + shift) for record in records)
        if records:
            self._sink.write(records)
        if cursor.moved:  # the sink has found its destination to be elsewhere, and took nothing
            return True
        cursor.advance(self._feed.cursor)
        self.delivered += len(records) if cursor.is_sending else 0
        steps = (r.step for r in reversed(self._batch) if isinstance(r, MetricRecord))
        self.last_step = next(steps, self.last_step)
        self._batch, self.unflushed = (), True
        self._pause()
        return True

    def is_behind(self, end: Cursor) -> bool:
        """Whether the sink has yet to accept something before `end`."""
        reached = self._cursor.place.metrics if self._has_opened else 0
        return bool(self._batch) or reached < end.metrics

    def flush(self) -> None:
        """Flush the sink, and only then save its cursor."""
        self._call("flush")
        self.unflushed = False
        self._cursor.save()

    def close(self) -> None:
        """Close the sink, if it was opened."""
        if self.is_open:
            self.is_open = False
            self._call("close")

    def _call(self, method: str, *arguments: object) -> None:
        if optional := getattr(self._sink, method, None):
            optional(*arguments)

    def _history(self) -> Iterator[Record]:
        until = self._cursor.place

        def replay() -> Iterator[Record]:
            feed = Feed(self._source)
            while records := feed.read(until):
                yield from records
                self._pause()
                if self._must_yield():
                    raise PostponedError

        yield from settled(replay)
