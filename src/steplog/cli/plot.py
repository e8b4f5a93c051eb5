"""`steplog plot`."""

import re
from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated, Any

import typer

from steplog.analysis.compare import tabulate
from steplog.analysis.phrases import counted
from steplog.cli import options, screen, words
from steplog.cli.chart import MOST_LINES, chart
from steplog.records.errors import SteplogError
from steplog.views.run import RunView

if TYPE_CHECKING:
    import polars as pl

_RANGE = re.compile(r"(-?\d+)?\s*(?::|\.\.)\s*(-?\d+)?")
_MOST_CHARTS = 12
_SPIKE = 5

Steps = tuple[int | None, int | None]


def plot(
    key: Annotated[
        str, typer.Argument(metavar="KEY", help="A series, or a pattern such as 'val/*'.")
    ],
    names: options.RunNames = None,
    folder: options.Within = options.RUNS,
    where: options.Where = None,
    steps: Annotated[
        str | None, typer.Option(metavar="FROM:TO", help="Only these steps, with both ends.")
    ] = None,
    log: Annotated[bool, typer.Option("--log", help="A logarithmic y axis.")] = False,
    smooth: Annotated[
        float, typer.Option(metavar="WEIGHT", help="Smooth as TensorBoard does, from 0 to under 1.")
    ] = 0.0,
    as_json: options.Json = False,
) -> None:
    """Draw a series of one or more runs."""
    span = _span(steps or ":")
    if not 0 <= smooth < 1:
        raise SteplogError(
            f"--smooth is a weight from 0 to under 1, such as 0.9, and not {smooth:g}"
        )
    runs = options.named_runs(names, folder, where)
    options.note_skipped(runs)
    if not runs:
        raise SteplogError(words.no_run(folder, where))
    keys = options.chosen_keys([key], (name for run in runs for name in run.scalar_keys))
    if as_json:
        found = ((run, name) for name in keys for run in runs if run.last(name))
        return screen.show_json([_as_data(run, name, span, smooth) for run, name in found])
    width, height = screen.chart_width(140), min(max(screen.size()[1] - 6, 8), 22)
    for name in keys[:_MOST_CHARTS]:
        ranked = tabulate([run for run in runs if run.last(name)], [name]).runs
        screen.show(drawing(ranked, name, width, height, span, log=log, smooth=smooth))
    if keys[_MOST_CHARTS:]:
        screen.note(f"{len(keys) - _MOST_CHARTS:,} more series match, and are not drawn")
    return None


def _span(steps: str) -> Steps:
    if not (match := _RANGE.fullmatch(steps.replace(",", "").replace("_", ""))):
        raise SteplogError(f"--steps is FROM:TO, such as 100:500 or 100:, and not {steps!r}")
    first, last = (None if end is None else _in_int64(int(end)) for end in match.groups())
    if first is not None and last is not None and first > last:
        raise SteplogError(f"--steps {steps} ends before it begins")
    return first, last


def _in_int64(step: int) -> int:
    return max(-(2**63), min(step, 2**63 - 1))


def _as_data(run: RunView, key: str, steps: Steps, smooth: float) -> dict[str, Any]:
    columns = _points(run, key, steps, smooth).to_dict(as_series=False)
    return {"run": run.name, "key": key, **columns}


def drawing(
    runs: Sequence[RunView],
    key: str,
    width: int,
    height: int,
    steps: Steps = (None, None),
    *,
    log: bool = False,
    smooth: float = 0.0,
) -> list[str]:
    """A title, the chart of the first few runs, and a note on whatever it leaves out."""
    lines, notes = {}, []
    for run in runs[:MOST_LINES]:
        points = _points(run, key, steps, smooth)
        finite = points["value"].is_finite()
        if (odd := points.filter(~finite)).height:
            step, value = odd.row(0)[:2]
            more = f", and not finite at {odd.height - 1:,} more" if odd.height > 1 else ""
            notes.append(f"{run.name} is {value} at step {step:,}{more}")
        points = points.filter(finite)
        if smooth and points.height:
            points = points.select("step", value=_with_spikes(points))
            points = points.filter(points["value"].is_finite())  # an average can overflow
        if log and (count := (points["value"] <= 0).sum()):
            notes.append(f"{run.name} has {counted(int(count), 'point')} at or below 0")
        lines[run.name] = points.filter(points["value"] > 0) if log else points
    if runs[MOST_LINES:]:
        notes.append(f"{counted(len(runs) - MOST_LINES, 'more run')} not drawn")
    manner = ["log scale"] * log + [f"smoothed {smooth:g}"] * bool(smooth)
    title = screen.fit(screen.clean(key) + (f" ({', '.join(manner)})" if manner else ""), width)
    said = [screen.paint(screen.fit(f"  {screen.clean(note)}", width), "yellow") for note in notes]
    return [screen.paint(title, "bold"), *chart(lines, width, height, log=log), *said]


def _points(run: RunView, key: str, steps: Steps, smooth: float) -> "pl.DataFrame":
    points = run.series(key).select("step", "value")
    if smooth:
        from steplog.analysis.reduction import smoothed

        finite = points.filter(points["value"].is_finite())
        average = finite.select("step", smoothed=smoothed(finite["value"], smooth))
        points = points.join(average, on="step", how="left", maintain_order="left")
    first, last = steps
    points = points if first is None else points.filter(points["step"] >= first)
    return points if last is None else points.filter(points["step"] <= last)


def _with_spikes(points: "pl.DataFrame") -> "pl.Series":
    """The smoothed values, but the raw ones where they leap far beyond the usual noise."""
    raw, average = points["value"].cast(float), points["smoothed"]
    leaps = (raw - raw.rolling_median(9, min_samples=1, center=True)).abs()
    usual: Any = leaps.quantile(0.9)
    return raw.zip_with(leaps > _SPIKE * usual, average)
