"""steplog's progress displays as a Lightning callback."""

import time
from dataclasses import replace
from typing import Any

from steplog.integrations.lightning.tracked import TrackedProgress
from steplog.integrations.lightning.tracker import Loop
from steplog.monitors import gpu
from steplog.progress import display
from steplog.progress.model import Count, Snapshot, losses_first
from steplog.records.warnings import Warnings
from steplog.records.worker import Worker

_LAST_FRAME_TIMEOUT = 5.0


def _row(loop: Loop) -> Count:
    count = loop.count()
    # With no total, "epoch 1 20" would be two bare numbers.
    return count if count.total is not None else replace(count, label=f"{count.label}:")


class _Screen:
    """Draws on its own thread, so that time moves during a long batch and training never waits."""

    def __init__(self, style: str, source: "SteplogProgress", warnings: Warnings) -> None:
        self._display, self._snapshot = display.choose(style), source._snapshot
        self._worker = Worker("the progress display", self._tick, warnings)
        self._worker.start()

    def _tick(self) -> float:
        if (snapshot := self._snapshot()).counts:
            self._display.show(snapshot)
        return self._display.interval

    def finish(self) -> None:
        snapshot = self._snapshot()

        def job() -> bool:
            self._display.finish(snapshot, "")
            return True

        self._worker.submit(job, last=True).wait(time.monotonic() + _LAST_FRAME_TIMEOUT)


class SteplogProgress(TrackedProgress):
    """Shows the whole fit, the epoch, any evaluation and the `prog_bar` metrics, on stderr.

    Args:
        style: "auto" or "bar" for a live bar where one can be drawn, and lines elsewhere;
            "lines" or "blocks" for log files.
    """

    def __init__(self, style: str = "auto") -> None:
        super().__init__()
        if style not in display.STYLES:
            raise ValueError(f"style must be one of {', '.join(display.STYLES)}, not {style!r}")
        self.style = style
        self._screen: _Screen | None = None
        self._numbers: dict[str, float] = {}
        self._passes: tuple[Loop, ...] = ()

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"_screen": None}

    def _show_start(self, loop: Loop) -> None:
        # Outside a fit, each loader's row stays until the end.
        self._passes = (loop,) if self.trainer.state.fn == "fit" else (*self._passes, loop)
        if self._screen is None:
            self._screen = _Screen(self.style, self, self._warnings)

    def _show_batch(self, loop: Loop) -> None:
        if self._screen is None:  # enabled in mid-loop
            self._show_start(loop)
        self._read_metrics()

    def _show_end(self, loop: Loop, last: bool) -> None:
        self._read_metrics()

    def _hide(self) -> None:
        screen, self._screen = self._screen, None
        if screen:
            screen.finish()
        self._numbers, self._passes = {}, ()

    def _read_metrics(self) -> None:
        self._numbers = {k: v for k, v in self._metrics().items() if isinstance(v, int | float)}

    def _snapshot(self) -> Snapshot:
        tracker = self._tracker
        if fit := tracker.fit():
            loops = (tracker.epoch, tracker.evaluation)
            counts = (fit, *(_row(loop) for loop in loops if loop))
        else:
            passes = self._passes
            counts = tuple(map(_row, passes))
            if len(passes) > 1:
                done, elapsed = sum(c.done for c in counts), sum(c.elapsed for c in counts)
                total = None if tracker.evaluation else done
                counts = (Count(passes[0].kind, done, total, elapsed, None), *counts)
        peak = gpu.highest_peak()
        return Snapshot(counts, losses_first(self._numbers), peak)
