"""`steplog sweep`."""

from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from steplog.analysis import sweep as analysis
from steplog.cli import options, screen, words
from steplog.cli.screen import Cell, Column, clean
from steplog.progress.text import number

_MOST_GROUPS = 15
_BAR = 20


def sweep(
    key: Annotated[str, typer.Argument(metavar="KEY", help="The series that judges a run.")],
    folder: options.Folder = options.RUNS,
    within: Annotated[Path | None, typer.Option("--dir", "-d", help="The same as DIR.")] = None,
    where: options.Where = None,
    goal: Annotated[
        Literal["min", "max"] | None, typer.Option(help="If the name does not say.")
    ] = None,
    best: Annotated[
        bool, typer.Option("--best", help="Use each run's best value, not its last.")
    ] = False,
    as_json: options.Json = False,
) -> None:
    """Show the best run, and the effect of each config key."""
    runs = options.runs_in(within or folder, where)
    found = analysis.sweep(runs, key, goal=goal, best=best)
    if as_json:
        return screen.show_json(found)
    direction = "lower" if found["goal"] == "min" else "higher"
    count = words.plural(found["runs"], "finished run")
    lines = screen.wrapped(
        f"{clean(key)}: the {found['of']} value of {count}; {direction} is better"
    )
    if winner := found["best"]:
        about = (
            f"{clean(winner['run'])}  {number(winner['value'])}  {words.settings(winner['config'])}"
        )
        lines += ["", screen.paint("Best run", "bold"), *screen.wrapped(about, 2)]
    for effect in found["effects"]:
        lines += ["", *_effect(effect, found)]
    if not found["effects"]:
        reason = "no config key varies" if found["runs"] > 1 else "there are too few runs to tell"
        lines += ["", f"No effects: {reason}."]
    if any(len(group["runs"]) > 1 for group in found["groups"]):
        lines += ["", screen.paint("Configs, over their seeds", "bold"), *_groups(found["groups"])]
    if ignored := ", ".join(found["ignored_keys"]):
        lines += ["", *screen.wrapped(clean(f"Ignored, as different in every run: {ignored}"))]
    if found["unfinished"]:
        lines += ["", screen.paint("Left out", "bold"), *_unfinished(found["unfinished"], key)]
    return screen.show(lines)


def _effect(effect: dict[str, Any], found: dict[str, Any]) -> list[str]:
    name = clean(" + ".join(effect["keys"])) + (
        " (they vary together)" if effect["keys"][1:] else ""
    )
    failed = sum(level["nonfinite"] for level in effect["levels"])
    if effect["verdict"] == "too_few":
        cause = (
            "the other runs that differ only in it did not stay finite"
            if failed
            else "no two runs differ only in it"
        )
        verdict = f"Too few runs to tell: {cause}."
    else:
        size, noise = number(effect["size"]), number(found["noise"] or 0.0)
        between = " to ".join(dict.fromkeys(map(number, effect["sizes"])))
        verdict = {
            "clear": f"Changes the result by {size}, against {noise} between seeds.",
            "depends": f"Depends on the other keys: it changes the result by {between}.",
            "noise": f"Too few runs to tell a change of {size} from the {noise} between seeds.",
            "unrepeated": f"Changes the result by {size}; with no repeats, that may be noise.",
        }[effect["verdict"]]
    verdict += " The best value is at the edge of those tried." * effect["at_edge"]
    return [screen.paint(name, "bold"), *screen.wrapped(verdict, 2), *_levels(effect)]


def _levels(effect: dict[str, Any]) -> list[str]:
    levels = effect["levels"]
    means = [level["mean"] for level in levels if level["mean"] is not None]
    block = "█" if screen.has_unicode() else "#"
    bars, notes = [], []
    for level in levels:
        share = (
            (level["mean"] - min(means)) / effect["size"]
            if effect["size"] and level["mean"] is not None
            else 0
        )
        bars.append(
            Cell(block * (level["mean"] is not None) * (1 + round(share * (_BAR - 1))), "cyan")
        )
        is_best = level["config"] == effect["best"] and effect["verdict"] != "noise"
        notes.append(
            Cell(f"{level['nonfinite']} not finite", "red")
            if level["nonfinite"]
            else Cell("best" * is_best, "green")
        )
    values = [Cell(" ".join(map(words.setting, level["config"].values()))) for level in levels]
    columns = [
        Column("value", values, least=12),
        Column("mean", [words.number(level["mean"]) for level in levels], right=True),
        Column("runs", [Cell(str(level["runs"])) for level in levels], right=True),
        Column("", bars, priority=1),
        Column("", notes, priority=2),
    ]
    return screen.table(columns, indent=2) if levels else []


def _groups(groups: list[dict[str, Any]]) -> list[str]:
    shown = groups[:_MOST_GROUPS]
    failures = [
        Cell(f"{g['nonfinite']} not finite" if g["nonfinite"] else "", "red") for g in shown
    ]
    columns = [
        *(
            Column(
                clean(key),
                [Cell(words.setting(g["config"][key])) for g in shown],
                priority=1,
                least=8,
            )
            for key in shown[0]["config"]
        ),
        Column("mean", [words.number(g["mean"]) for g in shown], right=True),
        Column("std", [words.number(g["std"]) for g in shown], right=True),
        Column("runs", [Cell(str(len(g["runs"]))) for g in shown], right=True),
        Column("", failures),
    ]
    more = [f"  and {len(groups) - len(shown):,} more; see --json"] * (len(groups) > len(shown))
    return screen.table(columns, indent=2) + more


def _unfinished(runs: list[dict[str, Any]], key: str) -> list[str]:
    columns = [
        Column("run", [Cell(clean(run["run"])) for run in runs], least=12),
        Column(
            "state", [Cell(clean(r["state"]), words.STATE_STYLES.get(r["state"], "")) for r in runs]
        ),
        Column("step", [words.number(run["step"]) for run in runs], right=True),
        Column(clean(key), [words.number(run["value"]) for run in runs], right=True, least=12),
    ]
    return screen.table(columns, indent=2)
