"""A disk that can be full, slow or refusing."""

import errno
import os
import threading
import time


class Disk:
    """Stands between steplog and `os.write`."""

    def __init__(self, monkeypatch):
        self.room, self.delay, self.slow_threads = None, 0, []
        self.refused, self.refusals = None, 0
        self._write = os.write
        monkeypatch.setattr(os, "write", self.write)

    def write(self, fd, data):
        if self.delay:
            self.slow_threads.append(threading.current_thread())
            time.sleep(self.delay)
        if self.refused and os.path.samestat(os.fstat(fd), self.refused.stat()):
            self.refusals += 1
            raise OSError(errno.EFBIG, "File too large")
        if self.room is not None:
            if not self.room:
                raise OSError(errno.ENOSPC, "No space left on device")
            data = data[: self.room]
            self.room -= len(data)
        return self._write(fd, data)
