"""Runs as tables with the same columns, one after another, so that few are in memory at once."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import polars as pl

from steplog.cli import screen
from steplog.read.join import on_step
from steplog.views.run import RunView

_LONG = ("run", "key", "step", "value", "text", "elapsed", "time")


@dataclass(frozen=True)
class Tables:
    """The parts' columns are named by position, since polars reads some names as patterns."""

    names: Sequence[str]
    parts: Iterator[pl.DataFrame]


def long(runs: Sequence[RunView], keys: Sequence[str] | None, raw: bool) -> Tables:
    """One row a point. Text is in `text`, and so is the JSON of a list or of other media."""

    def parts() -> Iterator[pl.DataFrame]:
        for run in screen.counting(runs, "exporting runs"):
            for key in _own(run, keys):
                points = run.points(key, raw=raw)
                time = (pl.col("time") * 1e6).round().cast(pl.Datetime("us", "UTC"), strict=False)
                name, series = pl.lit(run.name).alias("run"), pl.lit(key).alias("key")
                table = points.select(name, series, "step", "value", "text", "elapsed", time)
                yield _by_position(table)
            run.release()

    return Tables(_LONG, parts())


def wide(runs: Sequence[RunView], keys: Sequence[str] | None) -> Tables:
    """One row a run and step. A series of both numbers and text gets a second column."""
    numbers: dict[str, bool] = {}
    texts: dict[str, bool] = {}
    for run in screen.counting(runs):
        objects = run.object_types
        for key in _own(run, keys):
            numbers[key] = numbers.get(key, False) or run.last(key) is not None
            texts[key] = texts.get(key, False) or key in objects
        run.release()
    columns = [
        (key, is_text)
        for key in numbers
        for is_text in (False, True)
        if (texts if is_text else numbers)[key]
    ]
    names = ["run", "step"]
    taken = set(numbers) | set(names)
    for key, is_text in columns:
        name = f"{key} (text)" if is_text and numbers[key] else key
        while name in taken and (name != key or key in ("run", "step")):
            name = f"user/{name}"
        taken.add(name)
        names.append(name)

    def parts() -> Iterator[pl.DataFrame]:
        for run in screen.counting(runs, "exporting runs"):
            own, found = set(run.keys), {}
            for position, (key, is_text) in enumerate(columns, 2):
                if key in own:
                    points = run.points(key).select("step", value="text" if is_text else "value")
                    found[str(position)] = points.drop_nulls()
            table = on_step({name: rows for name, rows in found.items() if rows.height})
            cells = (
                pl.col(str(n)) if str(n) in table.schema else pl.lit(None).alias(str(n))
                for n in range(2, len(names))
            )
            yield _by_position(table.select(pl.lit(run.name), "step", *cells))
            run.release()

    return Tables(names, parts())


def _own(run: RunView, keys: Sequence[str] | None) -> list[str]:
    own = run.keys
    return own if keys is None else list(filter(set(own).__contains__, keys))


def _by_position(table: pl.DataFrame) -> pl.DataFrame:
    table.columns = [str(position) for position in range(table.width)]
    return table
