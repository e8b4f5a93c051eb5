"""The questions that the page asks. They are internal: only `web/src/data/live.ts` asks them."""

import math
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from itertools import chain, repeat
from pathlib import Path
from typing import Any

from steplog.analysis.compare import compare
from steplog.analysis.plain import strict
from steplog.analysis.sweep import sweep
from steplog.records.errors import SteplogError
from steplog.ui import curves, details, media
from steplog.ui.catalog import THREADS, Catalog
from steplog.ui.overview import Overview
from steplog.ui.query import File, Query
from steplog.views.filters import select
from steplog.views.run import RunView


class Api:
    """`routes` maps each question's name to its answer. One thread calls them all."""

    def __init__(self, folder: Path) -> None:
        self._catalog = Catalog(folder)
        self._overview = Overview(self._catalog)
        self.routes: dict[str, Callable[[Query], Any]] = {
            "overview": lambda query: self._overview.since(query.text("since", "")),
            "filter": lambda query: [run.name for run in self._matching(query)],
            "curves": self._curves,
            "csv": self._csv,
            "run": lambda query: details.details(self._run(query)),
            "compare": lambda q: strict(compare(self._run(q, "a"), self._run(q, "b"))),
            "sweep": self._sweep,
            "media": lambda query: list(self._run(query).object_types.items()),
            "steps": lambda query: self._objects(query).steps,
            "object": lambda query: self._objects(query).described(query.integer("step")),
            "image": lambda query: File(*self._objects(query).image(query.integer("step"))),
            "histograms": lambda query: self._objects(query).histograms(),
        }

    def _run(self, query: Query, name: str = "run") -> RunView:
        return self._catalog.run(query.text(name))

    def _objects(self, query: Query) -> media.Objects:
        return media.Objects(self._run(query), query.text("key"))

    def _matching(self, query: Query) -> list[RunView]:
        if not self._catalog.ready:
            self._catalog.update(0)
        return select(self._catalog.ready, query.text("where", ""))

    def _curves(self, query: Query) -> list[dict[str, Any]]:
        key, window, system = query.text("key"), _window(query), query.flag("system")
        names = query.some("run")
        if len(set(names)) < len(names):
            raise SteplogError("a run is named twice")

        def one(run: RunView, cursor: str) -> dict[str, Any]:
            rows = curves.points(run, key, system=system)
            own = replace(window, weight=0) if curves.is_counter(key, rows) else window
            curve = curves.curve(run, rows, own, cursor)
            return curve | {"marks": [] if system else details.marks(run)}

        runs = [self._catalog.run(name) for name in names]
        with ThreadPoolExecutor(THREADS) as pool:
            return list(pool.map(one, runs, chain(query.all("cursor"), repeat(""))))

    def _csv(self, query: Query) -> File:
        text = details.csv(self._run(query), query.some("key"), system=query.flag("system"))
        return File(text.encode(), "text/csv")

    def _sweep(self, query: Query) -> Any:
        goal: Any = query.choice("goal", ("min", "max")) or None
        key, best = query.text("key"), query.flag("best")
        return strict(sweep(self._matching(query), key, goal=goal, best=best))


def _window(query: Query) -> curves.Window:
    x = query.text("x", "step")
    if x not in curves.AXES and not x.startswith(curves.SERIES_AXIS):
        raise SteplogError(f"x must be step, elapsed, clock or key:<series>, not {x!r:.40}")
    low, high = query.number("low"), query.number("high")
    low, high = -math.inf if low is None else low, math.inf if high is None else high
    if low >= high:
        raise SteplogError("low must be below high")
    buckets = int(query.number("buckets", 1, 4000) or curves.Window.buckets)
    return curves.Window(
        x, low, high, query.flag("log"), buckets, query.number("weight", 0, 0.9999)
    )
