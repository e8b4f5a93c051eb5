"""Rows of named values, from a table or from JSON, as records."""

import re
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from steplog.read.formats import cells
from steplog.read.formats.configs import Configs
from steplog.read.formats.roles import Roles, fold, roles_of
from steplog.read.formats.steps import Epochs, Restarts
from steplog.records.decode import CONFIG_ENVELOPE
from steplog.records.names import series_name

if TYPE_CHECKING:
    from steplog.read.builder import Builder

_CONFIGS = ("config", "hparams", "hyperparameters", "args")
_KNOWN_KIND = re.compile(
    r"(train(ing)?|val(id(ation|ate)?)?|eval(uation)?|test(ing)?|dev)([_/].*)?"
)
_NUMBERS = frozenset({int, float, bool})


def flat(row: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """Nested objects under names joined with `/`, and text as the number that it spells."""
    found = {}
    for key, value in row.items():
        if type(value) is not dict:
            found[prefix + key] = cells.value_of(value) if type(value) is str else value
        elif "_type" not in value:  # else it points to another tool's media file
            found |= flat(value, f"{prefix}{key}/")
    return found


def kind_of(row: Mapping[str, Any], roles: Roles) -> tuple[str | None, str]:
    """The field that names the row's kind, if one does, and the kind."""
    for field in roles.kinds:
        if type(text := row[field]) is not str:
            continue
        kind = text.strip().lower()
        if kind in _CONFIGS or _KNOWN_KIND.fullmatch(kind):
            return field, {"training": "train"}.get(kind, "config" if kind in _CONFIGS else kind)
        if fold(field) in ("split", "subset") or (field == "type" and _has_envelope(row)):
            return field, text
    return None, "train"


def _has_envelope(row: Mapping[str, Any]) -> bool:
    """Whether a row is MetricsLogger's, or from a copy of a journal."""
    return "type" in row and "timestamp" in row and "elapsed" in row


class Rows:
    """Adds rows in file order. Its methods raise ValueError for a row that cannot be placed.

    `stepped` says that the log has steps, so that rows before the first of them are its config.
    """

    def __init__(self, into: "Builder", configs: Configs, *, stepped: bool) -> None:
        self._into, self._configs, self._stepped = into, configs, stepped
        self._state = into.state.setdefault("rows", {})
        self._epochs = Epochs(into.state.setdefault("epochs", {}))
        self._restarts = Restarts(into.state.setdefault("restarts", {}))

    def add_object(self, row: Any) -> None:
        """A JSON object, which may be nested and may hold a config."""
        if type(row) is not dict:
            raise ValueError("it is not a JSON object")
        if _NUMBERS.issuperset(map(type, row.values())) and self._is_under_way():
            return self.add(row)
        roles = roles_of(tuple(row))
        row = dict(zip(roles.names, row.values(), strict=True))
        field, kind = kind_of(row, roles)
        if kind == "config":
            return self._add_config(row, field)
        for name in _CONFIGS:
            if type(row.get(name)) is dict:
                self._configs.add(row.pop(name))
        if type(nonfinite := row.pop("_nonfinite", None)) is dict:
            row |= nonfinite
        values = flat(row)
        roles = roles_of(tuple(values))
        if field or roles.step or roles.round or self._is_under_way():
            return self.add(values)
        return self._add_config(row, None)

    def add(self, row: Mapping[str, Any]) -> None:
        """A flat row, with None for no value."""
        roles = roles_of(tuple(row))
        values = dict(zip(roles.names, row.values(), strict=True))
        field, kind = kind_of(values, roles)
        enveloped = field == "type" and _has_envelope(values)
        if enveloped and kind == "resume":
            return self._into.resume()
        if enveloped and kind == "rewind":
            return self._into.rewind(_step_in(values.get("step")))
        time, elapsed = _take_times(values, roles)
        given = values.pop(roles.step) if roles.step else None
        for name in (field, *roles.ignored):
            values.pop(name, None)  # type: ignore[arg-type]
        if roles.long and type(values[roles.long[0]]) is str:
            name, value = values.pop(roles.long[0]), values.pop(roles.long[1])
            values = {name: value, **values}
        values = {name: value for name, value in values.items() if value is not None}
        if not values:
            return None
        leads = kind == "train" and self._restarts.leads(values)
        if given is not None:
            step = self._given_step(_step_in(given), values, roles, kind, leads)
        elif enveloped and "in_rounds" not in self._state:
            step = self._next_step(kind)
        else:
            step = self._implied_step(values, roles, kind, leads)
        if leads and self._restarts.is_restart(step) and not enveloped:
            self._into.resume()
        if kind != "train":
            values = {series_name(kind, name): value for name, value in values.items()}
        if leads or step > self._state.get("last", step - 1):
            self._state["last"] = step
        return self._into.add(step, values, time=time, elapsed=elapsed, train=kind == "train")

    def _is_under_way(self) -> bool:
        return "last" in self._state or not self._stepped

    def _add_config(self, row: dict[str, Any], field: str | None) -> None:
        envelope = ("timestamp", "elapsed", *CONFIG_ENVELOPE) if field else ()
        own = {key: value for key, value in row.items() if key != field and key not in envelope}
        wrapped = list(own) == ["config"] and type(own["config"]) is dict
        self._configs.add(own["config"] if wrapped else own)

    def _given_step(
        self, step: int, values: dict[str, Any], roles: Roles, kind: str, leads: bool
    ) -> int:
        state = self._state
        state["has_steps"] = True
        if roles.tool == "mmcv":
            state["mmcv"] = True
        if kind != "train" and "mmcv" in state:  # its `iter` then counts the validation batches
            return self._next_step(kind)
        epoch = cells.whole(values.get(roles.round)) if roles.round else None
        if leads and epoch is not None:
            return self._epochs.step(epoch, step)
        return self._epochs.offset(epoch) + step

    def _implied_step(self, values: dict[str, Any], roles: Roles, kind: str, leads: bool) -> int:
        state, count = self._state, values.get(roles.round or "")
        if roles.step or "has_steps" in state:
            # A summary belongs to the step before it. A training point there would replace one.
            if leads and (roles.step or count is None):
                raise ValueError("it has no step")
            return int(state.get("last", 0))
        if count is None and (roles.round or "in_rounds" in state):
            if leads:
                raise ValueError(f"it has no {roles.round or state['in_rounds']}")
            return int(state.get("last", 0))
        if count is None or "counting" in state or _is_fraction(count):
            state["counting"] = True
            return self._next_step(kind)
        step = _step_in(count, roles.round)
        state["in_rounds"] = roles.round
        del values[roles.round or ""]
        return step

    def _next_step(self, kind: str) -> int:
        return max(0, int(self._state.get("last", -1)) + (kind == "train"))


def _is_fraction(value: Any) -> bool:
    return type(value) is float and 0 < value % 1 < 1


def _step_in(value: Any, name: str | None = "step") -> int:
    if (step := cells.whole(value)) is None:
        raise ValueError(f"its {name} {value!r:.40} is not a whole number of at most 18 digits")
    return step


def _take_times(values: dict[str, Any], roles: Roles) -> tuple[float | None, float | None]:
    """The Unix time and the elapsed time. Their fields are removed, since they are no series."""
    time = elapsed = None
    for name in roles.times:
        if (found := cells.unix_time(values[name])) is not None:
            time = found if time is None else time
            del values[name]
    if roles.elapsed in values and (elapsed := cells.seconds(values[roles.elapsed])) is not None:
        del values[roles.elapsed]
    return time, elapsed
