"""What logging every step adds to a real PyTorch loop, whose steps take about 20 ms.

A shared machine's speed drifts by more than the effect within a second. So each logger keeps one
run open, and short blocks of logged steps are paired with unlogged ones, in random order. Work
that a logger does on a timer falls on both, and is counted apart, as its other threads' CPU time.
The total is the sum, as if those threads stopped the loop whenever they ran.
"""

import argparse
import random
import statistics
import sys
import time
from pathlib import Path

from loggers import LOGGERS, PEERS, own_process

OURS = "steplog + TensorBoard"
TARGET = 0.01
STEP_SECONDS = 0.02
BLOCK = 2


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


def block(step, log, first):
    """The seconds that it takes, and those of them inside `log`."""
    inside, start = 0.0, time.perf_counter()
    for number in range(first, first + BLOCK):
        metrics = step()
        before = time.perf_counter()
        log(metrics, number)
        inside += time.perf_counter() - before
    return time.perf_counter() - start, inside


def nothing(metrics, step):
    pass


def batch_for_a_step():
    batch = 512
    for _ in range(2):
        step = make_step(batch)
        took = statistics.median(block(step, nothing, 0)[0] for _ in range(100)) / BLOCK
        batch = round(batch * STEP_SECONDS / took)
    return batch


def paired_blocks(name, batch, pairs):
    """Each pair's seconds (unlogged, logged, inside `log`), and the other threads' CPU seconds."""
    step, found, rng = make_step(batch), [], random.Random(0)
    logger, warm_up = LOGGERS[name](Path("run").resolve()), 25
    for pair in range(warm_up + pairs):
        if pair == warm_up:
            others = time.process_time() - time.thread_time()
        order = rng.sample([False, True], 2)
        times = {on: block(step, logger.log if on else nothing, pair * BLOCK) for on in order}
        found.append((times[False][0], *times[True]))
    others = time.process_time() - time.thread_time() - others
    logger.close()
    return found[warm_up:], others


def added(pairs):
    return sum(on for _, on, _ in pairs) / sum(off for off, _, _ in pairs) - 1


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pairs", type=int, default=750)
    pairs, total = parser.parse_args().pairs, {}
    with own_process() as (process, _):
        batch = process.submit(batch_for_a_step).result()
    print(f"{pairs} pairs of {BLOCK} steps on one thread, with three tensors and a float a step")
    print(f"  {'':22}step, ms   added      95% interval  inside log  other threads   total")
    for name in ("the floor", OURS, *PEERS):
        with own_process() as (process, _):
            found, others = process.submit(paired_blocks, name, batch, pairs).result()
        rng, (off, _, inside) = random.Random(0), map(sum, zip(*found, strict=True))
        draws = sorted(added(rng.choices(found, k=pairs)) for _ in range(1000))
        interval = f"{draws[25]:+.1%} to {draws[-25]:+.1%}"
        total[name] = added(found) + others / off
        print(
            f"  {name:22}{off / pairs / BLOCK * 1000:8.1f}{added(found):+8.1%}{interval:>18}"
            f"{inside / off:12.2%}{others / off:15.2%}{total[name]:+8.1%}",
            flush=True,
        )
    print(f"  target: a total under {TARGET:.0%}, and less than any peer's")
    return 0 if total[OURS] < min(TARGET, *map(total.get, PEERS)) else 1


if __name__ == "__main__":
    sys.exit(main())
