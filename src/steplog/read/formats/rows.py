"""Rows of named values, from a table or from JSON, as records."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from steplog.read.formats import cells
from steplog.read.formats.configs import Configs
from steplog.read.formats.entries import Entry, entry_of, flat, kind_in, split_object
from steplog.read.formats.plans import Planner
from steplog.read.formats.track import Track, step_in
from steplog.records.names import series_name

if TYPE_CHECKING:
    from steplog.read.store.builder import Builder


class Rows:
    """Adds rows in file order. Its methods raise ValueError for a row that cannot be placed.

    `entries` gives all of the file's rows. `arguments` has the fields of the leading JSON objects
    that are its config. `unit` is what a row's number counts, for a report.
    """

    def __init__(
        self,
        path: Path,
        into: "Builder",
        configs: Configs,
        entries: Callable[[], Iterable[Entry]],
        *,
        arguments: Sequence[list[str]] = (),
        unit: str = "line",
    ) -> None:
        self._path, self._into, self._configs = path, into, configs
        self._arguments, self._unit = arguments, unit
        self._planner = Planner(into.state.setdefault("planner", {}), entries)
        self._states: dict[str, dict[str, Any]] = into.state.setdefault("tracks", {})
        self._tracks: dict[str, Track] = {}  # by prefix

    def add_object(self, row: Any, number: int) -> None:
        """A JSON object, which may be nested and may hold a config."""
        configs, own = split_object(row)
        is_config = not self._states and list(own) in self._arguments
        for config in [*configs, own] if is_config else configs:
            self._configs.add(config)
        if own and not is_config:
            self.add(flat(own), number)

    def add(self, row: Mapping[str, Any], number: int) -> None:
        """A flat row, with None for no value."""
        entry, prefix = entry_of(row), ""
        if entry.enveloped and entry.kind == "resume":
            return self._into.resume()
        if entry.enveloped and entry.kind == "rewind":
            return self._into.rewind(step_in(entry.step))
        if labels := entry.labels():
            entry, prefix = self._without_labels(entry, labels)
        if not entry.values:
            return None
        track, kind = self._tracks.get(prefix) or self._start(prefix), entry.kind
        step, values, restarts = track.place(entry)
        if kind != "train" or prefix:
            values = {prefix + series_name(kind, name): value for name, value in values.items()}
        if not entry.enveloped:  # a journal marks its own restarts, and means what it replaces
            if restarts:
                self._into.resume()
            if replaced := track.repeats.replaced(step, values):
                self._report(number, step, replaced)
        train = kind == "train"
        return self._into.add(step, values, time=entry.time, elapsed=entry.elapsed, train=train)

    def finish(self) -> None:
        """End a read, so that the next can go on."""
        for track in self._tracks.values():
            track.repeats.keep()

    def counts_epochs(self) -> bool:
        """Whether the steps are epochs."""
        return any(track.round == "epoch" for track in self._tracks.values())

    def _start(self, prefix: str) -> Track:
        self._tracks[prefix] = Track(self._states.setdefault(prefix, {}), self._planner)
        return self._tracks[prefix]

    def _without_labels(self, entry: Entry, labels: dict[str, Any]) -> tuple[Entry, str]:
        """The row with the kind that its labels give, and the prefix of its series."""
        self._planner.meet(labels)
        plan = self._planner.plan
        field, kind = kind_in(labels, plan["splits"])
        used = [name for name in plan["labels"] if name in labels]
        for name in (field, *used, "run" if entry.roles.export else None):
            entry.values.pop(name, None)  # type: ignore[arg-type]
        if kind and kind != "train":
            both = entry.kind not in ("train", kind)
            entry = entry._replace(kind=f"{entry.kind}/{kind}" if both else kind)
        return entry, "".join(f"{_label(name, labels[name])}/" for name in used)

    def _report(self, number: int, step: int, names: list[str]) -> None:
        self._planner.doubt()
        more = f" and {len(names) - 1} more" if names[1:] else ""
        fault = (
            f"{names[0]!r:.50}{more} already had another value at step {step}, and the last is "
            "shown; if such rows are all meant, give them a step or a label"
        )
        self._into.damage(self._path, f"{self._unit} {number}", fault)


def _label(name: str, value: Any) -> str:
    """A number alone would not say what it counts."""
    if type(value) is not str:
        return f"{name}_{cells.whole(value)}"
    return f"{name}_{value.strip()}" if cells.is_number(cells.value_of(value)) else value.strip()
