"""Memory over a million records, with a stuck sink too; and a loop's pace on a slow disk."""

import logging
import multiprocessing
import os
import sys
import tempfile
import threading
import time
from concurrent.futures import ProcessPoolExecutor

import psutil
from write_speed import make_rows

import steplog

MEMORY_TARGET_MB = 10
SLOWDOWN_TARGET = 0.02


class Stuck(steplog.Sink):
    def write(self, records):
        threading.Event().wait()


def growth_mb(stuck):
    logging.getLogger("steplog").disabled = True
    rows, process = make_rows(1000), psutil.Process()
    sinks = ["tensorboard", Stuck()] if stuck else ["tensorboard"]
    with tempfile.TemporaryDirectory() as folder, open(os.devnull, "w") as sys.stderr:
        run = steplog.init(folder, sinks=sinks)
        for step in range(1_000_000):
            run.log(rows[step % len(rows)], step)
            if step == 100_000:
                before = process.memory_info().rss
        after = process.memory_info().rss
        run.close(timeout=0)
        time.sleep(1)  # the threads end before their folder does
    return (after - before) / 1e6


def loop_seconds(log):
    rows, start = make_rows(1000), time.perf_counter()
    for step, row in enumerate(rows):
        until = time.perf_counter() + 0.01
        time.sleep(0.009)
        while time.perf_counter() < until:
            pass
        log(row, step)
    return time.perf_counter() - start


def slowdown():
    bare, write = loop_seconds(lambda row, step: None), os.write

    def slow_write(fd, data):
        time.sleep(0.05)
        return write(fd, data)

    with tempfile.TemporaryDirectory() as folder, steplog.init(folder, progress=None) as run:
        os.write = slow_write
        slow = loop_seconds(run.log)
        assert run.flush()
        os.write = write
        assert steplog.load_run(run.dir).series("loss").height == 1000
    return slow / bare - 1


def main():
    met = []
    print(
        f"Resident memory from 100,000 to 1,000,000 records (target: under {MEMORY_TARGET_MB} MB)"
    )
    for stuck in (False, True):
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            grown = pool.submit(growth_mb, stuck).result()
        print(f"  TensorBoard{' and a stuck sink' if stuck else '':18} {grown:+.1f} MB")
        met.append(grown < MEMORY_TARGET_MB)
    added = slowdown()
    print(
        f"1,000 steps of 10 ms, 50 ms a write: {added:+.2%} (target: under {SLOWDOWN_TARGET:.0%})"
    )
    return 0 if all(met) and added < SLOWDOWN_TARGET else 1


if __name__ == "__main__":
    sys.exit(main())
