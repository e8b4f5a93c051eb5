"""steplog beside its peers: calls, time per record, start-up, size, and records lost to a kill.

Every measurement is a fresh process. Rounds go through all loggers in turn, and give medians.
"""

import argparse
import json
import random
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from loggers import LOGGERS, PEERS, in_own_process

CASES = [(10, "floats"), (10, "tensors"), (1000, "floats"), (1000, "tensors")]
SECONDS = 2.0
BEFORE_KILL = (500, 0.01)  # records, and the seconds between them
BACKLOG = 200_000


def make_rows(keys, kind):
    rng, names = random.Random(0), ["loss", *(f"metric_{n}" for n in range(1, keys))]
    make = __import__("torch").tensor if kind == "tensors" else float
    return [{name: make(rng.random()) for name in names} for _ in range(20_000 // keys)]


def child(folder, name, task, keys="10", kind="floats"):
    rows, clock, calls = make_rows(int(keys), kind), time.perf_counter, []
    began = clock()
    logger = LOGGERS[name](Path(folder, "run"))
    start, log, step = clock(), logger.log, 0
    if task == "kill":
        for step in range(BEFORE_KILL[0]):
            time.sleep(BEFORE_KILL[1])
            log(rows[step % len(rows)], step)
        Path(folder, "logged").touch()
        time.sleep(60)
    for step in range(BACKLOG if task == "behind" else 0):
        log(rows[step % len(rows)], step)
    until = clock() + (0 if task == "start" else SECONDS)
    while (before := clock()) < until:
        step += 1
        log(rows[step % len(rows)], step)
        calls.append(clock() - before)
        if task == "behind":
            time.sleep(0.002)
    logger.close()
    result = {"start": start - began}
    if calls:
        ordered = sorted(calls)
        result |= {"median": ordered[len(calls) // 2], "p99": ordered[len(calls) * 99 // 100]}
        result |= {"record": (clock() - start) / len(calls), "records": len(calls)}
    Path(folder, "result").write_text(json.dumps(result))


def measure(*arguments):
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        if subprocess.run(**in_own_process(__file__, folder, *arguments), check=False).returncode:
            sys.exit((folder / "output").read_text())
        result = json.loads((folder / "result").read_text())
        size = sum(path.lstat().st_size for path in (folder / "run").rglob("*") if path.is_file())
        return result | {"bytes": size / result.get("records", 1)}


def lost_to_a_kill(logger):
    """As a scheduler does it: the job, and any helper process that it started."""
    import psutil

    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        with subprocess.Popen(**in_own_process(__file__, folder, logger, "kill")) as job:
            while not (folder / "logged").exists():
                if job.poll() is not None:
                    sys.exit((folder / "output").read_text())
                time.sleep(0.002)
            process = psutil.Process(job.pid)
            for each in [*process.children(recursive=True), process]:
                each.kill()
        return BEFORE_KILL[0] - LOGGERS[logger].stored(folder / "run")


def medians(rounds, *arguments, names=LOGGERS):
    found = [{name: measure(name, *arguments) for name in names} for _ in range(rounds)]
    return {
        n: {k: statistics.median(each[n][k] for each in found) for k in found[0][n]} for n in names
    }


def target(text, ratio, met):
    print(f"  {text}: {ratio:.2f}{'' if met else '  MISSED'}")
    return met


def records(rounds, keys, kind):
    found = medians(rounds, "log", keys, kind)
    print(f"\n{keys:,} {kind} a record, logged for {SECONDS:g} s; µs")
    print(f"  {'':22}{'median':>10}{'99th':>10}{'with close':>12}{'bytes':>9}{'records':>9}")
    for name, row in found.items():
        times = "".join(
            f"{row[k] * 1e6:{w},.1f}" for k, w in (("median", 10), ("p99", 10), ("record", 12))
        )
        print(f"  {name:22}{times}{row['bytes']:9,.0f}{row['records']:9,.0f}")
    each = {name: row["record"] for name, row in found.items()}
    floor, peer = each["steplog"] / each["the floor"], min(map(each.get, PEERS)) / each["steplog"]
    board = each["SummaryWriter"] / each["steplog + TensorBoard"]
    return [
        target("steplog to the floor (at most 1.5)", floor, floor <= 1.5),
        target("the fastest peer to steplog (at least 2)", peer, peer >= 2),
        target("SummaryWriter to steplog with TensorBoard (at least 40)", board, board >= 40),
    ]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    rounds = parser.parse_args().rounds
    met = [flag for case in CASES for flag in records(rounds, *case)]

    behind = medians(rounds, "behind", names=["steplog", "steplog + TensorBoard"])
    print(f"\nCalls 2 ms apart, right after a burst of {BACKLOG:,} records; µs, median and 99th")
    for name, row in behind.items():
        print(f"  {name:22}{row['median'] * 1e6:10,.1f}{row['p99'] * 1e6:10,.1f}")

    started = medians(rounds, "start")
    print(f"\nImport and open, in ms; records lost to kill -9, of {BEFORE_KILL[0]} at 100 a second")
    for name, row in started.items():
        print(f"  {name:22}{row['start'] * 1000:10,.0f}{lost_to_a_kill(name):10,}")
    share = started["steplog"]["start"] / started["W&B offline"]["start"]
    met.append(target("steplog's start to W&B's (at most 0.1)", share, share <= 0.1))
    return 0 if all(met) else 1


if __name__ == "__main__":
    if sys.argv[1:2] == ["--child"]:
        child(*sys.argv[2:])
        sys.exit()
    sys.exit(main())
