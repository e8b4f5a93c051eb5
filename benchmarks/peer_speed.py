"""steplog beside its peers: calls, time per record, start-up, size, and records lost to a kill.

Each logger has a process of its own. A round goes through them in turn, and a ratio is the median
of the rounds' own ratios, so that the machine's drift cancels.
"""

import argparse
import contextlib
import os
import random
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil
from loggers import LOGGERS, OURS, PEERS, environment, own_process
from rows import make_rows

CASES = [(10, "floats"), (10, "tensors"), (1000, "floats"), (1000, "tensors")]
SECONDS = 1.0
KILLED_AFTER = random.Random(0).sample(range(100, 400), 5)  # records, at 100 a second
BACKLOG = 200_000
STARTS = {
    "steplog": "import steplog; steplog.init('run')",
    "steplog + TensorBoard": "import steplog; steplog.init('run', sinks=['tensorboard'])",
    "Lightning CSVLogger": "from lightning.fabric.loggers import CSVLogger as C; C('.').experiment",
    "SummaryWriter": "from torch.utils.tensorboard import SummaryWriter as S; S('run')",
    "W&B offline": "import wandb; wandb.init(mode='offline')",
    "Trackio": "import trackio; trackio.init(project='bench')",
    "MLflow on SQLite": "import mlflow as m; m.set_tracking_uri('sqlite:///m.db'); m.start_run()",
}


def size_below(folder):
    return sum(path.lstat().st_size for path in folder.rglob("*") if path.is_file())


def burst(name, keys, kind, seconds, backlog=0, pause=0):
    """Open a run, log for `seconds` and close it. Times are in µs."""
    rows = make_rows(
        20_000 // keys, keys, __import__("torch").tensor if kind == "tensors" else float
    )
    folder, clock, calls = Path(tempfile.mkdtemp(dir="run")).resolve(), time.perf_counter, []
    size = size_below(folder.parent)  # Trackio has one database for all runs
    logger = LOGGERS[name](folder)
    log, step, start = logger.log, 0, clock()
    for step in range(backlog):
        log(rows[step % len(rows)], step)
    until = clock() + seconds
    while (before := clock()) < until:
        step += 1
        log(rows[step % len(rows)], step)
        calls.append(clock() - before)
        if pause:
            time.sleep(pause)
    logger.close()
    took, size, count = clock() - start, size_below(folder.parent) - size, len(calls)
    if name in OURS:
        logger.verify(folder, backlog + count)
    shutil.rmtree(folder)
    os.sync()  # or the next logger's fsync would pay for this one's files
    if not calls:
        return {"bytes": size}
    calls.sort()
    times = {"median": calls[count // 2], "p99": calls[count * 99 // 100], "record": took / count}
    return {key: each * 1e6 for key, each in times.items()} | {"bytes": size, "records": count}


def rounds_of(processes, rounds, *arguments):
    """By logger, each round's result."""
    found = {name: [] for name in processes}
    for _ in range(rounds):
        for name, process in processes.items():
            found[name].append(process.submit(burst, name, *arguments).result())
    return found


def median(results, key):
    return statistics.median(each[key] for each in results)


def target(text, above, below, limit, at_least):
    ratios = [a / b for a, b in zip(above, below, strict=True)]
    ratio = statistics.median(ratios)
    met = ratio >= limit if at_least else ratio <= limit
    wanted = f"target: at {'least' if at_least else 'most'} {limit}{'' if met else ', MISSED'}"
    print(f"  {text}: {ratio:.2f} ({min(ratios):.2f} to {max(ratios):.2f}; {wanted})", flush=True)
    return met


def records(processes, rounds, keys, kind):
    empty = rounds_of(processes, 2, keys, kind, 0)
    found = rounds_of(processes, rounds, keys, kind, SECONDS)
    print(f"\n{keys:,} {kind} a record, {rounds} rounds of {SECONDS:g} s; µs, and bytes a record")
    print(f"  {'':22}{'median':>12}{'99th':>12}{'with close':>12}{'bytes':>9}{'records':>9}")
    for name, results in found.items():
        times = "".join(f"{median(results, key):12,.1f}" for key in ("median", "p99", "record"))
        fixed = empty[name][-1]["bytes"]
        size = statistics.median((each["bytes"] - fixed) / each["records"] for each in results)
        print(f"  {name:22}{times}{size:9,.0f}{median(results, 'records'):9,.0f}")
    each = {name: [result["record"] for result in results] for name, results in found.items()}
    ours, with_board = (each[name] for name in OURS)
    fastest = min(PEERS, key=lambda name: statistics.median(each[name]))
    return [
        target("steplog to the floor", ours, each["the floor"], 1.5, False),
        target(f"{fastest}, the fastest peer, to steplog", each[fastest], ours, 2, True),
        target(
            "SummaryWriter to steplog + TensorBoard", each["SummaryWriter"], with_board, 40, True
        ),
    ]


def catching_up(processes, rounds):
    found = rounds_of(
        {n: processes[n] for n in OURS}, rounds, 10, "floats", SECONDS, BACKLOG, 0.002
    )
    print(f"\nCalls 2 ms apart, right after a burst of {BACKLOG:,} records; µs, median and 99th")
    for name, results in found.items():
        print(f"  {name:22}{median(results, 'median'):12,.1f}{median(results, 'p99'):12,.1f}")


def start_ms(code):
    """In a new interpreter, which has imported nothing else."""
    timed = f"import time; t = time.perf_counter(); {code}; t = time.perf_counter() - t"
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, "-c", f"{timed}; print(t, file=open('result', 'w'))"]
        subprocess.run(
            command, cwd=folder, env=environment(folder), capture_output=True, check=True
        )
        return float(Path(folder, "result").read_text()) * 1000


def log_and_wait(name, count):
    rows, logger = make_rows(count), LOGGERS[name](Path("run").resolve())
    for step, row in enumerate(rows):
        time.sleep(0.01)
        logger.log(row, step)
    Path("logged").touch()
    time.sleep(60)


def lost_to_a_kill(name, count):
    """As a scheduler does it: the job, and any helper process that it started."""
    with own_process() as (process, folder):
        job = psutil.Process(process.submit(os.getpid).result())
        logging = process.submit(log_and_wait, name, count)
        while not (folder / "logged").exists():
            if logging.done():
                logging.result()
            time.sleep(0.002)
        for each in [job, *job.children(recursive=True)]:
            each.kill()
        return count - LOGGERS[name].stored(folder / "run")


def starts_and_kills(rounds):
    found = {name: [] for name in STARTS}
    for _ in range(rounds):
        for name, code in STARTS.items():
            found[name].append(start_ms(code))
    print(f"\nImport and open, in ms; records lost to kill -9 after {sorted(KILLED_AFTER)} records")
    lost = {name: [lost_to_a_kill(name, count) for count in KILLED_AFTER] for name in found}
    for name, times in found.items():
        span = " to ".join(map(str, sorted({min(lost[name]), max(lost[name])})))
        print(f"  {name:22}{statistics.median(times):12,.0f}{span:>12}")
    quick = target("steplog's start to W&B's", found["steplog"], found["W&B offline"], 0.1, False)
    return quick and not any(any(lost[name]) for name in OURS)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=7)
    rounds = parser.parse_args().rounds
    with contextlib.ExitStack() as stack:
        processes = {name: stack.enter_context(own_process())[0] for name in LOGGERS}
        met = [flag for case in CASES for flag in records(processes, rounds, *case)]
        catching_up(processes, min(rounds, 3))
    return 0 if starts_and_kills(min(rounds, 5)) and all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
