"""What logging every step adds to a real PyTorch loop, whose steps take about 20 ms.

Each logger has a process with an open run, and they take turns. A shared machine's speed drifts by
more than the effect within a second, so a turn pairs short blocks of logged and unlogged steps, in
random order. Work that a logger does on a timer falls on both. So the turn then logs every step,
and takes the other threads' CPU time. The total is the sum, as if they stopped the loop.
"""

import argparse
import contextlib
import functools
import os
import random
import statistics
import subprocess
import sys
import time
from pathlib import Path

from loggers import LOGGERS, OURS, PEERS, own_process

JUDGED = "steplog + TensorBoard"
ON_A_TERMINAL = "  on a terminal"
TARGET = 0.01
STEP_SECONDS = 0.02
BLOCK = 2
PAIRS = 50


def make_step(batch):
    import torch
    from torch import nn

    torch.manual_seed(0)
    model = nn.Sequential(
        nn.Linear(256, 512), nn.GELU(), nn.Linear(512, 512), nn.GELU(), nn.Linear(512, 10)
    )
    optimizer = torch.optim.SGD(model.parameters(), lr=1e-4)
    x, y = torch.randn(batch, 256), torch.randint(10, (batch,))

    def step():
        logits = model(x)
        loss = nn.functional.cross_entropy(logits, y)
        optimizer.zero_grad()
        loss.backward()
        norm = nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        accuracy = (logits.argmax(dim=1) == y).float().mean()
        return {"loss": loss.detach(), "grad_norm": norm, "accuracy": accuracy, "lr": 1e-4}

    return step


class Loop:
    def __init__(self, name, batch):
        self.step, self.folder, self.logged = make_step(batch), Path("run").resolve(), 0
        self.logger, self.rng = LOGGERS[name](self.folder), random.Random(0)

    def block(self, logged):
        """The seconds that it takes, and those of them inside `log`."""
        inside, start = 0.0, time.perf_counter()
        for _ in range(BLOCK):
            metrics = self.step()
            before = time.perf_counter()
            if logged:
                self.logged += 1
                self.logger.log(metrics, self.logged)
            inside += time.perf_counter() - before
        return time.perf_counter() - start, inside

    def pair(self):
        """Seconds: unlogged, logged, and inside `log`."""
        times = {logged: self.block(logged) for logged in self.rng.sample([False, True], 2)}
        return times[False][0], *times[True]


loop_of = functools.cache(Loop)


def turn(name, batch):
    """The pairs, and the other threads' CPU time as a share of the steps'."""
    loop = loop_of(name, batch)
    pairs = [loop.pair() for _ in range(3 + PAIRS)][3:]  # the caches are cold after the wait
    others = time.process_time() - time.thread_time()
    blocks = [loop.block(True) for _ in range(PAIRS)]
    others = time.process_time() - time.thread_time() - others
    return pairs, others / sum(whole - inside for whole, inside in blocks)


def finish(name, batch):
    loop = loop_of(name, batch)
    loop.logger.close()
    if name in OURS:
        loop.logger.verify(loop.folder, loop.logged)


def use_a_terminal():
    """So that steplog draws its live bar. In a file it prints lines."""
    import termios

    screen, terminal = os.openpty()
    termios.tcsetwinsize(terminal, (40, 120))
    subprocess.Popen(["cat"], stdin=screen, stderr=subprocess.DEVNULL)
    os.dup2(terminal, 2)
    os.environ["TERM"] = "xterm-256color"


def batch_for_a_step():
    batch = 512
    for _ in range(2):
        loop = Loop("the floor", batch)
        took = statistics.median(loop.block(False)[0] for _ in range(100)) / BLOCK
        batch = round(batch * STEP_SECONDS / took)
    return batch


def added(pairs):
    return sum(on for _, on, _ in pairs) / sum(off for off, _, _ in pairs) - 1


def report(label, turns):
    """Print a logger's row, and return its total."""
    pairs, rng = [pair for each, _ in turns for pair in each], random.Random(0)
    others = statistics.mean(share for _, share in turns)
    off, _, inside = map(sum, zip(*pairs, strict=True))
    draws = sorted(added(rng.choices(pairs, k=len(pairs))) for _ in range(1000))
    interval, total = f"{draws[25]:+.1%} to {draws[-25]:+.1%}", added(pairs) + others
    print(
        f"  {label:22}{off / len(pairs) / BLOCK * 1000:8.1f}{added(pairs):+8.1%}{interval:>18}"
        f"{inside / off:12.2%}{others:15.2%}{total:+8.1%}"
    )
    return total


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=15)
    rounds = parser.parse_args().rounds
    with own_process() as (process, _):
        batch = process.submit(batch_for_a_step).result()
    terminal = {ON_A_TERMINAL: JUDGED} if hasattr(os, "openpty") else {}
    names = {"the floor": "the floor", JUDGED: JUDGED, **terminal, **{name: name for name in PEERS}}
    with contextlib.ExitStack() as stack:
        processes = {label: stack.enter_context(own_process())[0] for label in names}
        for label in terminal:
            processes[label].submit(use_a_terminal).result()
        turns = {label: [] for label in names}
        for _ in range(rounds):
            for label, name in names.items():
                turns[label].append(processes[label].submit(turn, name, batch).result())
        for label, name in names.items():
            processes[label].submit(finish, name, batch).result()
    print(
        f"{rounds} turns of {PAIRS} pairs of {BLOCK} steps, with three tensors and a float a step"
    )
    print(f"  {'':22}step, ms   added      95% interval  inside log  other threads   total")
    total = {label: report(label, each) for label, each in turns.items()}
    print(f"  target: a total under {TARGET:.0%}, and less than any peer's")
    return 0 if total[JUDGED] < min(TARGET, *map(total.get, PEERS)) else 1


if __name__ == "__main__":
    sys.exit(main())
