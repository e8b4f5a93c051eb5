"""The journal that `sync` reads."""

import os
from pathlib import Path

from steplog.read.run import open_run
from steplog.records.errors import require


def journal_of(path: str | os.PathLike[str], parent: Path | None = None) -> Path:
    """The folder of a run's journal. For another tool's log, one is made below `parent`."""
    run = open_run(path)
    if run.is_journal:
        return run.path
    require("polars", "view")
    from steplog.delivery.mirror import mirror

    return mirror(run, parent)
