"""Delivery for the drop-ins that have no journal behind them."""

import time
from collections import deque
from collections.abc import Callable
from typing import Any, Generic, TypeVar

from steplog.records.errors import describe
from steplog.records.warnings import Warnings
from steplog.records.worker import Worker
from steplog.run import exits

T = TypeVar("T")

CAPACITY = 16 * 2**20
STUCK_AFTER = 5.0
_TIMEOUT = 30.0


class WriteQueue(Generic[T]):
    """Writes items on its own thread, in order. Nothing here raises.

    A full queue slows the caller for as long as the destination makes progress. Only when that
    is stuck are items dropped, and counted.
    """

    def __init__(
        self,
        name: str,
        write: Callable[[list[T]], None],
        close: Callable[[str], None] = lambda state: None,
        batch: int = 256,
    ) -> None:
        self._name, self._write, self._close, self._batch = name, write, close, batch
        self._warnings = Warnings()
        self._queue: deque[tuple[T, int]] = deque()
        self._put = self._taken = 0  # sizes; each is changed on one side only
        self._moved_at = time.monotonic()
        self._worker = Worker(name, self._tick, self._warnings)
        self.is_open = True
        self.dropped = 0
        self._worker.start()
        exits.watch(self)

    def put(self, item: T, size: int) -> None:
        """Queue an item that takes about `size` bytes."""
        if not self.is_open:
            self._warnings.report("closed", f"{self._name} is closed, and stores nothing more")
            return
        if not self._queue:
            self._moved_at = time.monotonic()
        while self._queue and self._put - self._taken + size > CAPACITY:
            if self._is_stuck():
                self.dropped += 1
                self._warnings.report("stuck", f"{self._name} is stuck; dropping records")
                return
            self._worker.wake()
            time.sleep(0.001)
        self._put += size
        self._queue.append((item, size))

    def _is_stuck(self) -> bool:
        """Whether items have waited for a while and none was written."""
        return bool(self._queue) and time.monotonic() - self._moved_at > STUCK_AFTER

    def flush(self) -> None:
        """Wait until the queue is written, unless the destination fails or is stuck."""
        promise = None
        while self.is_open and self._queue and not self._is_stuck():
            promise = promise or self._worker.submit(self._drain)
            if promise.wait(self._moved_at + STUCK_AFTER) is not None:
                return

    def close(self, error: BaseException | None = None) -> None:
        """Write the rest, close the destination, and say what was lost."""
        if not self.is_open:
            return

        def last() -> bool:
            self._close(exits.state_after(error))
            return True

        self.flush()
        self.is_open = False
        exits.forget(self)
        closed = self._worker.submit(last, last=True)
        if closed.wait(time.monotonic() + (0 if self._is_stuck() else _TIMEOUT)) is None:
            self._warnings.report("unclosed", f"{self._name} did not close in time")
        if lost := self.dropped + len(self._queue):
            self._warnings.report("lost", f"{self._name} dropped {lost:,} records")

    def _tick(self) -> float:
        self._drain()
        return 0.25

    def _drain(self) -> bool:
        while self._queue:
            batch = [self._queue[index] for index in range(min(len(self._queue), self._batch))]
            try:
                self._write([item for item, _ in batch])
            except Exception as error:  # noqa: BLE001 - the boundary with the destination
                message = f"{self._name} failed ({describe(error)}); will keep trying"
                self._warnings.report("failed", message)
                return False
            self._moved_at = time.monotonic()
            for _ in batch:
                self._taken += self._queue.popleft()[1]
        return True

    def disown(self) -> None:
        self.is_open = False

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy for a spawned process is closed: the destination stays with the original."""
        return closed_copy, (self._name,)


def closed_copy(name: str) -> WriteQueue[Any]:
    copy: WriteQueue[Any] = WriteQueue(f"a copy of {name}", lambda items: None)
    copy.close()
    return copy
