"""Keeps an attempt that does not train from hiding what the earlier ones logged."""

from dataclasses import dataclass, field
from pathlib import Path

from steplog.journal.attempts import read_attempts
from steplog.journal.feed import Feed, StoredJournal
from steplog.journal.hiding import Sieve
from steplog.journal.recover import read_past
from steplog.records.types import MetricRecord
from steplog.run.run import Run


@dataclass(frozen=True)
class Extent:
    """How far a run had got: its last training step, and each series' highest step."""

    step: int | None = None
    series: dict[str, int] = field(default_factory=dict)

    @property
    def next_step(self) -> int:
        """The step for an evaluation of the run as it stands, where it replaces no point."""
        return 0 if self.step is None else self.step + 1


def spare(run: Run) -> Extent:
    """Switch off the resume rule for this attempt, by a rewind that hides nothing."""
    recorder = run._recorder
    if recorder is None:
        return Extent()
    folder, step = recorder.journal.folder, recorder.train_step
    series, earlier = _highest_steps(folder, {}), read_attempts(folder)[:-1]
    if series:
        run.rewind(max(series.values()))
    if run.is_main and folder != run.dir:  # a second writer goes by the run's own journal
        series, earlier = _highest_steps(run.dir, series), read_attempts(run.dir)
        step = read_past(run.dir, None).train_step
    if earlier and earlier[-1].end:  # the journal's last record may be an evaluation's
        step = earlier[-1].end.get("step")
    recorder.stand_at(step)
    return Extent(step, series)


def _highest_steps(folder: Path, known: dict[str, int]) -> dict[str, int]:
    journal, highest = StoredJournal(folder), dict(known)
    sift = Sieve(Feed(journal).all())
    for record in sift(Feed(journal).all()):
        if isinstance(record, MetricRecord):
            for series in record.values:
                highest[series] = max(record.step, highest.get(series, record.step))
    return highest
