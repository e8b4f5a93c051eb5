"""`steplog ls`."""

import logging
from collections.abc import Collection, Sequence
from dataclasses import replace
from itertools import chain, islice, repeat
from typing import Annotated, Any

from steplog.analysis.compare import Table, main_metrics, short_names, tabulate
from steplog.analysis.finding import Finding
from steplog.analysis.phrases import counted
from steplog.cli import grid, options, screen, words
from steplog.cli.grid import Cell, Column
from steplog.cli.options import argument, option
from steplog.records.meaning import Goal
from steplog.views import filters as query
from steplog.views.run import RunView
from steplog.views.runset import RunSet, examine

_MOST_EXAMINED = (50, 100e6)  # runs and bytes
_MOST_SETTINGS = 30

Notes = dict[str, list[Finding]]


def ls(
    folder: options.Folder = options.RUNS,
    terms: Annotated[list[str] | None, argument("FILTER", "The same as --where.")] = None,
    where: options.Where = None,
    keys: options.Keys = None,
    sort: Annotated[str | None, option("--sort KEY", "Rank by this series or config key.")] = None,
    goal: Annotated[
        Goal | None, option("--goal min|max", "Put the lowest or the highest first.")
    ] = None,
    limit: Annotated[int | None, option("--limit -n N", "Show only the best N.", min=1)] = None,
    as_json: options.Json = False,
) -> None:
    """List runs, best first."""
    if not folder.exists() and query.is_filter(str(folder)):
        folder, terms = options.RUNS, [folder.as_posix(), *(terms or ())]
    logging.getLogger("steplog.damage").disabled = True  # it is said below, cached or not
    filters = [*(where or ()), *(terms or ())]
    runs = options.runs_in(folder, filters)
    table = table_of(runs, keys, sort, goal)
    shown = table.runs[:limit]
    notes, unexamined = notes_on(shown)
    # A run that cannot be read is the worst, and matches no filter.
    skipped = {} if filters else dict(islice(runs.skipped.items(), limit and limit - len(shown)))
    if as_json:
        screen.show_json([row(run, table, notes) for run in shown])
    elif shown or skipped:
        screen.show(grid.table(columns(table, shown, notes, skipped)))
    else:
        screen.note(words.no_run(folder, filters))
    options.note_skipped(runs)
    for finding in chain.from_iterable(notes.values()):
        if finding.kind == "damaged":
            screen.note(f"{finding.run}: {finding.message}")
    if unexamined:
        count = counted(unexamined, "run")
        screen.note(f"spikes and divergences were not looked for in {count}; run steplog check")


def table_of(
    runs: RunSet, keys: Sequence[str] | None, sort: str | None = None, goal: Goal | None = None
) -> Table[RunView]:
    """The table, with the series and the order that the options ask for."""
    if not runs:
        return tabulate(runs)
    known = {key: None for run in runs for key in run.scalar_keys} if keys or sort else {}
    metrics = options.chosen_keys(keys, known) or main_metrics(runs)
    if sort and sort in known:
        metrics = list(dict.fromkeys([sort, *metrics]))
    table = tabulate(runs, metrics, goal)
    if not sort or sort in known:
        return table
    get = query.field(runs, sort)
    numbers = [run for run in table.runs if isinstance(get(run), int | float)]
    texts = [run for run in table.runs if isinstance(get(run), str)]
    for alike in (numbers, texts):
        alike.sort(key=get, reverse=goal == "max")
    return replace(table, runs=list(dict.fromkeys(numbers + texts + table.runs)))


def notes_on(runs: Sequence[RunView]) -> tuple[Notes, int]:
    """Each run's findings, and the number of runs whose series were not examined.

    Journals are read only if that is quick. Otherwise the notes are those that the summaries and
    an earlier `check` give.
    """
    known = {run.name: run.known_findings() for run in runs}
    notes = {name: found for name, (found, _) in known.items()}
    new = [run for run in runs if not known[run.name][1]]
    sizes = (path.stat().st_size for run in new for path in run.sources if path.exists())
    if len(new) > _MOST_EXAMINED[0] or sum(sizes) > _MOST_EXAMINED[1]:
        return notes, len(new)
    return notes | {run.name: examine(run) for run in screen.counting(new)}, 0


def columns(
    table: Table[RunView], runs: Sequence[RunView], notes: Notes, skipped: Collection[str] = ()
) -> list[Column]:
    """The table's columns for these runs, and under them those that cannot be read."""
    name_room = max(18, screen.size()[0] // 4)
    configs = [table.configs[run.name] for run in runs]
    common = (key for key in table.config_keys if 3 * sum(key in c for c in configs) >= len(runs))
    found = [
        Column("run", [Cell(screen.clean(run.name)) for run in runs], priority=9, least=name_room),
        Column("state", [words.state(run.state) for run in runs], priority=8),
        Column("step", list(map(words.progress, runs)), right=True, priority=5),
    ]
    for n, (key, title) in enumerate(short_names(list(islice(common, _MOST_SETTINGS))).items()):
        cells = [Cell(words.setting(c[key])[:40]) if key in c else words.NOTHING for c in configs]
        found.append(Column(screen.clean(title), cells, priority=4 / (n + 1), least=10))
    for n, key in enumerate(table.metrics):
        lasts = (run.last(key) for run in runs)
        cells = [words.number(last.value if last else None) for last in lasts]
        priority = 7 if n == 0 else 1.9 / n
        found.append(Column(screen.clean(key), cells, right=True, priority=priority, least=14))
    gists = [words.gist(notes[run.name]) for run in runs]
    title = "notes" if any(gist.text for gist in gists) else ""
    found.append(Column(title, gists, priority=6, least=19))
    for name in skipped:
        cells = [Cell(screen.clean(name)), Cell("unreadable", "red")]
        for column, cell in zip(found, chain(cells, repeat(Cell(""))), strict=False):
            column.cells.append(cell)
    return found


def row(run: RunView, table: Table[RunView], notes: Notes) -> dict[str, Any]:
    """A run's line of the table as JSON data."""
    varying = {key: table.configs[run.name].get(key) for key in table.config_keys}
    return words.about(run) | {
        "varying": varying,
        "summary": run.summary,
        "findings": notes[run.name],
    }
