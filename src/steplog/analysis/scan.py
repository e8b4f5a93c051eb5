"""Reads a run's series once, and hands them to the detectors, which read nothing themselves."""

from functools import cache

import polars as pl

from steplog.analysis.causes import curve_notes
from steplog.analysis.detect import nonfinite, pace, ranks, resume
from steplog.analysis.detect.curve import Curve
from steplog.analysis.finding import Digest, Note
from steplog.analysis.roles import Roles, roles_of
from steplog.read.hiding import last_at_each_step
from steplog.read.run import StoredRun
from steplog.records.meaning import meaning_of


def scan(run: StoredRun) -> Digest:
    """All that the series say."""
    store, attempts, marks = run.store, run.attempts, run.store.manifest.marks
    series = {key: rows for key in run.keys if (rows := run.numbers(key)).height}
    roles = roles_of(list(series), run.goal)
    others = sorted(run.ranks.items()) if attempts and len(run.ranks) > 1 else []
    by_rank = {n: _rank(each, attempts[-1].started) for n, each in others}

    @cache
    def curve(key: str) -> Curve:
        return Curve.of(key, series[key]["step"], series[key]["value"])

    losses = {key: store.points(key).drop_nulls("value") for key in roles.losses if marks}
    lapse, undone = nonfinite.notes(series, losses, marks[-1]["seq"] if marks else 0)
    if not (lapse and lapse.severity == "error"):
        lapse = ranks.lapse(by_rank) or lapse
    mismatches = resume.mismatches(store.manifest, store.points, roles, run.attempt_views)
    notes = [
        *curve_notes(roles, curve, lapse, mismatches),
        *mismatches,
        undone,
        _slowdown(series, roles),
        ranks.straggler(by_rank),
    ]
    # An attempt that was closed has its last step in its end event, and cannot stall.
    unclosed = any(attempt.end is None for attempt in attempts)
    return {
        "notes": [note for note in notes if note],
        "rhythm": pace.rhythm(store.records()) if attempts and not attempts[-1].end else None,
        "reached": [each.last_step if unclosed else None for each in run.attempt_views],
        "ranks": {str(n): r.trained["step"][-1] for n, r in by_rank.items() if r.trained.height},
    }


def _rank(run: StoredRun, since: float) -> ranks.Rank:
    def recent(rows: pl.DataFrame) -> pl.DataFrame:
        return last_at_each_step(rows.filter(rows["time"] >= since))

    return ranks.Rank(
        host=run.attempts[-1].host if run.attempts else None,
        trained=recent(run.store.records().filter("train")),
        keys=run.store.manifest.first_seen,
        numbers=lambda key: recent(run.numbers(key, writers=False)),
    )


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
