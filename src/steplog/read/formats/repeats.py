"""Noticing that a row replaces an earlier row's number with another."""

import re
from array import array
from bisect import bisect_left
from collections.abc import Mapping
from typing import Any

from steplog.read.log import StartOverError

# Rows of training and of evaluation at one step each have these, and nobody compares them.
_INCIDENTAL = re.compile(
    r"(^|[/_ ])(epoch|(run)?time|per_second|eta|mem(ory)?)$|^mem/", re.IGNORECASE
)


class Repeats:
    """Holds every number of this read. Of earlier reads, `state` has each series' last."""

    def __init__(self, state: dict[str, Any]) -> None:
        self._state = state
        self._earlier: dict[str, list[Any]] = state.setdefault("last", {})
        self._reported: list[str] = state.setdefault("reported", [])
        self._rising = {
            name: (array("q", [step]), array("d", [float(value)]))
            for name, (step, value) in self._earlier.items()
        }
        self._late: dict[tuple[str, int], float] = {}

    def replaced(self, step: int, values: Mapping[str, Any]) -> list[str]:
        """Note a record, and give the series in which it is the first to replace a number."""
        found, rising = [], self._rising
        for name, value in values.items():
            if type(value) is not float and type(value) is not int:
                continue
            if (points := rising.get(name)) is None:
                rising[name] = array("q", [step]), array("d", [value])
            elif step > points[0][-1]:
                points[0].append(step)
                points[1].append(value)
            elif name not in self._reported and self._differs(name, step, float(value)):
                found.append(name)
        self._reported += found
        return found

    def forget(self) -> None:
        """After a restart, the earlier points are there to be replaced."""
        self._earlier.clear()
        self._rising.clear()
        self._late.clear()

    def keep(self) -> None:
        """End a read. The values are text, since JSON has no NaN."""
        self._state["last"] = {
            name: [steps[-1], repr(numbers[-1])] for name, (steps, numbers) in self._rising.items()
        }

    def _differs(self, name: str, step: int, value: float) -> bool:
        if _INCIDENTAL.search(name):
            return False
        steps, numbers = self._rising[name]
        if name in self._earlier and step < steps[0]:
            raise StartOverError
        place = bisect_left(steps, step)
        old = numbers[place] if steps[place] == step else self._late.setdefault((name, step), value)
        return old != value and (old == old or value == value)  # NaN repeats NaN
