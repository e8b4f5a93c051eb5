"""What sinks cost: TensorBoard beside torch's SummaryWriter, and `log()` with every sink on."""

import argparse
import functools
import os
import statistics
import sys
import tempfile
import time

from torch.utils.tensorboard import SummaryWriter
from write_speed import make_rows, race, with_steplog

import steplog
from steplog.sinks import MLflowSink, WandBSink

TENSORBOARD_TARGET = 40
CALL_TARGET = 2
RECORDS_A_SECOND = 100


def summary_writer(folder, rows):
    writer = SummaryWriter(folder)
    start = time.monotonic()
    for step, metrics in enumerate(rows):
        for key, value in metrics.items():
            writer.add_scalar(key, value, step)
    writer.close()
    return time.monotonic() - start


def tensorboard(records, rounds):
    ours = functools.partial(with_steplog, sinks=["tensorboard"], progress=None, strict=True)
    times = race({"SummaryWriter": summary_writer, "steplog": ours}, make_rows(records), rounds)
    ratios = [theirs / mine for theirs, mine in zip(*times.values(), strict=True)]
    ratio = statistics.median(ratios)
    print(
        f"TensorBoard: {records:,} records of ten floats and the close, median of {rounds} rounds"
    )
    for name, each in times.items():
        print(f"  {name:14} {statistics.median(each):8.1f} µs a record")
    spread = f"{min(ratios):.0f} to {max(ratios):.0f}"
    print(f"  ratio          {ratio:8.1f} ({spread}), target {TENSORBOARD_TARGET} or more")
    return ratio >= TENSORBOARD_TARGET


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
    met = [tensorboard(10_000, args.rounds), calls(1000, args.rounds)]
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
