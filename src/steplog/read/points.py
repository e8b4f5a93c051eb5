"""One journal's points, by series."""

from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from steplog.journal import files
from steplog.journal.feed import Feed, StoredJournal
from steplog.journal.hiding import Cuts
from steplog.records.decode import CONFIG_ENVELOPE
from steplog.records.types import AlertRecord, ConfigRecord, MetricRecord


class Point(NamedTuple):
    step: int
    value: Any
    elapsed: float
    time: float
    hidden: bool


@dataclass
class Contents:
    """All that a journal holds. `series` has every point as logged, in file order."""

    series: dict[str, list[Point]] = field(default_factory=lambda: defaultdict(list))
    config: dict[str, Any] = field(default_factory=dict)
    alerts: list[AlertRecord] = field(default_factory=list)
    damage: list[str] = field(default_factory=list)


def read_contents(folder: Path) -> Contents:
    """Read a whole journal. A damaged line costs only itself, and is named in `damage`."""
    contents, cuts = Contents(), Cuts()
    logged: dict[str, list[tuple[MetricRecord, Any]]] = defaultdict(list)

    def on_damage(offset: int, fault: str) -> None:
        contents.damage.append(f"{folder / files.METRICS}, byte {offset}: {fault}")

    for record in Feed(StoredJournal(folder), on_damage=on_damage).all():
        cuts.observe(record)
        if isinstance(record, MetricRecord):
            for name, value in record.values.items():
                if value is not None:
                    logged[name].append((record, value))
        elif isinstance(record, ConfigRecord):
            contents.config = dict(record.config)
        elif isinstance(record, AlertRecord):
            contents.alerts.append(record)
    if not contents.config:  # the flat form can have its config in the side file alone
        side = files.read_json(folder / files.CONFIG) or {}
        contents.config = {key: value for key, value in side.items() if key not in CONFIG_ENVELOPE}
    for name, points in logged.items():
        contents.series[name] = [
            Point(r.step, value, r.elapsed, r.time, cuts.hides(r.seq, name, r.step))
            for r, value in points
        ]
    return contents


def counted(journals: list[list[Point]]) -> list[Point]:
    """One series' points that count, by step. Between journals, the later by the clock wins."""
    winners: dict[int, Point] = {}
    for points in journals:
        for step, point in {p.step: p for p in points if not p.hidden}.items():
            if step not in winners or point.time >= winners[step].time:
                winners[step] = point
    return [winners[step] for step in sorted(winners)]
