"""Joins a run to its progress display."""

from dataclasses import replace
from pathlib import Path

from steplog.journal.writer import Journal
from steplog.monitors import gpu
from steplog.progress import display
from steplog.progress.model import Snapshot
from steplog.progress.state import ProgressState
from steplog.records.warnings import Warnings
from steplog.records.worker import Worker
from steplog.run.recorder import Recorder


class Reporter:
    """Draws the progress_state on its own thread."""

    def __init__(
        self,
        style: str,
        progress_state: ProgressState,
        journal: Journal,
        recorder: Recorder,
        warnings: Warnings,
    ) -> None:
        self._display = display.choose(style)
        self._progress_state, self._envelope, self._recorder = (
            progress_state,
            journal.envelope,
            recorder,
        )
        self._worker = Worker("the progress display", self._tick, warnings)
        self._worker.start()

    def _snapshot(self, *, finished: bool = False) -> Snapshot:
        step, logged_at = self._recorder.train_step, self._envelope.last_metric_us / 1e6
        snapshot = self._progress_state.snapshot(step, logged_at, finished=finished)
        return replace(snapshot, gpu_peak_gb=gpu.highest_peak())

    def _tick(self) -> float:
        self._display.show(self._snapshot())
        return self._display.interval

    def finish(self, run_dir: Path, state: str, tensorboard: Path | None, deadline: float) -> None:
        """Draw the last state and the closing summary."""

        def job() -> bool:
            step, elapsed = self._recorder.step, self._envelope.elapsed()
            summary = display.closing_summary(run_dir, state, step, elapsed, tensorboard)
            self._display.finish(self._snapshot(finished=state == "finished"), summary)
            return True

        self._worker.submit(job, last=True).wait(deadline)
