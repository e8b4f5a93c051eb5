"""Steps that go back: a count that starts again in each epoch, and a job that was restarted.

Both classes keep what they know in a dict of JSON data, so that a later read can go on from it.
"""

from array import array
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Sequence
from typing import Any

from steplog.read.log import StartOverError
from steplog.records.meaning import meaning_of


def lead_among(names: Iterable[str]) -> str | None:
    """The training series that stands for all: a loss, else any that is not incidental."""
    usable = [m for m in map(meaning_of, names) if not m.is_evaluation]
    best = min(usable, key=lambda m: (m.role != "loss", m.is_incidental), default=None)
    return best.key if best else None


class Epochs:
    """The steps before each epoch, where the count starts again in each."""

    def __init__(self, state: dict[str, Any]) -> None:
        self._state = state
        self.offsets: dict[str, int] = state.setdefault("offsets", {})

    @property
    def offset(self) -> int:
        """That of the latest epoch."""
        return int(self._state.get("offset", 0))

    def enter(self, epoch: int, first: int, last: int) -> int:
        """Note rising iterations of an epoch, and give its offset. Raises ValueError."""
        state = self._state
        if epoch != state.get("epoch"):
            offset = self.offsets.get(str(epoch), self.offset)
            is_next = epoch > state.get("epoch", epoch) and str(epoch) not in self.offsets
            if is_next and self._starts_again(first):
                offset += state["top"] + (first == 0)
            if abs(offset) >= 2**62:
                raise ValueError("its step does not fit in 64 bits")
            self.offsets[str(epoch)] = offset
            state.update(epoch=epoch, offset=offset, first=first, top=first)
        state["top"] = max(state["top"], last)
        return self.offset

    def restart(self) -> None:
        """Training went back to the latest step. It may now make more steps in each epoch."""
        for epoch in [each for each in self.offsets if int(each) > self._state["epoch"]]:
            del self.offsets[epoch]

    def _starts_again(self, iteration: int) -> bool:
        """A count that only goes back a little is that of a job resumed from a checkpoint."""
        top = self._state["top"]
        is_far = self._state["offset"] or 2 * iteration <= top
        return bool(iteration <= self._state["first"] or (iteration < top and is_far))


class Restarts:
    """Tells a restart from a late record: in a restart, training repeats a step it has passed.

    It is shown the steps of the lead series. Rows that are merely out of order repeat nothing.
    """

    def __init__(self, state: dict[str, Any]) -> None:
        self._state = state
        self._passed = array("q")
        self._knows_all = "top" not in state

    def find(self, steps: Sequence[int]) -> int | None:
        """Note steps of which none is below the one before, and give a restart's place in them."""
        passed, top, found = self._passed, self._state.get("top", steps[0]), None
        behind = bisect_left(steps, top)
        if behind and not self._knows_all:  # the steps of earlier reads are too many to keep
            raise StartOverError
        for place in range(behind):
            if passed[bisect_left(passed, steps[place])] == steps[place]:
                del passed[bisect_right(passed, steps[place]) :]
                found = behind = place
                break
        passed.extend(steps[behind:])
        self._state["top"] = passed[-1]
        return found
