"""What a `log` call takes with every sink on, against none."""

import argparse
import os
import statistics
import sys
import tempfile
import time

from rows import make_rows

import steplog
from steplog.sinks import MLflowSink, WandBSink

CALL_TARGET = 2
RECORDS_A_SECOND = 100


def paced_calls(rows, with_sinks):
    """The microseconds that each `log` call takes, in a loop that sleeps between them."""
    with tempfile.TemporaryDirectory() as folder:
        mlflow = MLflowSink(f"sqlite:///{folder}/mlflow.db", required=True)
        sinks = ["tensorboard", "dllogger", WandBSink(required=True), mlflow] if with_sinks else []
        times = []
        with steplog.init(folder, sinks=sinks, progress=None, strict=True) as run:
            for step, metrics in enumerate(rows):
                time.sleep(1 / RECORDS_A_SECOND)
                start = time.perf_counter()
                run.log(metrics, step=step)
                times.append((time.perf_counter() - start) * 1e6)
    return times


def calls(records, rounds):
    rows, times = make_rows(records), {"no sink": [], "all four": []}
    for _ in range(rounds):
        for name, each in times.items():
            each += paced_calls(rows, with_sinks=name != "no sink")
    print(f"log() at {RECORDS_A_SECOND} records a second: {rounds} rounds of {records:,} calls")
    print(f"  {'µs':14} {'median':>8} {'mean':>8} {'99th':>8}")
    figures = [
        (statistics.median(each), statistics.mean(each), statistics.quantiles(each, n=100)[98])
        for each in times.values()
    ]
    ratios = [on / off for off, on in zip(*figures, strict=True)]
    for name, row in zip([*times, "ratio"], [*figures, ratios], strict=True):
        print(f"  {name:14}", *(f"{figure:8.1f}" for figure in row))
    print(f"  target: a median of at most {CALL_TARGET} times")
    return ratios[0] <= CALL_TARGET


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    args = parser.parse_args()
    os.environ.pop("TENSORBOARD_LOG_PATH", None)
    os.environ |= {"WANDB_MODE": "offline", "WANDB_ERROR_REPORTING": "false"}
    os.environ |= {"MLFLOW_DISABLE_TELEMETRY": "true", "MLFLOW_LOGGING_LEVEL": "WARNING"}
    return 0 if calls(1000, args.rounds) else 1


if __name__ == "__main__":
    sys.exit(main())
