"""The journal that `sync` reads."""

import os
from pathlib import Path

from steplog.records.errors import require
from steplog.views.load import load_run


def journal_of(path: str | os.PathLike[str], parent: Path | None = None) -> Path:
    """The folder of a run's journal. For another tool's log, one is made below `parent`."""
    run = load_run(path)
    if run.format == "steplog":
        return run.path
    require("polars", "view")
    from steplog.delivery.mirror import mirror

    return mirror(run, parent)
