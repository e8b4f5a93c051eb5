"""A log's plan, kept between reads, and made anew when a row casts doubt on it."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

from steplog.read.formats.entries import Entry
from steplog.read.formats.survey import Plan, survey
from steplog.read.log import StartOverError


class Planner:
    """`entries` goes through the whole log, so it is called only if needed, and once in a read.

    Rows that come before the first doubt read the same under any plan.
    """

    def __init__(self, state: dict[str, Any], entries: Callable[[], Iterable[Entry]]) -> None:
        self._state, self._entries = state, entries
        self._is_fresh = False
        self.plan: Plan = state.get("plan") or Plan(splits=[], labels=[], counts={})
        settled = self.plan["splits"] + self.plan["labels"]
        # Any new row may show that a field with several values is a label after all.
        seen = state.get("seen", {})
        if any(len(values or ()) > 1 for name, values in seen.items() if name not in settled):
            self.review()

    def review(self) -> Plan:
        """The plan for the log as it is now. Raises StartOverError if earlier rows had another."""
        if not self._is_fresh:
            self.plan, self._state["seen"] = survey(self._entries())
            if self._state.setdefault("plan", self.plan) != self.plan:
                raise StartOverError
            self._is_fresh = True
        return self.plan

    def doubt(self) -> None:
        """A row is out of order, which matters only to a log that needed a plan."""
        if "plan" in self._state:
            self.review()

    def meet(self, labels: Mapping[str, Any]) -> None:
        """A value that the last survey did not see may make its field a label."""
        for name, value in () if self._is_fresh else labels.items():
            known = self._state.get("seen", {}).get(name, [])
            if known is not None and value not in known:
                self.review()
