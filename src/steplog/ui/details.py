"""What the page shows of one run besides its series."""

from typing import Any

import polars as pl

from steplog.analysis.ledger import attempt_data, ledger
from steplog.analysis.plain import strict
from steplog.records.meaning import by_importance
from steplog.records.names import leaves
from steplog.ui.curves import system_points
from steplog.views.run import RunView

_DEATHS = ("failed", "killed", "preempted", "interrupted")
_MOST_ALERTS = 500
_MOST_SUMMARISED = 200


def marks(run: RunView) -> list[dict[str, Any]]:
    """The steps at which it was resumed, raised an alert or died."""
    found = [("alert", alert.step, alert.message[:300]) for alert in run.alerts[-_MOST_ALERTS:]]
    found += [("resume", a.first_step, f"resumed as attempt {a.number}") for a in run.attempts[1:]]
    if run.state in _DEATHS:
        found.append(("death", run.step, run.state))
    return [{"kind": kind, "step": at, "text": text} for kind, at, text in found if at is not None]


def details(run: RunView, *, whole: bool = False) -> dict[str, Any]:
    """JSON data for a run's page. Unless it must be `whole`, a wide run lists its main series."""
    keys = by_importance(run.scalar_keys)
    listed = keys if whole or run.is_summarised else keys[:_MOST_SUMMARISED]
    found = {
        "name": run.name,
        "format": run.format,
        "state": run.state,
        "step": run.step,
        "total": run.total_steps,
        "tags": run.tags,
        "config": list(leaves(run.config)),
        "metrics": [{"key": key, "last": run.last(key), "best": run.best(key)} for key in listed],
        "unlisted": len(keys) - len(listed),
        "attempts": [attempt_data(a) | {"provenance": a.provenance} for a in run.attempts],
        "ledger": ledger(run.attempts),
        "alerts": [{"step": alert.step, "message": alert.message} for alert in run.alerts],
        "damage": run.damage,
        "system": [key for key, rows in system_points(run).items() if rows.height],
    }
    return dict(strict(found))


def csv(run: RunView, keys: list[str], *, system: bool = False) -> str:
    """Every point of these series, joined on the step. A series that it lacks is left empty."""
    rows = run.system() if system else run.history(key for key in keys if run.last(key))
    index = "elapsed" if system else "step"
    if index not in rows.columns:
        rows = pl.DataFrame({index: []})
    columns = [pl.lit(run.name).alias("run"), pl.col(index)]
    for key in dict.fromkeys(keys):
        stored = "user/step" if key == "step" else key
        title = f"user/{key}" if key in ("run", index) else key
        values = rows[stored] if stored in rows.columns else None
        columns.append(pl.lit(values).alias(title))
    return rows.select(columns).head(rows.height).write_csv()
