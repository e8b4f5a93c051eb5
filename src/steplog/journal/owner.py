"""Who writes a journal, and whether that process is still alive.

There is no lock to hold or to leak. On its own machine a writer is known by its pid and start
time. From elsewhere it is known by its heartbeat.
"""

import contextlib
import hashlib
import os
import socket
import time
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import psutil

HEARTBEAT_EVERY = 5.0
STALE_AFTER = 60.0
_CLAIM_STALE_AFTER = 20.0


def this_process() -> dict[str, Any]:
    """The fields of a start event that identify its writer."""
    return {
        "host": socket.gethostname(),
        "pid": os.getpid(),
        "pid_space": _pid_space(),
        "pid_start": _started(psutil.Process()),
    }


def process_alive(owner: Mapping[str, Any]) -> bool | None:
    """Whether the process of a start event runs, or None if it cannot be seen from here."""
    if owner.get("pid_space") != _pid_space():
        return None
    try:
        process = psutil.Process(owner["pid"])
        same = abs(_started(process) - owner["pid_start"]) < 2.0
        return bool(same and process.status() != psutil.STATUS_ZOMBIE)
    except psutil.NoSuchProcess:
        return False
    except psutil.AccessDenied:
        return None


def _pid_space() -> str:
    """Equal for processes that can see each other's pids: not across containers or reboots."""
    parts = [socket.gethostname()]
    with contextlib.suppress(OSError):
        parts.append(Path("/proc/sys/kernel/random/boot_id").read_text())
        parts.append(os.readlink("/proc/self/ns/pid"))
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:12]


def _started(process: psutil.Process) -> float:
    # Linux derives a start time from the boot time, which moves whenever the clock is set.
    booted = psutil.boot_time() if psutil.LINUX else 0.0
    return round(process.create_time() - booted, 2)


@contextlib.contextmanager
def claim(folder: Path) -> Iterator[None]:
    """Let one process at a time check a journal for a live writer and start an attempt."""
    marker = folder / ".opening"
    give_up = time.monotonic() + _CLAIM_STALE_AFTER
    while True:
        try:
            marker.touch(exist_ok=False)
            break
        except FileExistsError:
            with contextlib.suppress(FileNotFoundError):
                age = time.time() - marker.stat().st_mtime
                if age > _CLAIM_STALE_AFTER or time.monotonic() > give_up:
                    marker.unlink()  # left by a process that died while opening
            time.sleep(0.02)
    try:
        yield
    finally:
        marker.unlink(missing_ok=True)
