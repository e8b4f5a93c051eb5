"""Time per record, including the close, as a ratio to the floor measured in the same run.

The floor is a bare loop that writes the same line with `orjson.dumps` and one `os.write`, and
fsyncs once at the end. Rounds alternate between the contenders, and medians are reported.
"""

import argparse
import os
import random
import statistics
import sys
import tempfile
import time
from datetime import UTC, datetime
from pathlib import Path

import orjson

import steplog

TARGET = 1.5


def floor(folder, rows):
    fd = os.open(folder / "metrics.jsonl", os.O_WRONLY | os.O_CREAT | os.O_APPEND)
    dumps, write, now, clock = orjson.dumps, os.write, datetime.now, time.monotonic
    newline = orjson.OPT_APPEND_NEWLINE
    start = clock()
    for step, metrics in enumerate(rows):
        record = {
            "type": "train",
            "step": step,
            **metrics,
            "timestamp": now(UTC),
            "elapsed": round(clock() - start, 6),
        }
        write(fd, dumps(record, option=newline))
    os.fsync(fd)
    os.close(fd)
    return clock() - start


def with_steplog(folder, rows, **arguments):
    run = steplog.init(folder, name="run", **arguments)
    start = time.monotonic()
    for step, metrics in enumerate(rows):
        run.log(metrics, step=step)
    run.close()
    return time.monotonic() - start


def make_rows(count, keys=10):
    rng = random.Random(0)
    names = ["loss", *(f"metric_{number}" for number in range(1, keys))]
    return [{name: rng.random() for name in names} for _ in range(count)]


def race(contenders, rows, rounds):
    """Each contender's microseconds per record, round by round."""
    times = {name: [] for name in contenders}
    for _ in range(rounds):
        for name, contender in contenders.items():
            with tempfile.TemporaryDirectory() as folder:
                times[name].append(contender(Path(folder), rows) / len(rows) * 1e6)
    return times


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--records", type=int, default=100_000)
    parser.add_argument("--rounds", type=int, default=9)
    args = parser.parse_args()
    for variable in ("STEPLOG_SINKS", "TENSORBOARD_LOG_PATH"):
        os.environ.pop(variable, None)

    with tempfile.TemporaryFile("w") as sys.stderr:  # progress is on, as it is by default
        times = race(
            {"floor": floor, "steplog": with_steplog}, make_rows(args.records), args.rounds
        )
    sys.stderr = sys.__stderr__
    ratios = [ours / bare for ours, bare in zip(times["steplog"], times["floor"], strict=True)]
    ratio = statistics.median(ratios)
    print(f"{args.records:,} records of ten floats, median of {args.rounds} rounds")
    for name, rounds in times.items():
        print(f"  {name:8} {statistics.median(rounds):6.2f} µs a record")
    print(f"  ratio    {ratio:6.2f} ({min(ratios):.2f} to {max(ratios):.2f}), target {TARGET}")
    return 0 if ratio <= TARGET else 1


if __name__ == "__main__":
    sys.exit(main())
