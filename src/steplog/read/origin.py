"""Where a run's data stands: the logs behind it, and what its small side files say."""

import os
from functools import cached_property
from pathlib import Path
from typing import Any

from steplog.journal import files
from steplog.journal.attempts import Attempt, attempts_of
from steplog.read import stats
from steplog.read.formats.journal.log import JournalLog
from steplog.read.log import Log
from steplog.read.manifest import Manifest
from steplog.records.decode import without_envelope


class Origin:
    """One log, as it is at this moment. For another tool's log, all but `log` is empty."""

    def __init__(self, log: Log) -> None:
        self.log = log
        self.events: list[dict[str, Any]] = []
        self.status: dict[str, Any] = {}
        self.attempts: list[Attempt] = []
        if isinstance(log, JournalLog):
            # The status comes first: if the run ends in between, the events then say so.
            self.status = files.read_json(log.path / files.STATUS) or {}
            self.events = files.read_objects(log.path / files.EVENTS)
            self.attempts = attempts_of(self.events, self.status, log.path)

    def others(self, folder: str) -> dict[str, "Origin"]:
        """The journals in the subfolder `ranks` or `writers`, by name."""
        place = os.path.join(self.log.path, folder)
        if not (isinstance(self.log, JournalLog) and os.path.isdir(place)):
            return {}
        found = sorted(Path(place).glob(f"*/{files.METRICS}"))
        return {path.parent.name: Origin(JournalLog(path.parent)) for path in found}

    @cached_property
    def config(self) -> dict[str, Any] | None:
        """The config, if a side file has all of it. That of the flat form may be the user's own."""
        side = files.read_json(self.log.path / files.CONFIG) if self.attempts else None
        return side if side is not None and "git_tag" not in side else None

    def flat_config(self) -> dict[str, Any]:
        """The side file of the flat form, which counts only if the journal has no config."""
        side = files.read_json(self.log.path / files.CONFIG) if self.attempts else None
        return without_envelope(side or {})

    def damage(self, manifest: Manifest) -> list[str]:
        """What a crash or a full disk did to a journal's folder, apart from damaged lines."""
        if not isinstance(self.log, JournalLog):
            return []
        folder, found = self.log.path, []
        metrics = folder / files.METRICS
        if not self.attempts:
            found.append(f"{folder / files.EVENTS}: it has no start event")
        ended = not self.attempts or self.attempts[-1].end  # else a torn line is normal
        if ended and files.torn_tail(metrics)[1]:
            found.append(f"{metrics}, line {manifest.seq + 1}: it is cut off")
        for path in (folder / files.STATUS, folder / files.CONFIG):
            if path.exists() and files.read_json(path) is None:
                found.append(f"{path}: it is empty or damaged")
        for gap in (event for event in self.events if event.get("type") == "gap"):
            steps = f"steps {gap.get('first_step')} to {gap.get('last_step')}"
            found.append(f"{metrics}, {steps}: {gap.get('records')} records could not be written")
        return found

    def summary(self, size: int) -> dict[str, Any] | None:
        """The writer's own summary of each series, if it covers a journal of this size."""
        try:
            summary = self.status["summary"]
            usable = summary["cursor"]["metrics"] == size and stats.is_valid(summary["series"])
        except (KeyError, TypeError):
            return None
        return dict(summary["series"]) if usable else None
