"""Tells a slow disk from a wait for the GIL.

A write releases the GIL, so a busy thread makes it look slow. After one slow write, the next
ones are timed against probes that release the GIL and touch no disk.
"""

import time
from collections.abc import Callable

SLOW_WRITE = 0.01
_VERY_SLOW = 0.04  # one such confirmation is enough, since each costs training that long
_CONFIRMATIONS = 2
_PROBES = 3
_ACQUITTED_FOR = 5.0


class SlowDisk:
    """Judges writes. `suspect` starts a trial, and `weigh` runs each write during one."""

    def __init__(
        self,
        clock: Callable[[], float] = time.monotonic,
        release_gil: Callable[[], None] = lambda: time.sleep(0),
    ) -> None:
        self._clock = clock
        self._release_gil = release_gil
        self._strikes = 0
        self._acquitted_until = 0.0
        self.on_trial = False

    def suspect(self) -> None:
        """Note a write that took longer than `SLOW_WRITE`."""
        self._strikes = 0
        self.on_trial = self._clock() >= self._acquitted_until

    def weigh(self, write: Callable[[], object]) -> bool:
        """Run `write`. True once the disk has proved slow, which ends the trial."""
        waited = self._probe()
        start = self._clock()
        write()
        took = self._clock() - start
        if took <= SLOW_WRITE:
            self.on_trial = False
        elif took < waited + self._probe():
            # Probes are costly while the GIL is contended, so leave the question for a while.
            self.on_trial = False
            self._acquitted_until = self._clock() + _ACQUITTED_FOR
        else:
            self._strikes += _CONFIRMATIONS if took > _VERY_SLOW else 1
            self.on_trial = self._strikes < _CONFIRMATIONS
            return not self.on_trial
        return False

    def _probe(self) -> float:
        start = self._clock()
        for _ in range(_PROBES):
            self._release_gil()
        return self._clock() - start
