"""The base of sinks whose destination cannot take a record back."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from steplog.records.types import EndRecord, Record, ResumeRecord
from steplog.sinks import state
from steplog.sinks.base import RunInfo, Sink


def prepare_late_import() -> None:
    """Let a backend be imported while the process exits, as it is after an early crash.

    Backends import these two modules, which refuse to load once the interpreter shuts down.
    """
    import concurrent.futures.process
    import concurrent.futures.thread  # noqa: F401


class Mark(NamedTuple):
    """The records up to `seq`, of the journal as `attempt` wrote it.

    A crash can lose the journal's tail, and a later attempt then uses those numbers again.
    """

    seq: int = -1
    attempt: int = 0

    def lacks(self, other: "Mark") -> bool:
        """Whether `other` may cover a record that this mark does not."""
        return other.seq >= 0 and (self.seq < other.seq or self.attempt < other.attempt)


class ReplayError(Exception):
    """The destination has lost records that it accepted, so the journal must be read again."""


class OnceSink(Sink):
    """Skips what its destination already holds, which its `_mark` says.

    The cursor belongs to the sink's name and the mark to the destination, however that was
    spelled. A mark that is behind the cursor makes the link read the journal from its start.
    """

    _run: RunInfo
    _mark: Mark | None
    """None where nothing is known but the cursor."""
    _destination: str
    """Set by `_connect`. It names the file that holds the mark and `_kept`."""
    _kept: dict[str, Any]
    _on_exit_hook: Callable[[], None] | None = None
    """To be called as soon as the backend has added an exit hook."""

    def open(self, run_info: RunInfo) -> None:
        self._run, self._state, self._delivered = run_info, run_info.state, 0
        self._find_mark()

    def _find_mark(self) -> None:
        """Connect, and learn what the destination holds."""
        if self._connect():
            self._kept = state.load(self._run, self._destination)
            saved: list[Any] = [self._kept.get(field) for field in Mark._fields]
            self._mark = Mark(*saved) if all(type(n) is int for n in saved) else None
        else:
            self._kept, self._mark = {}, Mark()
            self._keep_mark()

    def write(self, records: Sequence[Record]) -> None:
        for record in records:
            if isinstance(record, EndRecord | ResumeRecord):
                self._state = record.state if isinstance(record, EndRecord) else self._run.state
        if fresh := self._unsent(records):
            self._send(fresh)
            self._mark = Mark(fresh[-1].seq, self._run.attempt)
            self._delivered += len(fresh)
            self._keep_mark()

    def _unsent(self, records: Sequence[Record]) -> Sequence[Record]:
        """Those of the records that are beyond the mark."""
        seq, attempt = self._mark or Mark()
        for index, record in enumerate(records):
            if record.seq > seq or (isinstance(record, ResumeRecord) and record.attempt > attempt):
                return records[index:]
        return ()

    def _keep_mark(self) -> None:
        """Right for a destination that holds what it was sent once `_send` returns."""
        state.save(self._run, self._destination, self._kept | (self._mark or Mark())._asdict())

    @abstractmethod
    def _connect(self) -> bool:
        """Reach the destination. False if it must be sent the whole run."""

    @abstractmethod
    def _send(self, records: Sequence[Record]) -> None:
        """Deliver records that the destination has not had."""
