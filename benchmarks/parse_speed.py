"""The reader's cost for other tools' text, odd journals, long runs and a folder with a data set.

Each reading is a fresh process with an empty cache, and is measured in CPU time over all threads.
Imports are left out of the time and counted in the memory. Contenders take turns.
"""

import argparse
import json
import os
import random
import resource
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

import polars as pl
import torch
from read_speed import IMPORTS, write_run
from rows import make_rows

import steplog

MEASURE = """
{imports}
import json, re, sys, time
path = sys.argv[1]
start = time.process_time()
rows = ({call}).height
seconds = time.process_time() - start
peak = re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1]
print(json.dumps({{"seconds": seconds, "rows": rows, "megabytes": int(peak) * 1024 / 1e6}}))
"""
SERIES = "steplog.load_run(path).series('loss')"
HISTORY = "steplog.load_run(path).history()"
KEYS = list(make_rows(1)[0])
SCHEMA = f"{{'step': polars.Int64, **dict.fromkeys({KEYS}, polars.Float64)}}"
APPENDED_TARGET = 0.25  # of the first reading; what is left is the reading of the cache
LISTING_TARGET = 1.25


def measure(call, path, rows, cache=None):
    """The figures of one reading, which must give so many rows."""
    with tempfile.TemporaryDirectory() as empty:
        command = [sys.executable, "-c", MEASURE.format(imports=IMPORTS, call=call), path]
        environment = os.environ | {"STEPLOG_CACHE_DIR": str(cache or empty)}
        found = json.loads(subprocess.check_output(command, env=environment))
    assert found["rows"] == rows, (call, found, rows)
    return found


def report(name, ratios, target):
    ratio = statistics.median(ratios)
    spread = f"({min(ratios):.2f} to {max(ratios):.2f})"
    verdict = "" if ratio <= target else "  MISSED"
    print(f"  {name:58} {ratio:6.2f} {spread:16} target {target}{verdict}", flush=True)
    return ratio <= target


def frame(rows):
    own = pl.DataFrame(make_rows(min(rows, 50_000))).sample(rows, with_replacement=True, seed=0)
    return own.with_row_index("step")


def csv(folder, scale, rounds):
    rows, path = int(500_000 * scale), folder / "metrics.csv"
    print(f"A CSV of {rows:,} rows and 11 columns")
    cold, appended = [], []
    for number in range(rounds):
        frame(rows).write_csv(path)
        cache = folder / f"cache-{number}"
        floor = measure(f"polars.read_csv(path, schema={SCHEMA})", path, rows)["seconds"]
        first = measure(HISTORY, path, rows, cache)["seconds"]
        with path.open("a") as file:
            file.write(f"{rows}{',0.5' * len(KEYS)}\n")
        cold.append(first / floor)
        appended.append(measure(SERIES, path, rows + 1, cache)["seconds"] / first)
    yield report("history(), to pl.read_csv", cold, 4)
    yield report("one series after one more row, to that history()", appended, APPENDED_TARGET)


def jsonl(folder, scale, rounds):
    rows, path = int(300_000 * scale), folder / "log.jsonl"
    print(f"Another tool's JSON lines, {rows:,} rows")
    path.write_text("".join(json.dumps(row) + "\n" for row in frame(rows).iter_rows(named=True)))
    calls = HISTORY, f"polars.read_ndjson(path, schema={SCHEMA})"
    found = [[measure(call, path, rows)["seconds"] for call in calls] for _ in range(rounds)]
    yield report("history(), to pl.read_ndjson", [own / floor for own, floor in found], 3)


