"""The steps of the rows that share their labels: a whole log, or one fold, run or stage of it."""

from typing import Any

from steplog.read.formats import cells
from steplog.read.formats.entries import Entry
from steplog.read.formats.plans import Planner
from steplog.read.formats.repeats import Repeats
from steplog.read.formats.roles import is_cumulative, may_be_size
from steplog.read.formats.steps import Epochs, Restarts
from steplog.read.formats.survey import NO_STEP, PER_ROUND


class Track:
    """`state` is JSON data, from which a later read can go on."""

    def __init__(self, state: dict[str, Any], planner: Planner) -> None:
        self._state, self._planner = state, planner
        self._epochs = Epochs(state.setdefault("epochs", {}))
        self._restarts = Restarts(state.setdefault("restarts", {}))
        self._stepped: dict[str, dict[str, None]] = state.setdefault("stepped", {})  # by kind
        self.repeats = Repeats(state.setdefault("repeats", {}))

    @property
    def round(self) -> str | None:
        """The field that is the step for want of another, such as `epoch`."""
        return self._state.get("in_rounds")

    def place(self, entry: Entry) -> tuple[int, dict[str, Any], bool]:
        """A row's step, its values, and whether training restarts there. Raises ValueError."""
        state, values, kind = self._state, entry.values, entry.kind
        if entry.step is not None and self._is_no_step(entry):
            values = {**values, entry.roles.step or "": entry.step}
            entry = entry._replace(values=values, step=None, roles=entry.roles._replace(step=None))
        leads = kind == "train" and self._restarts.leads(values)
        if entry.step is not None:
            step = self._given_step(entry, leads)
        elif entry.enveloped and not self.round:
            step = self._next_step(kind)
        elif entry.roles.step or "has_steps" in state:
            step, values, leads = self._among_steps(entry, leads)
        else:
            step = self._implied_step(entry, leads)
        last = state.get("last", step - 1)
        if leads and step <= last:
            self._planner.doubt()
        restarts = leads and self._restarts.is_restart(step)
        if restarts:
            self._epochs.restart()
            self.repeats.forget()
        if leads or step > last:
            state["last"] = step
        return step, values, restarts

    def _is_no_step(self, entry: Entry) -> bool:
        """Beside an epoch, `batch` may be the size. Beside an episode, `step` may be the length."""
        name, rounds = entry.roles.step or "", entry.roles.round
        if rounds is None or is_cumulative(name):
            return False
        if self._epochs.epoch is None and (may_be_size(name) or "epoch" not in rounds.lower()):
            self._planner.review()
        return self._planner.plan["counts"].get(name) == NO_STEP

    def _given_step(self, entry: Entry, leads: bool) -> int:
        state, step, name = self._state, step_in(entry.step), entry.roles.step or ""
        state["has_steps"] = True
        known = self._stepped.setdefault(entry.kind, {})
        if not entry.values.keys() <= known.keys():
            known.update(dict.fromkeys(entry.values))
        if entry.roles.tool == "mmcv":
            state["mmcv"] = True
        if entry.kind != "train" and "mmcv" in state:  # `iter` then counts validation batches
            return self._next_step(entry.kind)
        if is_cumulative(name):
            return step
        epoch, planner = entry.whole_round(), self._planner
        if not leads or epoch is None:
            return self._epochs.offset(epoch) + step
        if epoch != self._epochs.epoch and planner.plan["counts"]:
            planner.review()
        return self._epochs.step(
            epoch, step, lambda: planner.review()["counts"].get(name) == PER_ROUND
        )

    def _among_steps(self, entry: Entry, leads: bool) -> tuple[int, dict[str, Any], bool]:
        """A row with no step, in a log that has steps. Most are summaries of the steps before."""
        values, rounds = entry.values, entry.roles.round
        stepped, last = self._stepped.get(entry.kind, {}), int(self._state.get("last", 0))
        if rounds in values:
            # An epoch's mean must not replace the point of its last step.
            suffix = "_" + rounds.rpartition("/")[2].lower()
            own = {n + suffix if n in stepped and n != rounds else n: v for n, v in values.items()}
            return last, own, False
        if not leads:
            return last, values, False
        if entry.roles.step or self._restarts.leads(stepped):
            raise ValueError("it has no step")
        self._state["counted"] = step = self._state.get("counted", -1) + 1
        return step, values, True

    def _implied_step(self, entry: Entry, leads: bool) -> int:
        state, rounds = self._state, entry.roles.round
        count = entry.values.get(rounds or "")
        if count is None and (rounds or self.round):
            if leads:
                raise ValueError(f"it has no {rounds or self.round}")
            return int(state.get("last", 0))
        if count is None or "counting" in state or _is_fraction(count):
            state["counting"] = True
            state["counted"] = step = self._next_step(entry.kind)
            return step
        step = step_in(count, rounds)
        state["in_rounds"] = rounds
        del entry.values[rounds or ""]
        return step

    def _next_step(self, kind: str) -> int:
        return max(0, int(self._state.get("last", -1)) + (kind == "train"))


def step_in(value: Any, name: str | None = "step") -> int:
    """A field's value as a step. Raises ValueError."""
    if (step := cells.whole(value)) is None:
        raise ValueError(f"its {name} {value!r:.40} is not a whole number of at most 18 digits")
    return step


def _is_fraction(value: Any) -> bool:
    return type(value) is float and 0 < value % 1 < 1
