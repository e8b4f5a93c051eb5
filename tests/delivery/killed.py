"""Feeds every sink from several runs, then kills itself and its helpers. test_cursor.py runs it.

It must work with a release's steplog too. Its argument is MLflow's tracking URI.
"""

import errno
import os
import sys
import time

import psutil

import steplog
from steplog import sinks
from steplog.journal import appender

appender.MAX_BACKLOG = 500
time.thread_time = lambda: 0.0  # so that no sink pauses to keep to its share of a core
full, real_write = [], os.write


def write(fd, data):
    if any(os.path.samestat(os.fstat(fd), path.stat()) for path in full):
        raise OSError(errno.ENOSPC, "No space left on device")
    return real_write(fd, data)


def refuse(*_):
    raise ConnectionError("down")


class Job:
    def __init__(self, name):
        self.sinks = [sinks.TensorBoardSink(), sinks.WandBSink(), sinks.DLLoggerSink()]
        self.sinks.append(sinks.MLflowSink(sys.argv[1], "tests"))
        self.reached = {}
        for sink in self.sinks:
            sink.write = self.noting(sink)
        self.run = steplog.init(name=name, sinks=self.sinks, progress=None, system=False)

    def noting(self, sink):
        def noted(records, write=sink.write):
            write(records)
            self.reached[sink] = records[-1].step

        return noted

    def log(self, until):
        for step in range(0 if self.run.step is None else self.run.step + 1, until):
            self.run.log({"loss": step})

    def wait(self):
        while list(self.reached.values()) != [self.run.step] * len(self.sinks):
            time.sleep(0.01)

    def gap(self, until):
        full.append(self.run.dir / "metrics.jsonl")
        self.log(until)
        self.wait()
        full.clear()
        journal = self.run._recorder.journal
        while not (journal.wake() or journal.healthy):
            time.sleep(0.01)

    def stop(self, method):
        for sink in self.sinks:
            setattr(sink, method, refuse)


os.write, jobs = write, []
for name, steps in {"whole": 500, "cut5": 20, "cut15": 20}.items():
    jobs.append(job := Job(name))
    job.log(10)
    assert job.run.flush(100)
    job.stop("flush")
    job.log(steps)

# The last flush came before the gap, and all was sent.
jobs.append(job := Job("early-flush"))
job.log(10)
assert job.run.flush(100)
job.stop("flush")
job.gap(40)
job.log(500)

# It came after the gap, and the last records were not sent.
job = Job("late-flush")
job.log(10)
job.gap(40)
job.log(480)
assert job.run.flush(100)
job.stop("write")
job.log(500)

for job in jobs:
    job.wait()
while not all(b'"gap"' in path.read_bytes() for path in job.run.dir.parent.glob("*-flush/events*")):
    time.sleep(0.01)
for process in [*psutil.Process().children(recursive=True), psutil.Process()]:
    process.kill()
