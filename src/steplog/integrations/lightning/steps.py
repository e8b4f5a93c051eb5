"""Lightning's two kinds of step: the training step, and its counts of evaluation batches."""

from collections.abc import Mapping, Sequence

from steplog.journal.feed import Feed, StoredJournal
from steplog.journal.hiding import settled
from steplog.records.types import MetricRecord
from steplog.run.run import Run


class Steps:
    """`highest` is the training step reached; `batch_steps`, each per-batch series' last step."""

    def __init__(self, highest: int = -1, batch_steps: Mapping[str, int] | None = None) -> None:
        self.highest = highest
        self.batch_steps = dict(batch_steps or {})

    def reach(self, step: int) -> None:
        """Note a training step."""
        self.highest = max(self.highest, step)

    def batch_step(self, series: Sequence[str], count: int) -> int:
        """The step for a batch. Lightning's count starts again after a restore; this goes on."""
        step = max([count, *(self.batch_steps.get(name, -1) + 1 for name in series)])
        self.batch_steps |= dict.fromkeys(series, step)
        return step

    def rewind(self, run: Run) -> None:
        """Rewind the run to here. Per-batch points that this hides by mistake are logged again."""
        ahead = {name: last for name, last in self.batch_steps.items() if last > self.highest}
        kept = []
        if ahead and run.is_main:
            for record in settled(lambda: Feed(StoredJournal(run.dir)).all()):
                if isinstance(record, MetricRecord) and record.step > self.highest:
                    values = record.values.items()
                    if own := {k: v for k, v in values if record.step <= ahead.get(k, -1)}:
                        kept.append((own, record.step, record.kind))
        run.rewind(self.highest)
        for own, step, kind in kept:
            run.log(own, step, kind=kind)
