"""`steplog sweep`."""

from typing import Annotated, Any

from steplog.analysis import sweep as analysis
from steplog.analysis.phrases import counted
from steplog.cli import grid, options, screen, words
from steplog.cli.grid import Cell, Column
from steplog.cli.options import argument, option
from steplog.cli.screen import clean
from steplog.progress.text import number
from steplog.records.meaning import Goal

_MOST_GROUPS = 15
_BAR = 20


def sweep(
    key: Annotated[str, argument("KEY", "The series that judges a run.")],
    folder: options.Folder = options.RUNS,
    where: options.Where = None,
    goal: Annotated[
        Goal | None, option("--goal min|max", "Which is better, if KEY's name does not say.")
    ] = None,
    best: Annotated[bool, option("--best", "Use each run's best value, not its last.")] = False,
    as_json: options.Json = False,
) -> None:
    """Show the best run, and the effect of each config key."""
    runs = options.runs_in(folder, where)
    options.note_skipped(runs)
    found = analysis.sweep(runs, key, goal=goal, best=best)
    if as_json:
        return screen.show_json(found)
    direction = "lower" if found["goal"] == "min" else "higher"
    count = counted(found["runs"], "finished run")
    basis = f"the {found['of']} value of {count}; {direction} is better"
    lines = screen.wrapped(f"{clean(key)}: {basis}")
    if winner := found["best"]:
        about = [clean(winner["run"]), number(winner["value"]), words.settings(winner["config"])]
        lines += screen.section("Best run", screen.wrapped("  ".join(about), 2))
    for effect in found["effects"]:
        lines += _effect(effect, found["noise"] or 0.0)
    if not found["effects"]:
        reason = "no config key varies" if found["runs"] > 1 else "there are too few runs to tell"
        lines += ["", f"No effects: {reason}."]
    if any(len(group["runs"]) > 1 for group in found["groups"]):
        lines += screen.section("Configs, over their seeds", _groups(found["groups"]))
    if ignored := ", ".join(found["ignored_keys"]):
        lines += ["", *screen.wrapped(clean(f"Ignored, as different in every run: {ignored}"))]
    lines += screen.section("Left out", _unfinished(found["unfinished"], key))
    return screen.show(lines)


def _effect(effect: dict[str, Any], noise: float) -> list[str]:
    name = clean(" + ".join(effect["keys"]))
    together = " (they vary together)" if effect["keys"][1:] else ""
    edge = " The best value is at the edge of those tried." if effect["at_edge"] else ""
    verdict = screen.wrapped(_verdict(effect, number(noise)) + edge, 2)
    return screen.section(name + together, verdict + _levels(effect))


def _verdict(effect: dict[str, Any], noise: str) -> str:
    if effect["verdict"] == "too_few":
        cause = "no two runs differ only in it"
        if any(level["nonfinite"] for level in effect["levels"]):
            cause = "the other runs that differ only in it did not stay finite"
        return f"Too few runs to tell: {cause}."
    size = number(effect["size"])
    between = " to ".join(dict.fromkeys(map(number, effect["sizes"])))
    return {
        "clear": f"Changes the result by {size}, against {noise} between seeds.",
        "depends": f"Depends on the other keys: it changes the result by {between}.",
        "noise": f"Too few runs to tell a change of {size} from the {noise} between seeds.",
        "unrepeated": f"Changes the result by {size}; with no repeats, that may be noise.",
    }[effect["verdict"]]


def _levels(effect: dict[str, Any]) -> list[str]:
    levels = effect["levels"]
    lowest = min((level["mean"] for level in levels if level["mean"] is not None), default=0.0)
    bars, notes = [_bar(level["mean"], lowest, effect["size"]) for level in levels], []
    for level in levels:
        is_best = level["config"] == effect["best"] and effect["verdict"] != "noise"
        notes.append(_failures(level) if level["nonfinite"] else Cell("best" * is_best, "green"))
    values = [Cell(" ".join(map(words.setting, level["config"].values()))) for level in levels]
    columns = [
        Column("value", values, least=12),
        Column("mean", [words.number(level["mean"]) for level in levels], right=True),
        Column("runs", [Cell(str(level["runs"])) for level in levels], right=True),
        Column("", bars, priority=1),
        Column("", notes, priority=2),
    ]
    return grid.table(columns, indent=2)


def _bar(mean: float | None, lowest: float, size: float | None) -> Cell:
    if mean is None:
        return Cell("")
    share = min((mean - lowest) / size, 1) if size else 0  # the difference may overflow
    block = "█" if screen.has_unicode() else "#"
    return Cell(block * (1 + round(share * (_BAR - 1))), "cyan")


def _failures(group: dict[str, Any]) -> Cell:
    return Cell(f"{group['nonfinite']} not finite" if group["nonfinite"] else "", "red")


def _groups(groups: list[dict[str, Any]]) -> list[str]:
    shown, columns = groups[:_MOST_GROUPS], []
    for key in shown[0]["config"]:
        cells = [Cell(words.setting(g["config"][key])) for g in shown]
        columns.append(Column(clean(key), cells, priority=1, least=8))
    columns += [
        Column("mean", [words.number(g["mean"]) for g in shown], right=True),
        Column("std", [words.number(g["std"]) for g in shown], right=True),
        Column("runs", [Cell(str(len(g["runs"]))) for g in shown], right=True),
        Column("", list(map(_failures, shown))),
    ]
    more = [f"  and {len(groups) - len(shown):,} more; see --json"] * (len(groups) > len(shown))
    return grid.table(columns, indent=2) + more


def _unfinished(runs: list[dict[str, Any]], key: str) -> list[str]:
    columns = [
        Column("run", [Cell(clean(run["run"])) for run in runs], least=12),
        Column("state", [words.state(run["state"]) for run in runs]),
        Column("step", [words.number(run["step"]) for run in runs], right=True),
        Column(clean(key), [words.number(run["value"]) for run in runs], right=True, least=12),
    ]
    return grid.table(columns, indent=2)
