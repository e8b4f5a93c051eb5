"""Of two values at one step, the later wins: which points that rule replaces."""

import math
from collections import defaultdict

from steplog.records.types import MetricRecord

_PAGE = 1024
_NONE_YET = (-math.inf, None)


class Repeats:
    """Show it every metric record and every cut in order, then ask what it `replaces`.

    A repeat of a series' current step costs one bit, since some loops repeat every step. A point
    that arrives after its series has moved on costs an entry.
    """

    def __init__(self) -> None:
        # By series: its highest step, and the seq of the point there unless a cut set that step.
        self._current: dict[str, tuple[float, int | None]] = {}
        # By page of seqs and by series, a bit for each point that was repeated.
        self._repeated: dict[int, dict[str, int]] = defaultdict(dict)
        self.late: dict[int, dict[str, int]] = defaultdict(dict)
        """By step and by series, the seq of the last point that arrived late."""

    def cut(self, only: str | None, step: int) -> None:
        """One series, or all, may rise again from `step`: what a cut hides needs no replacing."""
        for series in list(self._current) if only is None else [only]:
            if self._current.get(series, _NONE_YET)[0] >= step:
                self._current[series] = step - 1, None

    def observe(self, record: MetricRecord) -> None:
        current, step, here = self._current, record.step, (record.step, record.seq)
        for series, value in record.values.items():
            if value is None:
                continue
            highest, seq = current.get(series, _NONE_YET)
            if step > highest:
                current[series] = here
            elif step == highest and seq is not None:
                current[series], page = here, self._repeated[seq // _PAGE]
                page[series] = page.get(series, 0) | 1 << seq % _PAGE
            else:
                self.late[step][series] = record.seq

    def replaces(self, record: MetricRecord) -> set[str]:
        """The series in which a later point takes the place of this record's."""
        seq, found = record.seq, set()
        if page := self._repeated.get(seq // _PAGE):
            bit = 1 << seq % _PAGE
            found = {series for series in record.values if page.get(series, 0) & bit}
        if late := self.late.get(record.step):
            found.update(series for series in record.values if late.get(series, seq) > seq)
        return found
