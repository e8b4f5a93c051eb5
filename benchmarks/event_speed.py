"""Reading a SummaryWriter's event file, beside TensorBoard's EventAccumulator with sampling off.

Each reading is done by a process of its own, with an empty cache. Imports are not timed.
"""

import argparse
import json
import os
import random
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

SPEED_TARGET = 3
GROWTH_TARGET = 12  # ten times the data, with room for noise
TAGS = [f"metric/{number}" for number in range(10)]


def write(folder, steps):
    from torch.utils.tensorboard import SummaryWriter

    numbers = random.Random(0)
    with SummaryWriter(folder, max_queue=10_000) as writer:
        for step in range(steps):
            for tag in TAGS:
                writer.add_scalar(tag, numbers.random(), step)


def enlarge(source, folder, steps, times):
    """The same records at later steps. SummaryWriter would take minutes to write as many."""
    from steplog.codecs.tfevents import Event, frame
    from steplog.read.formats.tensorboard.framing import Records

    (path,) = Path(source).iterdir()
    header, *events = (Event.FromString(payload) for _, payload in Records(path, 0, print))
    Path(folder).mkdir()
    with Path(folder, path.name).open("wb") as file:
        file.write(frame(header))
        for _ in range(times):
            for event in events:
                file.write(frame(event))
                event.step += steps


def with_steplog():
    import steplog
    import steplog.read.formats.tensorboard.events
    import steplog.read.join

    def read(folder):
        run = steplog.load_run(folder)
        return [run.series(tag)["value"] for tag in TAGS]

    return read


def with_tensorboard():
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    def read(folder):
        events = EventAccumulator(folder, size_guidance={"scalars": 0}).Reload()
        return [[point.value for point in events.Scalars(tag)] for tag in TAGS]

    return read


READERS = {"steplog": with_steplog, "EventAccumulator": with_tensorboard}


def peak_mib():
    """Of this process alone. On Linux, getrusage would count the parent's peak too."""
    status = Path("/proc/self/status")
    if status.exists():
        return int(status.read_text().split("VmHWM:")[1].split()[0]) / 2**10
    import resource

    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20


def child(reader, folder):
    read = READERS[reader]()
    before, start = peak_mib(), time.perf_counter()
    series = read(folder)
    figures = {"seconds": time.perf_counter() - start, "mib": peak_mib() - before}
    print(json.dumps(figures | {"found": [(len(each), each[0], each[-1]) for each in series]}))


def measure(reader, folder):
    with tempfile.TemporaryDirectory() as cache:
        command = [sys.executable, __file__, "--child", reader, folder]
        environment = os.environ | {"STEPLOG_CACHE_DIR": cache}
        done = subprocess.run(command, env=environment, check=True, stdout=subprocess.PIPE)
    return json.loads(done.stdout)


def median(results, figure):
    return statistics.median(result[figure] for result in results)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=10_000)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--child", nargs=2, help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.child:
        return child(*args.child)
    with tempfile.TemporaryDirectory() as root:
        usual, large = f"{root}/usual", f"{root}/large"
        write(usual, args.steps)
        enlarge(usual, large, args.steps, 10)
        size = sum(path.stat().st_size for path in Path(usual).iterdir()) / 2**20
        jobs = [("EventAccumulator", usual), ("steplog", usual), ("steplog", large)]
        rounds = [[measure(*job) for job in jobs] for _ in range(args.rounds)]
    theirs, ours, tenfold = zip(*rounds, strict=True)
    assert ours[0]["found"] == theirs[0]["found"]
    assert {count for count, _, _ in tenfold[0]["found"]} == {10 * args.steps}
    print(f"Events: {args.steps * len(TAGS):,} scalars in {size:.1f} MiB, median of {args.rounds}")
    for name, each in (("EventAccumulator", theirs), ("steplog", ours), ("steplog, 10x", tenfold)):
        print(f"  {name:17} {median(each, 'seconds'):6.2f} s {median(each, 'mib'):6.0f} MiB added")
    ratios = [slow["seconds"] / fast["seconds"] for slow, fast, _ in rounds]
    ratio, spread = statistics.median(ratios), f"{min(ratios):.1f} to {max(ratios):.1f}"
    print(f"  ratio             {ratio:6.1f} ({spread}), target {SPEED_TARGET} or more")
    growth = [median(tenfold, figure) / median(ours, figure) for figure in ("seconds", "mib")]
    print(f"  ten times the data takes {growth[0]:.1f}x the time and {growth[1]:.1f}x the memory")
    return 0 if ratio >= SPEED_TARGET and max(growth) <= GROWTH_TARGET else 1


if __name__ == "__main__":
    sys.exit(main())
