"""How the main rank tells the others which folder it chose, without a collective."""

import contextlib
import hashlib
import os
import time
from collections import Counter
from pathlib import Path
from typing import Any

import orjson
import psutil

from steplog.journal import files
from steplog.journal.attempts import read_attempts
from steplog.records.errors import SteplogError
from steplog.run.ranks import process_group

WAIT = 300.0
_LAUNCH_VARIABLES = (
    *("TORCHELASTIC_RUN_ID", "TORCHELASTIC_RESTART_COUNT", "MASTER_ADDR", "MASTER_PORT"),
    *("SLURM_JOB_ID", "SLURM_STEP_ID", "SLURM_RESTART_COUNT", "PMIX_NAMESPACE", "PBS_JOBID"),
)

_calls = Counter[tuple[str, str | None]]()


class MainFolder:
    """The nth `init` with one `dir` and `name` on each rank of a launch is the same run.

    The folder goes into the process group's store if there is one, and into a file keyed by the
    launch for ranks that have yet to join the group.
    """

    def __init__(self, parent: Path, name: str | None) -> None:
        self._parent = parent
        _calls[str(parent), name] += 1
        launch = [os.environ.get(variable) for variable in _LAUNCH_VARIABLES]
        call = repr([name, _calls[str(parent), name], launch]).encode()
        self._path = parent / files.LAUNCHES / f"{hashlib.sha256(call).hexdigest()[:20]}.json"
        self._key = f"steplog/{self._path}"

    def publish(self, folder: Path) -> None:
        """Called on the main rank, once the attempt has started."""
        self._path.parent.mkdir(exist_ok=True)
        files.replace(self._path, orjson.dumps({"name": folder.name, "time": time.time()}))
        if (store := _store()) is not None:
            store.set(self._key, folder.name)

    def __call__(self) -> Path:
        """Wait for the main rank's folder."""
        give_up = time.monotonic() + WAIT
        while (name := self._from_store() or self._from_file()) is None:
            if time.monotonic() > give_up:
                raise SteplogError(
                    f"the main rank opened no run in {self._parent} within {WAIT:.0f} s: it must "
                    "call init with the same dir and name, on a disk that this rank can see"
                )
            time.sleep(0.05)
        return self._parent / name

    def _from_store(self) -> str | None:
        store = _store()
        if store is None or not store.check([self._key]):
            return None
        return bytes(store.get(self._key)).decode()

    def _from_file(self) -> str | None:
        note = files.read_json(self._path)
        if note is None:
            return None
        # A launch id can repeat, so an older note counts only while its run is alive.
        if note["time"] < psutil.Process().create_time():
            attempts = read_attempts(self._parent / note["name"])
            if not attempts or attempts[-1].state != "running":
                return None
        return str(note["name"])


def _store() -> Any:
    if distributed := process_group():
        with contextlib.suppress(AttributeError):
            return distributed.distributed_c10d._get_default_store()  # noqa: SLF001 - torch has no other way
    return None
