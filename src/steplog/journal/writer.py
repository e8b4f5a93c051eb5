"""A journal that is open for writing."""

import contextlib
import math
import os
import threading
import time
from collections import deque
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import orjson

from steplog.journal import files, owner, recover
from steplog.journal.appender import Appender
from steplog.journal.attempts import read_attempts
from steplog.journal.gaps import gap_of
from steplog.journal.tenure import Home, Lease
from steplog.records.lines import Envelope
from steplog.records.problems import Problems, describe
from steplog.records.version import FORMAT

MAX_HELD_FILES = 64 * 2**20
_MAX_UNSYNCED = 20_000
_MAX_LOST_KEPT = 4 * 2**20


class Journal:
    """Starts an attempt in `folder`, and appends to its files. Nothing raises after that.

    `start` holds the start event's own fields; its `run_id`, `slug` and `created` give way to
    those of an earlier attempt. Hold `lock` to append to `metrics` or `events`.
    """

    def __init__(self, folder: Path, start: Mapping[str, Any], problems: Problems) -> None:
        self.folder = folder
        self.lock = threading.RLock()
        """Reentrant, because a signal handler may log in the middle of `log`."""
        self.wake: Callable[[], None] = lambda: None
        """Called when something waits for `drain`."""
        self.lost: deque[tuple[int, int, bytes]] = deque()
        """The newest lines that found no room, for the sinks: (number, offset, line)."""
        self.lost_count = 0
        self._lost_bytes = 0
        self._gap: dict[str, Any] | None = None
        self._held_files: dict[str, bytes] = {}
        self._unsynced: set[Path] = {folder.parent, folder}
        self._problems = problems
        self.deadline = math.inf
        """The `time.monotonic()` at which `drain` stops writing records."""
        self.at_home = True
        """Whether the folder and `metrics.jsonl` were this attempt's at the last `check`."""
        self._end_offset = math.inf
        last = recover.wait_until_free(folder, problems)
        with owner.claim(folder), contextlib.ExitStack() as undo:
            now = read_attempts(folder)
            if now and (last is None or now[-1].number != last.number):
                raise recover.refusal(folder, now[-1])
            self.past = recover.read_past(folder, last)
            self.attempt = self.past.attempt + 1
            self.envelope = Envelope(self.past.elapsed)
            self._repair()
            self.lease = Lease(self.check)
            self.metrics, self.system = (self._open(n, undo) for n in (files.METRICS, files.SYSTEM))
            self.start = {"type": "start", "format": FORMAT, "attempt": self.attempt, **start}
            self.start |= {
                k: v for k, v in self.past.start.items() if k in ("run_id", "slug", "created")
            }
            self.start |= owner.this_process()
            self._home = Home(folder, self.start.get("run_id"), self.attempt)
            self.inherited = self.metrics.size, files.torn_tail(folder / files.EVENTS)[0]
            self._append_now(self.start)
            self.events = self._open(files.EVENTS, undo)
            self.appenders = (self.metrics, self.events, self.system)
            if self.past.attempt or self.metrics.size:
                self.record({"type": "resume", "attempt": self.attempt})
            undo.pop_all()

    def _open(self, name: str, undo: contextlib.ExitStack) -> Appender:
        appender = Appender(self.folder / name, self._trouble, self.lease)
        return undo.enter_context(contextlib.closing(appender))

    def _repair(self) -> None:
        """Save each torn last line as an event, and cut it off."""
        for torn in recover.find_torn(self.folder):
            in_events = torn["file"] == files.EVENTS
            if in_events:
                os.truncate(self.folder / torn["file"], torn["offset"])
            self._append_now(torn)
            if not in_events:
                os.truncate(self.folder / torn["file"], torn["offset"])

    def _append_now(self, event: Mapping[str, Any]) -> None:
        """An event of the opening, when a failure must still raise."""
        with (self.folder / files.EVENTS).open("ab") as file:
            file.write(self.envelope.line(event))

    def record(self, fields: Mapping[str, Any]) -> None:
        """Append a config, resume or rewind line to `metrics.jsonl`."""
        self.append(self.envelope.line(fields), None)

    def append(self, line: bytes, step: int | None) -> None:
        """Append a line to `metrics.jsonl`, or account for its loss."""
        if not self.metrics.append(line):
            self.lose(line, step)

    def event(self, kind: str, **fields: Any) -> None:
        """Append to `events.jsonl`. `offset` says where in `metrics.jsonl` it happened."""
        self.events.append(self._event_line(kind, fields))

    def _event_line(self, kind: str, fields: Mapping[str, Any]) -> bytes:
        place = {"type": kind, "attempt": self.attempt, "offset": self.metrics.size}
        return self.envelope.line({**place, **fields})

    def end(self, **fields: Any) -> None:
        """Record the attempt's end. Sinks get it at once, and the disk after all that it follows.

        Until then a kill reads as a kill, and no other attempt can start.
        """
        if self._held_files or self.metrics.waiting:
            self._end_offset = self.events.size
            self.events.hold(self._event_line("end", fields))
        else:
            self.event("end", **fields)

    def give_up(self) -> None:
        """Past `deadline`: record the backlog as a gap, and write the end without it."""
        if left := self.metrics.backlog():
            self.events.hold(self._event_line("gap", gap_of(left)))
        self._try(self.events.drain)

    def lose(self, line: bytes, step: int | None) -> None:
        """Account for a line that the full backlog refused."""
        if self._gap and self._gap["offset"] != self.metrics.size:
            self.end_gap()
        gap = self._gap = self._gap or {"offset": self.metrics.size, "records": 0}
        gap["records"] += 1
        if step is not None:
            gap.setdefault("first_step", step)
            gap["last_step"] = step
        self.lost.append((self.lost_count, self.metrics.size, line))
        self.lost_count += 1
        self._lost_bytes += len(line)
        while self._lost_bytes > _MAX_LOST_KEPT:
            self._lost_bytes -= len(self.lost.popleft()[2])
        self._problems.report(
            "gap", f"no more records can wait for {self.folder}; new ones are lost to the journal"
        )

    @property
    def gap_is_over(self) -> bool:
        """Whether lines were lost, later ones were kept, and `end_gap` has yet to say so."""
        gap = self._gap
        return gap is not None and gap["offset"] != self.metrics.size

    def end_gap(self) -> None:
        """Record the lines that were lost since the last call, if any."""
        gap, self._gap = self._gap, None
        if gap:
            self.event("gap", **gap)

    def write_config(self, config: Mapping[str, Any]) -> None:
        """Record the whole merged config."""
        # The side file goes first: a resume trusts it, so it must never be the older of the two.
        self.store_config(config)
        git = self.start.get("git", {})
        origin = {"slug": self.start.get("slug"), "hostname": self.start["host"]}
        origin |= {"git_hash": git.get("hash"), "git_tag": git.get("tag")}
        self.record({"type": "config", "config": config, **origin})

    def store_config(self, config: Mapping[str, Any]) -> None:
        """Replace `config.json`."""
        self.store(files.CONFIG, orjson.dumps(config, option=orjson.OPT_INDENT_2) + b"\n")

    def store(self, name: str, content: bytes) -> None:
        """Write a whole file, or hold it for `drain`. Raises OSError if too much is held."""
        if self.metrics.healthy and not self._held_files and self._may_store():
            try:
                return self._write_file(name, content)
            except OSError as error:
                files.raise_unless_disk(error)
                self._trouble(error)
        held = sum(map(len, self._held_files.copy().values()))
        if name != files.CONFIG and held + len(content) > MAX_HELD_FILES:
            raise OSError(f"{MAX_HELD_FILES // 2**20} MiB of files are waiting for the disk")
        self._held_files[name] = content
        return self.wake()

    def locate(self, name: str) -> Path | bytes:
        """A stored file: its bytes while it is held, else its path."""
        return self._held_files.get(name) or self.folder / name

    def _may_store(self) -> bool:
        self.check()
        return self.at_home

    def _write_file(self, name: str, content: bytes) -> None:
        path = self.folder / name
        if path.parent != self.folder:
            path.parent.mkdir(exist_ok=True)
        files.replace(path, content)
        if len(self._unsynced) < _MAX_UNSYNCED:
            self._unsynced |= {path, path.parent, self.folder}

    def sync(self) -> bool:
        """Put all that was written on the disk. False if the journal is no longer there."""
        for path in self._unsynced.copy():  # first, so that no line names a file that is lost
            self._unsynced.discard(path)
            files.sync(path)
        for appender in self.appenders:
            appender.sync()
        return self.check()

    def check(self) -> bool:
        """Whether what is written still lands in this run's files. If not, warn."""
        standing = self._home.standing()
        if standing == "superseded":
            self.lease.revoked = True
        self.lease.renew()
        strayed = [appender.path for appender in self.appenders if not appender.in_place]
        self.at_home = not (
            self.lease.revoked or standing == "gone" or self.metrics.path in strayed
        )
        if self.lease.revoked:
            for appender in self.appenders:
                appender.look_again()
            message = (
                "was taken over by a later attempt; this process stores and sends nothing more"
            )
            self._problems.report("superseded", f"{self.folder} {message}")
        elif standing == "gone":
            message = "was deleted or moved; only sinks that write elsewhere are still fed"
            self._problems.report("deleted", f"{self.folder} {message}")
        else:
            for path in strayed:
                message = "was deleted or replaced; it gets no more lines until the run is resumed"
                self._problems.report(path, f"{path} {message}")
            for appender in self.appenders:
                appender.count_strays()
        return self.at_home and not strayed

    @property
    def healthy(self) -> bool:
        """Whether everything goes straight to the operating system."""
        return not self._held_files and all(appender.healthy for appender in self.appenders)

    def drain(self) -> bool:
        """Write all that waits for the disk. False if it still refuses some."""
        events_end: float = self.events.size  # first: an end that comes later follows later lines
        done = self._try(self._drain_files)
        done &= self._try(lambda: self.metrics.drain(lambda: self.deadline))
        before = events_end if done else min(events_end, self._end_offset)
        done &= self._try(lambda: self.events.drain(before=before))
        return self._try(lambda: self.system.drain(lambda: self.deadline)) and done

    def _try(self, job: Callable[[], bool]) -> bool:
        try:
            return job()
        except OSError as error:
            files.raise_unless_disk(error)
            self.report(error)
            return False

    def _drain_files(self) -> bool:
        for name, content in self._held_files.copy().items():
            if time.monotonic() >= self.deadline or not self._may_store():
                return False
            self._write_file(name, content)
            if self._held_files[name] is content:
                del self._held_files[name]
        return True

    def _trouble(self, error: OSError | None) -> None:
        if error:
            self.report(error)
        else:
            self._problems.inform(
                "slow", f"the disk under {self.folder} is slow; writing in the background"
            )
        self.wake()

    def report(self, error: OSError) -> None:
        """Warn, once, that the disk refuses a write."""
        self._problems.report(
            "disk", f"cannot write to {self.folder} ({describe(error)}); will keep trying"
        )

    def close(self) -> None:
        """Release the files. No background thread may be using them."""
        for appender in self.appenders:
            appender.close()
