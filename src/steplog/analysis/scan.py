"""Reads a run's logs once, and hands their columns to the detectors."""

from steplog.analysis.detect import nonfinite
from steplog.analysis.digest import Digest
from steplog.read.view import RunView


def scan(run: RunView) -> Digest:
    """All that the logs' content says."""
    series = ((key, run._numbers(key)) for key in run.keys)
    lapses = [nonfinite.lapse(key, rows["step"], rows["value"]) for key, rows in series]
    note = nonfinite.describe([each for each in lapses if each])
    reached = [stretch.last_step for stretch in run._stretches]
    return {"notes": [note] if note else [], "rhythm": None, "reached": reached, "ranks": {}}
