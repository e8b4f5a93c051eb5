"""Lightning's training step, and the series that are on other axes."""

from collections.abc import Iterable, Mapping, Sequence

from steplog.journal import files
from steplog.journal.feed import Feed, StoredJournal
from steplog.journal.hiding import settled
from steplog.journal.writer import Journal
from steplog.records.types import MetricRecord
from steplog.run.run import Run

_AFTER_SAVE = "after_save"


class Steps:
    """`highest` is the training step reached; `apart`, the last step of series on other axes."""

    def __init__(self, highest: int = -1, apart: Mapping[str, int] | None = None) -> None:
        self.highest = highest
        self.apart = dict(apart or {})
        self.saved_at: int | None = None

    def reach(self, step: int) -> None:
        """Note a training step."""
        self.highest = max(self.highest, step)

    def note(self, series: Iterable[str], step: int, journal: Journal) -> None:
        """Note a record at a step of the user's choice, which may run ahead of the training."""
        further = {name: step for name in series if step > self.apart.get(name, self.highest)}
        if step <= self.highest or not further:
            return
        self.apart |= further
        # Lightning logs a batch or an epoch after it has saved it, too late for the checkpoint.
        if self.saved_at == self.highest:
            with journal.lock:
                journal.event(_AFTER_SAVE, step=self.highest, series=further)

    def batch_step(self, series: Sequence[str], count: int, stored: Mapping[str, int]) -> int:
        """The step for a batch. Lightning's count starts again in each Trainer; this goes on."""
        taken = (known.get(name, -1) for name in series for known in (self.apart, stored))
        step = max(count, max(taken, default=-1) + 1)
        self.apart |= dict.fromkeys(series, step)
        return step

    def rewind(self, run: Run) -> None:
        """Rewind the run to here. Points on other axes that this hides are logged again."""
        recorder = run._recorder
        if recorder is None:
            return
        for event in files.read_objects(recorder.journal.folder / files.EVENTS):
            if (event.get("type"), event.get("step")) == (_AFTER_SAVE, self.highest):
                self.apart |= event["series"]
        ahead = {name: last for name, last in self.apart.items() if last > self.highest}
        kept = []
        if ahead:
            for record in settled(lambda: Feed(StoredJournal(recorder.journal.folder)).all()):
                if isinstance(record, MetricRecord) and record.step > self.highest:
                    values = record.values.items()
                    if own := {k: v for k, v in values if record.step <= ahead.get(k, -1)}:
                        kept.append((own, record.step, record.kind))
        run.rewind(self.highest)
        for own, step, kind in kept:
            recorder.log_aside(own, step, kind, self.highest)
