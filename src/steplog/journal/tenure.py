"""Whether a folder still belongs to the attempt that writes to it.

It can be deleted, moved or taken by a new run of the same name. And a writer that was suspended
can wake to find that a later attempt has taken over.
"""

import math
import os
import time
from collections.abc import Callable
from pathlib import Path
from typing import IO, Any, Literal, Self

from steplog.journal import files

LEASE = 10.0
"""How long a check holds good. Nobody takes over before the heartbeat is far older than this."""

Standing = Literal["held", "gone", "superseded"]


class Home:
    """The folder of one attempt of one run. Ask it before writing there by path."""

    def __init__(self, folder: Path, run_id: object, attempt: object) -> None:
        self.folder, self.run_id, self._attempt = folder, run_id, attempt
        self._seen: tuple[object, Standing] = (None, "held")

    @classmethod
    def around(cls, path: Path) -> Self | None:
        """That of the newest attempt in the nearest journal's folder above `path`, if any."""
        for folder in path.parents:
            try:
                with (folder / files.EVENTS).open("rb") as file:
                    start = _last_start(file)
            except OSError:
                continue
            return cls(folder, start.get("run_id"), start.get("attempt"))
        return None

    def allows(self, path: Path) -> bool:
        """False for a path inside the folder, once the folder is no longer this attempt's."""
        return not path.is_relative_to(self.folder) or self.standing() == "held"

    def standing(self) -> Standing:
        """What the folder's newest start event says. A disk that gives no answer proves nothing."""
        try:
            # Opened each time, because a network mount answers `stat` from its cache.
            with (self.folder / files.EVENTS).open("rb") as file:
                found = os.fstat(file.fileno())
                version = found.st_ino, found.st_size, found.st_mtime_ns
                if version != self._seen[0]:
                    self._seen = version, self._judge(_last_start(file))
        except (FileNotFoundError, NotADirectoryError):
            return "held" if os.path.exists(self.folder / files.METRICS) else "gone"
        except OSError as error:
            files.raise_unless_disk(error)
        return self._seen[1]

    def _judge(self, start: dict[str, Any]) -> Standing:
        if start.get("run_id", self.run_id) != self.run_id:
            return "gone"
        return "held" if start.get("attempt", self._attempt) == self._attempt else "superseded"


class Lease:
    """Lets `log` write without asking the disk whose journal it is.

    The heartbeat renews it. After a suspension it has run out, so the first write checks first.
    """

    def __init__(self, check: Callable[[], object]) -> None:
        self._check = check
        self._until = time.monotonic() + LEASE
        self.revoked = False

    def renew(self) -> None:
        self._until = time.monotonic() + LEASE

    def until(self) -> float:
        """The `time.monotonic()` up to which lines may be appended. Minus infinity if none may."""
        if not self.revoked and time.monotonic() >= self._until:
            self._check()
        return -math.inf if self.revoked else self._until


def _last_start(file: IO[bytes]) -> dict[str, Any]:
    for line in files.lines_backward(file):
        if b'"start"' in line and (event := files.parse_object(line) or {}).get("type") == "start":
            return event
    return {}