def journals(folder, scale, rounds):
    """Each is about 200 MB."""
    rng, rows = random.Random(0), make_rows(10_000)
    norms = [f"grad_norm/layers.{number}.weight" for number in range(3000)]
    tasks = ["loss", *(f"task_{number}" for number in range(1, 500))]

    def plain(step):
        return rows[step % len(rows)]

    def with_norms(step):
        return plain(step) | {key: rng.random() for key in (norms if step % 100 == 0 else ())}

    shapes = {
        "plain": (500_000, plain),
        "a string in each record": (500_000, lambda step: plain(step) | {"note": f"part {step}"}),
        "3,000 more numbers on every 100th step": (100_000, with_norms),
        "500 keys, of which each record has one": (
            1_600_000,
            lambda step: {tasks[step * 7 % 500]: rng.random()},
        ),
    }
    runs = {}
    for name, (records, values) in shapes.items():
        records = int(records * scale) // 500 * 500
        with steplog.init(folder, progress=None, system=False) as run:
            for step in range(records):
                run.log(values(step), step)
        runs[name] = run.dir, records if "loss" in values(1) else records // 500
    records = int(14_000 * scale)
    runs["watch on 750 tensors: 3,000 more keys, half histograms"] = (
        watched(folder, records, plain),
        records,
    )
    print("One series of a journal, per byte, to a plain journal")
    costs = {name: [] for name in runs}
    for _ in range(rounds):
        for name, (path, points) in runs.items():
            size = (path / "metrics.jsonl").stat().st_size
            costs[name].append(measure(SERIES, path, points)["seconds"] / size)
    base = costs.pop("plain")
    print(f"  a plain journal takes {statistics.median(base) * 1e9:.1f} ns a byte")
    for name, own in costs.items():
        yield report(name, [cost / usual for cost, usual in zip(own, base, strict=True)], 2)


def watched(folder, records, values):
    model = torch.nn.ParameterList(torch.randn(256) for _ in range(750))
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    with steplog.init(folder, progress=None, system=False) as run:
        run.watch(model, every=1)
        for step in range(records):
            if step % 100 == 0:
                for parameter in model:
                    parameter.grad = torch.randn(256)
                optimizer.step()
            run.log(values(step), step)
    return run.dir


def memory(folder, scale, rounds):
    print("Peak memory for one series")
    peaks = []
    for records in (int(count * scale) for count in (100_000, 1_000_000, 10_000_000)):
        path = write_run(folder, str(records), records)
        peaks.append([measure(SERIES, path, records)["megabytes"] for _ in range(min(rounds, 3))])
        print(f"  {records:,} records: {max(peaks[-1]):.0f} MB")
    ratios = [more / fewer for fewer, more in zip(*peaks[:2], strict=True)]
    yield report("the second to the first", ratios, 2)
    yield report("the third, in MB", [max(peaks[2])], 600)


def listing(folder, scale, rounds):
    count = int(200_000 * scale)
    print(f"steplog ls on 10 runs beside a data set of {count:,} files, to the same without")
    layouts = {
        "none": None,
        "one folder of images": "images/{n:07}.jpg",
        "1,000 class folders of images": "train/n{folder:04}/{n:07}.jpg",
        "1,000 folders of .txt and .json labels": "labels/{folder:04}/{n:07}.{label}",
    }
    projects = {name: folder / str(number) for number, name in enumerate(layouts)}
    for name, layout in layouts.items():
        for number in range(10):
            write_run(projects[name] / "runs", f"run-{number}", 200, seed=number)
        for n in range(count if layout else 0):
            label = "txt" if n // 1000 % 2 else "json"
            path = projects[name] / "data" / layout.format(n=n, folder=n % 1000, label=label)
            if n < 1000:
                path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text('{"class": 3}\n' if label == "json" else "3 0.5 0.5 0.2 0.1\n")
    costs = {name: [] for name in layouts}
    for _ in range(rounds):
        for name, project in projects.items():
            costs[name].append(ls(project))
    base = costs.pop("none")
    print(f"  without it, the whole command takes {statistics.median(base):.2f} s")
    for name, own in costs.items():
        ratios = [cost / usual for cost, usual in zip(own, base, strict=True)]
        yield report(name, ratios, LISTING_TARGET)


def ls(project):
    def spent():
        return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])

    with tempfile.TemporaryDirectory() as cache:
        start, command = spent(), [sys.executable, "-m", "steplog", "ls", project]
        shown = subprocess.check_output(command, env=os.environ | {"STEPLOG_CACHE_DIR": cache})
    assert all(b"run-%d" % number in shown for number in range(10)), shown
    return spent() - start


def main():
    cases = {case.__name__: case for case in (csv, jsonl, journals, memory, listing)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="*", choices=cases, default=list(cases))
    parser.add_argument("--scale", type=float, default=1, help="of every size")
    parser.add_argument("--rounds", type=int, default=5)
    args = parser.parse_args()
    met = []
    for name in args.only:
        with tempfile.TemporaryDirectory() as folder:
            met += cases[name](Path(folder), args.scale, args.rounds)
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
