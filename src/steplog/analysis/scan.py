"""Reads a run's logs once, and hands their columns to the detectors."""

import os
from functools import cache

import polars as pl

from steplog.analysis import audit
from steplog.analysis.causes import curve_notes
from steplog.analysis.detect import nonfinite, pace
from steplog.analysis.detect.curve import Curve
from steplog.analysis.digest import Digest, Note
from steplog.analysis.ranks import Ranks
from steplog.analysis.roles import Roles, roles_of
from steplog.read.store import Store
from steplog.records.errors import printable
from steplog.records.meaning import meaning_of
from steplog.views.run import RunView


def scan(run: RunView) -> Digest:
    """All that the logs' content says."""
    store, attempts = run._store(run._origin), run._origin.attempts
    series = {key: run._numbers(key) for key in run.keys}
    series = {key: rows for key, rows in series.items() if rows.height}
    roles = roles_of(list(series), run.goal)
    ranks = Ranks(run) if attempts and len(run._ranks) > 1 else None

    @cache
    def curve(key: str) -> Curve:
        return Curve.of(key, series[key]["step"], series[key]["value"])

    lapse, undone = _lapses(series, store, roles)
    if ranks and not (lapse and lapse.severity == "error"):
        lapse = ranks.lapse() or lapse
    mismatches = audit.mismatches(run, store, roles)
    notes = [
        *curve_notes(roles, curve, lapse, mismatches),
        *mismatches,
        undone,
        _slowdown(series, roles),
        ranks.straggler() if ranks else None,
        _damage(run),
    ]
    # An attempt that was closed has its last step in its end event, and cannot stall.
    unclosed = any(attempt.end is None for attempt in attempts)
    return {
        "notes": [note for note in notes if note],
        "rhythm": pace.rhythm(store.records()) if attempts and not attempts[-1].end else None,
        "reached": [each.last_step for each in run._stretches]
        if unclosed
        else [None] * len(attempts),
        "ranks": ranks.last_steps() if ranks else {},
    }


def _lapses(
    series: dict[str, pl.DataFrame], store: Store, roles: Roles
) -> tuple[Note | None, Note | None]:
    """The note of the non-finite values that count, and of those that the run went back from."""
    found = (nonfinite.lapse(key, rows) for key, rows in series.items())
    lapses = [each for each in found if each]
    undone = []
    for key in roles.losses if store.manifest.marks else ():
        raw = store.points(key).drop_nulls("value")
        split = raw["seq"].search_sorted(store.manifest.marks[-1]["seq"])
        if not (old := nonfinite.lapse(key, raw.head(split))):
            continue
        shown = next((each for each in lapses if each.key == key), None)
        if shown is None:
            undone.append(old)
        elif split < raw.height and raw["value"].slice(split).is_finite().all():
            # The resumed run went on from a later step than the NaN, which therefore still shows.
            undone.append(old)
            lapses = [each for each in lapses if each.lasts or each.step > raw["step"][split]]
    first = min(undone, key=lambda each: each.step, default=None)
    return nonfinite.describe(lapses), first and nonfinite.undone(first)


def _slowdown(series: dict[str, pl.DataFrame], roles: Roles) -> Note | None:
    trained = roles.losses or [
        k for k in series if meaning_of(k).split == "train" and meaning_of(k).role != "timing"
    ]
    if not trained:
        return None
    rows = series[max(trained, key=lambda key: series[key].height)]
    steps = rows["step"]
    if roles.reinforcement and steps[-1] - steps[0] < len(steps):
        return None  # the steps may be episodes, which get longer as the agent gets better
    return pace.slowdown(steps, rows["elapsed"], fast_start=roles.reinforcement)


def _damage(run: RunView) -> Note | None:
    if not (faults := run.damage):
        return None
    counts = (store.manifest.damaged - len(store.manifest.damage) for store in run._all_stores())
    more = len(faults) + sum(counts) - 1
    first = printable(faults[0].replace(f"{run.dir}{os.sep}", "").rstrip("."), 300)
    where = f"in {more + 1:,} places, the first in" if more else "in"
    return Note("damaged", "warning", None, None, f"The log is damaged {where} {first}")
