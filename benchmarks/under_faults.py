"""Memory with a stuck sink and in a rewind, a long resume, and a loop's pace on a slow disk."""

import logging
import multiprocessing
import os
import statistics
import sys
import tempfile
import threading
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import psutil
from rows import make_rows

import steplog

MEMORY_TARGET_MB = 10
SLOWDOWN_TARGET = 0.02
RESUME_TARGET = 1.0
QUIET = {"name": "run", "resume": True, "progress": None, "system": False}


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


def write_run(folder, records, a_step):
    rows = make_rows(1000)
    with steplog.init(folder, **QUIET) as run:
        for number in range(records):
            run.log(rows[number % len(rows)], number // a_step)


def rewind_mb(folder):
    """The peak while the TensorBoard sink writes its files anew."""
    process = psutil.Process()
    with steplog.init(folder, name="warm-up", progress=None, sinks=["tensorboard"]):
        pass  # loads protobuf
    before = peak = process.memory_info().rss
    with (
        steplog.init(folder, resume_step=49_990, sinks=["tensorboard"], **QUIET) as run,
        ThreadPoolExecutor(1) as pool,
    ):
        flushed = pool.submit(run.flush, None)
        while not flushed.done():
            peak = max(peak, process.memory_info().rss)
            time.sleep(0.02)
        assert flushed.result()
    return (peak - before) / 1e6


def resume_seconds():
    with tempfile.TemporaryDirectory() as folder:
        write_run(folder, 1_000_000, 1)
        start = time.perf_counter()
        with steplog.init(folder, **QUIET) as run:
            assert run.step == 999_999
            return time.perf_counter() - start


def in_a_new_process(function, argument):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, argument).result()


def loop_seconds(log):
    """The whole loop's, and those inside each call of `log`."""
    rows, calls, start = make_rows(1000), [], time.perf_counter()
    for step, row in enumerate(rows):
        until = time.perf_counter() + 0.01
        time.sleep(0.009)
        while (called := time.perf_counter()) < until:
            pass
        log(row, step)
        calls.append(time.perf_counter() - called)
    return time.perf_counter() - start, calls


def slowdown():
    (bare, _), write = loop_seconds(lambda row, step: None), os.write

    def slow_write(fd, data):
        time.sleep(0.05)
        return write(fd, data)

    with tempfile.TemporaryDirectory() as folder, steplog.init(folder, progress=None) as run:
        os.write = slow_write
        slow, calls = loop_seconds(run.log)
        assert run.flush()
        os.write = write
        assert steplog.load_run(run.dir).series("loss").height == 1000
    return slow / bare - 1, calls


def main():
    met = []
    print(
        f"Resident memory from 100,000 to 1,000,000 records (target: under {MEMORY_TARGET_MB} MB)"
    )
    for stuck in (False, True):
        grown = in_a_new_process(growth_mb, stuck)
        print(f"  TensorBoard{' and a stuck sink' if stuck else '':18} {grown:+.1f} MB")
        met.append(grown < MEMORY_TARGET_MB)
    with tempfile.TemporaryDirectory() as folder:
        write_run(folder, 100_000, 2)
        grown = in_a_new_process(rewind_mb, folder)
    print(f"A rewind of 100,000 records, two a step, with TensorBoard: {grown:+.1f} MB at its peak")
    took = resume_seconds()
    print(f"Resuming 1,000,000 records: {took * 1e3:.0f} ms (target: under {RESUME_TARGET:.0f} s)")
    met += [grown < MEMORY_TARGET_MB, took < RESUME_TARGET]
    added, calls = slowdown()
    print(
        f"1,000 steps of 10 ms, 50 ms a write: {added:+.2%} (target: under {SLOWDOWN_TARGET:.0%})"
    )
    print(
        f"  Inside log: {sum(calls) * 1e3:.0f} ms, or {sum(calls) / 10:.2%}; "
        f"{sum(calls[:2]) * 1e3:.0f} ms in the first two calls, "
        f"and a median of {statistics.median(calls) * 1e6:.0f} µs"
    )
    return 0 if all(met) and added < SLOWDOWN_TARGET else 1


if __name__ == "__main__":
    sys.exit(main())
