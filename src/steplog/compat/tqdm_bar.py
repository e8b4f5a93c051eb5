"""MyTQDMProgressBar: one compact line, redrawn."""

from typing import Any

from steplog.compat import wording
from steplog.integrations.lightning.tracked import TrackedProgress
from steplog.integrations.lightning.tracker import Loop
from steplog.progress.line import LiveLine
from steplog.progress.printed import Pace

_BAR = 10
_LOOPS_IN_FULL = 10
_TITLES = {
    "sanity": "sanity_check_description",
    "val": "validation_description",
    "test": "test_description",
    "predict": "predict_description",
}


class MyTQDMProgressBar(TrackedProgress):
    """Redraws every `refresh_rate` batches (0: never). A log file gets a few whole lines instead.

    `process_position` moves the line down, for jobs that share a terminal. `leave` keeps the last
    line of every epoch.
    """

    def __init__(self, refresh_rate: int = 1, process_position: int = 0, leave: bool = False):
        super().__init__()
        self.refresh_rate, self.process_position = refresh_rate, process_position
        self._leave = leave
        self._line = LiveLine(2 * process_position)
        self._pace: Pace | None = None
        self._loops_ended = 0

    @property
    def is_enabled(self) -> bool:
        return super().is_enabled and self.refresh_rate > 0

    def on_train_epoch_end(self, trainer: Any, pl_module: Any) -> None:
        # Lightning is about to say why the fit stops, and would say it in the middle of the line.
        fit = self._tracker.fit()
        if trainer.should_stop or (fit and fit.done == fit.total):
            self._tell(self._line.clear)

    def _show_start(self, loop: Loop) -> None:
        self._pace = self._pace or Pace(self._clock)
        if self._line.possible:
            self._line.draw(self._render(loop))

    def _show_batch(self, loop: Loop) -> None:
        if loop.done % self.refresh_rate and loop.done != loop.total:
            return
        if self._line.possible:
            self._line.draw(self._render(loop))
        elif loop.done != loop.total and self._take_turn():
            wording.say(self._render(loop))

    def _show_end(self, loop: Loop, last: bool) -> None:
        self._loops_ended += 1
        stays = last or self._leave if loop.kind == "train" else self.trainer.state.fn != "fit"
        if not self._line.possible:
            stays = stays or self._loops_ended <= _LOOPS_IN_FULL or self._take_turn()
        if stays:
            self._line.clear()
            wording.say(self._render(loop))
        elif self._line.possible and (epoch := self._tracker.epoch):
            self._line.draw(self._render(epoch))
        else:
            self._line.clear()

    def _hide(self) -> None:
        self._pace, self._loops_ended = None, 0
        if drawn := self._line.clear():
            wording.say(drawn)

    def _print(self, text: str) -> None:
        drawn = self._line.clear()
        super()._print(text if text.endswith("\n") or not drawn else f"{text}\n")
        if drawn:
            self._line.draw(drawn)

    def _take_turn(self) -> bool:
        pace = self._pace = self._pace or Pace(self._clock)
        if due := pace.due:
            pace.printed()
        return due

    def _render(self, loop: Loop) -> str:
        count = loop.count()
        if loop.kind == "train":
            title = f"Epoch {loop.index}"
            status = wording.status(self._metrics(), self._message)
        else:
            title = getattr(self, _TITLES[loop.kind]) + loop.label.removeprefix(loop.kind)
            status = wording.status({}, None)
        if count.percent is None:
            place = f"[{count.done}/{wording.UNKNOWN}"
        else:
            bar = "█" * (_BAR * count.percent // 100)
            place = f"{count.percent:3}%[{bar:{_BAR}}][{count.done}/{count.total}"
        line = f"{title}: {place}, {wording.times(count)}, {wording.speed(count.rate)}] {status}"
        return wording.encodable(line.rstrip())
