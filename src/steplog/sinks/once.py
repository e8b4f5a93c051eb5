"""The base of sinks whose destination cannot take a record back."""

from abc import abstractmethod
from collections.abc import Sequence
from itertools import islice

from steplog.records.types import EndRecord, Record, ResumeRecord
from steplog.sinks import state
from steplog.sinks.base import RunInfo, Sink

_BATCH = 100


def prepare_late_import() -> None:
    """Let a backend be imported while the process exits, as it is after an early crash.

    Backends import these two modules, which refuse to load once the interpreter shuts down.
    """
    import concurrent.futures.process
    import concurrent.futures.thread  # noqa: F401


class OnceSink(Sink):
    """Skips repeats by `seq`, also after a crash: its mark moves with every write, where the
    cursor moves only with a flush. `kept` is saved with the mark, for the destination's ids.
    """

    def open(self, run_info: RunInfo) -> None:
        self.run = run_info
        self.state = run_info.state
        self.kept = state.load(run_info, self.name)
        if not self.connect():  # a new destination, or one that lost what it was sent
            self.kept["seq"], self.kept["refill"] = -1, run_info.resumed
            self._save()
        if self.kept.get("refill"):
            history = run_info.history()
            while batch := list(islice(history, _BATCH)):
                self.send(batch)
            self.kept["seq"], self.kept["refill"] = -1, False
            self._save()

    def write(self, records: Sequence[Record]) -> None:
        for record in records:
            if isinstance(record, EndRecord | ResumeRecord):
                self.state = record.state if isinstance(record, EndRecord) else self.run.state
        if fresh := [record for record in records if record.seq > self.kept.get("seq", -1)]:
            try:
                self.send(fresh)
                self.sent(fresh[-1])
            finally:
                self._save()

    def sent(self, record: Record) -> None:
        """For a `send` that can fail part-way: all up to this record has arrived."""
        self.kept["seq"] = record.seq

    @abstractmethod
    def connect(self) -> bool:
        """Reach the destination. False if it holds nothing of this run."""

    @abstractmethod
    def send(self, records: Sequence[Record]) -> None:
        """Deliver records that the destination has not had."""

    def _save(self) -> None:
        state.save(self.run, self.name, self.kept)
