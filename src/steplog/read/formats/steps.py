"""Steps that go back: a count that starts again in each epoch, and a job that was restarted.

Both classes keep what they know in a dict of JSON data, so that a later read can go on from it.
"""

from array import array
from bisect import bisect_left
from collections.abc import Callable, Mapping
from typing import Any

from steplog.read.formats.cells import is_number
from steplog.read.formats.roles import fold, is_evaluation
from steplog.read.log import StartOverError

_NEVER_LEADS = ("epoch", "time", "datatime", "iter")  # evaluations have these too


class Epochs:
    """Turns an epoch and an iteration into a step."""

    def __init__(self, state: dict[str, Any]) -> None:
        self._state = state
        self._offsets: dict[str, int] = state.setdefault("offsets", {})

    @property
    def epoch(self) -> int | None:
        """The epoch of the latest step."""
        return self._state.get("epoch")

    def offset(self, epoch: int | None) -> int:
        """The steps before an epoch, or before the latest one if it is not known."""
        return int(self._offsets.get(str(epoch), self._state.get("offset", 0)))

    def step(
        self, epoch: int, iteration: int, is_per_epoch: Callable[[], bool] = lambda: True
    ) -> int:
        """The iteration, plus the earlier epochs' if the count starts again in each epoch.

        `is_per_epoch` is asked when it seems to.
        """
        state = self._state
        if epoch != state.get("epoch"):
            offset = self.offset(epoch)
            is_next = epoch > state.get("epoch", epoch) and str(epoch) not in self._offsets
            if is_next and self._starts_again(iteration) and is_per_epoch():
                offset += state["top"] + (iteration == 0)
            if abs(offset) >= 2**62:
                raise ValueError("its step does not fit in 64 bits")
            self._offsets[str(epoch)] = offset
            state.update(epoch=epoch, offset=offset, first=iteration, top=iteration)
        elif iteration > state["top"]:
            state["top"] = iteration
        return int(state["offset"]) + iteration

    def restart(self) -> None:
        """Training went back to the latest step. It may now make more steps in each epoch."""
        for epoch in [each for each in self._offsets if int(each) > self._state["epoch"]]:
            del self._offsets[epoch]

    def _starts_again(self, iteration: int) -> bool:
        """A count that only goes back a little is that of a job resumed from a checkpoint."""
        top = self._state["top"]
        is_far = self._state["offset"] or 2 * iteration <= top
        return bool(iteration <= self._state["first"] or (iteration < top and is_far))


class Restarts:
    """Tells a restart from a late record: in a restart, training repeats a step it has passed.

    One training series, the lead, stands for all. Rows that are merely out of order repeat nothing.
    """

    def __init__(self, state: dict[str, Any]) -> None:
        self._state = state
        self._passed = array("q")
        self._knows_all = "top" not in state

    def leads(self, values: Mapping[str, Any]) -> bool:
        """Whether a training record has a point of the lead series."""
        if "lead" not in self._state:
            names = [
                name
                for name, value in values.items()
                if is_number(value) and not is_evaluation(name) and fold(name) not in _NEVER_LEADS
            ]
            if not names:
                return False
            self._state["lead"] = next((name for name in names if "loss" in name), names[0])
        return self._state["lead"] in values

    def is_restart(self, step: int) -> bool:
        """Note the step of a record that `leads`."""
        passed, top = self._passed, self._state.get("top")
        if top is None or step > top:
            passed.append(step)
            self._state["top"] = step
            return False
        if step == top:
            return False
        if not self._knows_all:  # the steps of earlier reads are too many to keep
            raise StartOverError
        place = bisect_left(passed, step)
        if passed[place] != step:
            return False
        del passed[place + 1 :]
        self._state["top"] = step
        return True
