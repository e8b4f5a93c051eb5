"""Reading a journal, against a `json.loads` loop; and `ls` on 1,000 runs against 10.

Each reading is a fresh process. Imports are left out of its time and counted in its memory.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from rows import make_rows

import steplog

GROWTH_TARGET = 1.2  # no faster than the data, with room for noise
READERS = {
    "loop": "[json.loads(line) and None for line in open(path + '/metrics.jsonl')]",
    "steplog": "steplog.load_run(path).history()",
}
IMPORTS = """
import importlib, pkgutil, polars, steplog.read
for module in pkgutil.walk_packages(steplog.read.__path__, "steplog.read."):
    importlib.import_module(module.name)
steplog.load_run
"""
MEASURE = """
import json, sys, threading, time, psutil
path, process, peak = sys.argv[1], psutil.Process(), [0]
def sample():
    while True:
        peak[0] = max(peak[0], process.memory_info().rss)
        time.sleep(0.02)
threading.Thread(target=sample, daemon=True).start()
start = time.perf_counter()
result = {}
print(json.dumps([time.perf_counter() - start, max(peak[0], process.memory_info().rss)]))
"""


def write_run(folder, name, records, **config):
    rows = make_rows(min(records, 10_000))
    with steplog.init(folder, name=name, config=config, progress=None, system=False) as run:
        for step in range(records):
            run.log(rows[step % len(rows)], step)
    return run.dir


def read(reader, path, cache):
    command = [sys.executable, "-c", IMPORTS + MEASURE.format(READERS[reader]), path]
    return json.loads(
        subprocess.check_output(command, env=os.environ | {"STEPLOG_CACHE_DIR": cache})
    )


def journal(folder, records, rounds):
    path = write_run(folder, "long", records)
    size, found = (path / "metrics.jsonl").stat().st_size, []
    for _ in range(rounds):
        with tempfile.TemporaryDirectory() as cache:
            found.append([read(reader, path, cache) for reader in ("loop", "steplog", "steplog")])
    loop, cold, warm = (statistics.median(each[n][0] for each in found) for n in range(3))
    ratios = [statistics.median(each[0][0] / each[n][0] for each in found) for n in (1, 2)]
    memory = max(each[1][1] for each in found) / size
    print(f"{records:,} records of ten keys, {size / 1e6:,.0f} MB, median of {rounds} rounds")
    print(f"  json.loads loop {loop:7.2f} s")
    print(f"  cold            {cold:7.2f} s  {ratios[0]:5.1f} times faster (target 4)")
    print(f"  cached          {warm:7.2f} s  {ratios[1]:5.1f} times faster (target 50)")
    print(f"  peak memory     {memory:7.2f} times the file (target: under 2)")
    return ratios[0] >= 4 and ratios[1] >= 50 and memory < 2, cold / records


def listing(folder, rounds):
    for count in (10, 1000):
        for number in range(count):
            write_run(folder / str(count), f"run-{number}", 200, lr=number / 1000, seed=number % 3)
    times = {10: [], 1000: []}
    environment = os.environ | {"STEPLOG_CACHE_DIR": str(folder / "cache")}
    for _ in range(rounds + 1):
        for count, own in times.items():
            start = time.perf_counter()
            command = [sys.executable, "-m", "steplog", "ls", folder / str(count)]
            subprocess.run(command, env=environment, check=True, capture_output=True)
            own.append(time.perf_counter() - start)
    few, many = (statistics.median(own[1:]) for own in times.values())
    print(f"steplog ls, whole command, median of {rounds} rounds after the first")
    for count, own in times.items():
        print(
            f"  {count:5,} runs {statistics.median(own[1:]):.2f} s (the first time {own[0]:.2f} s)"
        )
    print(f"  {many / few:.2f} times as long (target 3), {(many - few) / 990 * 1000:.2f} ms a run")
    return many <= 3 * few


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--records", type=int, nargs="*", default=[1_000_000, 10_000_000])
    args = parser.parse_args()
    met, a_record = [], []
    for number, records in enumerate(args.records):
        with tempfile.TemporaryDirectory() as folder:
            in_time, seconds = journal(Path(folder), records, 3 if number else 5)
        a_record.append(seconds)
        growth = seconds / a_record[0]
        if number:
            print(f"  a record takes {growth:.2f} times as long as above (target {GROWTH_TARGET})")
        met.append(in_time and growth <= GROWTH_TARGET)
    with tempfile.TemporaryDirectory() as folder:
        met.append(listing(Path(folder), 7))
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
