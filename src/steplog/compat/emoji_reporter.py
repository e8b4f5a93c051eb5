"""EmojiProgressReporter: a block of lines for every so many batches and epochs."""

import time
from typing import Any

from steplog.compat import wording
from steplog.integrations.lightning.tracked import TrackedProgress
from steplog.integrations.lightning.tracker import Loop


class EmojiProgressReporter(TrackedProgress):
    """Prints every so many batches and epochs, and the first and last. A rate of None is never.

    The name is the module's `exp_name`. Other arguments are ignored.
    """

    def __init__(
        self, refresh_rate_batch: int | None = 1, refresh_rate_epoch: int | None = 1, **kwargs: Any
    ) -> None:
        super().__init__()
        self.refresh_rate_batch, self.refresh_rate_epoch = refresh_rate_batch, refresh_rate_epoch
        self._reported: int | None = None
        self._first_epoch = True

    def _show_start(self, loop: Loop) -> None:
        if loop.kind == "train":
            self._reported = loop.done
            if not hasattr(self.trainer.lightning_module, "exp_name"):
                message = f"the module has no exp_name; showing {wording.UNNAMED!r}"
                self._warnings.report("exp_name", message)

    def _show_batch(self, loop: Loop) -> None:
        edge = loop.done in (loop.first + 1, loop.total)
        if loop.kind == "train" and _due(loop.done, self.refresh_rate_batch, edge):
            self._report(loop)

    def _show_end(self, loop: Loop, last: bool) -> None:
        if loop.kind != "train" or not (fit := self._tracker.fit()):
            return
        if self.refresh_rate_batch and self._reported != loop.done:  # the epoch was cut short
            self._report(loop)
        first, self._first_epoch = self._first_epoch, False
        if _due(loop.index + 1, self.refresh_rate_epoch, first or last):
            wording.say(
                ">> >> >> >>",
                self._heading(),
                f"✅ Ep {loop.index} finished!",
                *self._body("Rest", fit.remaining),
                "<< << << <<",
                "",
            )

    def _hide(self) -> None:
        self._first_epoch = True

    def _report(self, loop: Loop) -> None:
        self._reported, count = loop.done, loop.count()
        unknown = count.total is None
        percent, total = (wording.UNKNOWN,) * 2 if unknown else (count.percent, count.total)
        wording.say(
            f"{self._heading()}...",
            f"🚀 Ep {loop.index}: {percent}% <= [{count.done - 1}/{total}]",
            *self._body("Ep Rest", count.remaining),
            "",
        )

    def _heading(self) -> str:
        name = getattr(self.trainer.lightning_module, "exp_name", None) or wording.UNNAMED
        return f"📝 [FIT] Exp: {wording.plain(name)}"

    def _body(self, title: str, left: float | None) -> list[str]:
        metrics = sorted(self._metrics().items())
        return [
            f"⌛️ Time: {time.strftime('%m-%d %H:%M:%S')} | {title}: {wording.unit_time(left)}",
            *(f"📌 {wording.plain(name)}: {wording.plain(value)}" for name, value in metrics),
        ]


def _due(number: int, every: int | None, edge: bool) -> bool:
    return edge or number % every == 0 if every else False
