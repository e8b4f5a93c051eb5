"""Which records a W&B run holds.

A row that `log` has accepted is only in the memory of W&B's helper. So each row's own W&B step
follows from its record's `seq`, and the step that the destination has reached gives the mark.
"""

from dataclasses import asdict, dataclass

from steplog.sinks import state
from steplog.sinks.base import RunInfo
from steplog.sinks.once import Mark
from steplog.sinks.wandb import stored


@dataclass(frozen=True)
class Entry:
    """A session's first row or, if it has a `state`, its confirmed finish."""

    step: int
    """W&B's step of that row or, at a finish, the one after the last row."""
    seq: int
    attempt: int
    file: str
    state: str | None = None


class Ledger:
    """The sessions of one destination, oldest first."""

    def __init__(self, run: RunInfo, destination: str) -> None:
        self._run, self._destination = run, destination
        try:
            self._entries = [Entry(**each) for each in state.load(run, destination)["entries"]]
        except (KeyError, TypeError):
            self._entries = []

    def add(self, entry: Entry) -> None:
        self._entries.append(entry)
        self._save()

    def finish(self) -> Entry | None:
        """The last session's finish, if that was confirmed."""
        return self._entries[-1] if self._entries and self._entries[-1].state else None

    def offline_step(self) -> int:
        """The step that the offline files have reached."""
        for entry in reversed(self._entries):
            step, finished = stored.offline_progress(self._run.dir / entry.file)
            if entry.state and finished:
                return entry.step
            if not entry.state and step:
                return step
        return 0

    def mark_at(self, step: int) -> Mark:
        """What a destination holds whose next row gets `step`. Later entries are forgotten."""
        while self._entries:
            entry = self._entries[-1]
            if entry.state and step >= entry.step:
                return Mark(entry.seq, entry.attempt)
            if not entry.state and step > entry.step:
                return Mark(entry.seq + step - 1 - entry.step, entry.attempt)
            self._entries.pop()
            self._save()
        return Mark()

    def _save(self) -> None:
        state.save(self._run, self._destination, {"entries": list(map(asdict, self._entries))})
