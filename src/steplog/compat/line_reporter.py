"""ProgressReporter: whole lines, for log files."""

from typing import Any

from steplog.compat import wording
from steplog.integrations.lightning.tracked import TrackedProgress
from steplog.integrations.lightning.tracker import Loop
from steplog.progress.printed import Pace

_EARLY_BATCHES = (5, 10)
_TAGS = {"sanity": "Val", "val": "Val", "test": "Test", "predict": "Predict"}


class ProgressReporter(TrackedProgress):
    """Prints a line each time the fraction `log_every_percent` of a loop is done.

    The names fall back on the module's `exp_name` and `data_name`. Other arguments are ignored.
    """

    _speed_window = 5

    def __init__(
        self,
        log_every_percent: float = 0.1,
        exp_name: str | None = None,
        data_name: str | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__()
        if not 0 <= log_every_percent < float("inf"):
            raise ValueError(f"log_every_percent is a fraction of 1, not {log_every_percent!r}")
        self.log_every_percent = log_every_percent
        self.exp_name, self.data_name = exp_name, data_name
        self._paces: dict[str, Pace] = {}
        self._reported: dict[str, int] = {}

    def _show_start(self, loop: Loop) -> None:
        self._reported[loop.kind] = loop.done
        self._paces[loop.kind] = Pace(self._clock)
        if loop.kind == "train":
            data = self._name("data_name", "Unknown Data")
            experiment = self._name("exp_name", wording.UNNAMED)
            wording.say(
                "=" * 80, f"🚀[FIT][Epoch {loop.index}] Data: {data} Experiment: {experiment}"
            )

    def _show_batch(self, loop: Loop) -> None:
        if loop.total is not None:
            # Rounded first, because 0.29 * 100 is just under 29.
            interval = max(1, int(round(loop.total * self.log_every_percent, 6)))
            early = interval > max(_EARLY_BATCHES) and loop.done in _EARLY_BATCHES
            if early or loop.done % interval == 0 or loop.done == loop.total:
                self._report(loop)
        elif (pace := self._paces.setdefault(loop.kind, Pace(self._clock))).due:
            pace.printed()
            self._report(loop)
        elif loop.done in _EARLY_BATCHES:
            self._report(loop)

    def _show_end(self, loop: Loop, last: bool) -> None:
        if self._reported.get(loop.kind) != loop.done:  # nothing said that it was the last batch
            self._report(loop)
        if loop.kind == "train" and (fit := self._tracker.fit()):
            line = f"✅[FIT][Epoch {loop.index}] finished! {wording.times(fit)}"
            metrics = {name: value for name, value in self._metrics().items() if "epoch" in name}
            wording.say(f"{line} | {', '.join(wording.readings(metrics))}" if metrics else line)

    def _report(self, loop: Loop) -> None:
        self._reported[loop.kind] = loop.done
        count, training = loop.count(), loop.kind == "train"
        if count.total is None:
            place = f"{count.done}/{wording.UNKNOWN}"
        elif training:
            place = f"{count.done:{len(str(count.total))}}/{count.total}={count.percent:3}%"
        else:
            place = f"{count.done}/{count.total} ={count.percent:3}%"
        if training:
            metrics = {k: value for k, value in self._metrics().items() if "epoch" not in k}
            pace = f"{wording.times(count, ' → ')}, {wording.speed(count.rate)}"
            wording.say(f"[Train][{place}, {pace}][{wording.status(metrics, self._message)}]")
        else:
            wording.say(f"[{_TAGS[loop.kind]}] [{place}, {wording.times(count)}]")

    def _name(self, attribute: str, default: str) -> str:
        module = self.trainer.lightning_module
        return wording.plain(getattr(self, attribute) or getattr(module, attribute, "") or default)
