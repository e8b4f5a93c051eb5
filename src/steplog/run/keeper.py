"""The disk's background work: the backlog, fsync, the heartbeat and the summary."""

import math
import time
from collections.abc import Callable
from typing import Any

from steplog.journal import files, owner
from steplog.journal.summary import Summary
from steplog.journal.writer import Journal
from steplog.records.warnings import Warnings
from steplog.records.worker import Promise, Worker

_CHECK_EVERY = 1.0
_RETRY_AT_CLOSE = 0.1
_SUMMARY_SHARE = 0.02
_SUMMARY_AT_CLOSE = (0.015, 1.0)
_SUMMARY_BYTES_A_SECOND = 25e6
_FROM_THE_START = ("format", "run_id", "attempt", "host", "pid")


class Keeper:
    """`progress` gives the fields of `status.json` that only the run knows."""

    def __init__(
        self, journal: Journal, progress: Callable[[], dict[str, Any]], warnings: Warnings
    ) -> None:
        self._journal, self._progress, self._warnings = journal, progress, warnings
        self._began = time.monotonic()
        self._beat_at = self._sync_at = self._began + owner.HEARTBEAT_EVERY
        self._summary = Summary(journal, journal.past.summary)
        self._summary_json = self._summary.to_json()
        self._write_status("running")
        self._disk = Worker(f"writing to {journal.folder}", self._tick, warnings)
        # Apart from the disk's thread, since one fsync can take longer than a heartbeat lasts.
        self._heart = Worker("the heartbeat", self._beat, warnings)
        self._summariser = Worker("the summary", self._summarise, warnings)
        journal.wake = self._disk.wake
        for worker in (self._disk, self._heart, self._summariser):
            worker.start()

    def flush(self) -> Promise:
        """Put all that has been logged so far on the disk."""
        return self._disk.submit(self._sync)

    def close(self, state: str, deadline: float) -> Promise:
        """The same, trying until `deadline`. Then write the last status and end the threads."""
        self._journal.deadline = deadline
        # A loop that does little but log can outrun the summary. It is then left out, rather
        # than making the close cost a second pass over the journal.
        least, most = _SUMMARY_AT_CLOSE
        budget = min(least + _SUMMARY_SHARE * (time.monotonic() - self._began), most)

        def last_summary() -> bool:
            until = time.thread_time() + 2 * budget
            feasible = self._summary.bytes_behind <= budget * _SUMMARY_BYTES_A_SECOND
            return feasible and self._fold(lambda: time.thread_time() < until)

        summarised = self._summariser.submit(last_summary, last=True)

        def last_status() -> bool:
            self._write_status(state)
            return True

        def job() -> bool:
            try:
                drained = self._drain_to_the_end()
                synced = self._journal.sync()
            finally:
                is_current = summarised.wait(time.monotonic() + 4 * most)
                if not is_current or self._journal.metrics.waiting:
                    self._summary_json = None
                self._heart.submit(last_status, last=True).wait(math.inf)
            return drained and synced

        if self._disk.alive:
            return self._disk.submit(job, last=True)
        return self._disk.run_here(job)  # the backlog and the end must not die with the thread

    def _drain_to_the_end(self) -> bool:
        journal = self._journal
        while not journal.drain():
            left = journal.deadline - time.monotonic()
            if left <= 0 or not journal.at_home:
                journal.give_up()
                return False
            time.sleep(min(left, _RETRY_AT_CLOSE))
        return True

    def _beat(self) -> float:
        if time.monotonic() >= self._beat_at:
            self._beat_at = time.monotonic() + owner.HEARTBEAT_EVERY
            self._write_status("running")
        else:
            self._journal.check()
        return min(_CHECK_EVERY, self._beat_at - time.monotonic())

    def _tick(self) -> float:
        journal = self._journal
        self._warnings.release()
        drained = journal.drain()
        gap_is_over = drained and journal.gaps.is_over(journal.metrics.size)
        if gap_is_over and journal.lock.acquire(blocking=False):
            try:
                journal.gaps.end()
            finally:
                journal.lock.release()
        if time.monotonic() >= self._sync_at and not self._disk.wanted:
            self._sync_at = time.monotonic() + owner.HEARTBEAT_EVERY
            self._sync()
        return 1.0 if journal.healthy else 0.02 if drained else 0.5

    def _sync(self) -> bool:
        drained = self._journal.drain()
        return self._journal.sync() and drained

    def _write_status(self, state: str) -> None:
        journal = self._journal
        journal.check()
        if not journal.at_home:
            return
        status = {name: journal.start[name] for name in _FROM_THE_START}
        status |= {"state": state, **self._progress(), "summary": self._summary_json}
        try:
            files.replace(journal.folder / files.STATUS, journal.envelope.line(status))
        except FileNotFoundError:
            journal.check()
        except OSError as error:
            journal.report(error)

    def _summarise(self) -> float:
        def may_go_on() -> bool:
            self._summariser.breathe(_SUMMARY_SHARE)
            return not self._summariser.wanted

        self._fold(may_go_on)
        may_go_on()  # pays for the JSON, which is costly with thousands of series
        return 1.0

    def _fold(self, may_go_on: Callable[[], bool]) -> bool:
        caught_up = self._summary.catch_up(may_go_on)
        if caught_up:
            self._summary_json = self._summary.to_json()
        return caught_up
