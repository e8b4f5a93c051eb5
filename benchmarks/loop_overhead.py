"""What logging every step adds to a real PyTorch loop, whose steps take about 20 ms.

Each logger has a process. There, blocks of steps with a run open are paired with blocks with none,
in random order, so that background threads count and the machine's drift does not.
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
BLOCK = 50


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


def block(step, log):
    """The seconds a step, and those of them inside `log`."""
    inside, start = 0.0, time.perf_counter()
    for number in range(BLOCK):
        metrics = step()
        before = time.perf_counter()
        log(metrics, number)
        inside += time.perf_counter() - before
    return (time.perf_counter() - start) / BLOCK, inside / BLOCK


def nothing(metrics, step):
    pass


def paired_blocks(name, batch, pairs):
    step, found, rng = make_step(batch), [], random.Random(0)
    for pair in range(pairs + 1):
        times = {}
        for on in rng.sample([False, True], 2):
            (place := Path("run", str(pair)).resolve()).mkdir(exist_ok=True)
            logger = LOGGERS[name](place) if on else None
            for _ in range(5):  # opening and closing leave the caches cold
                step()
            times[on] = block(step, logger.log if on else nothing)
            if on:
                logger.close()
        found.append([times[False][0], *times[True]])
    return found[1:]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pairs", type=int, default=30)
    pairs, batch, added = parser.parse_args().pairs, 512, {}
    __import__("torch").set_num_threads(1)
    for _ in range(2):
        batch = round(batch * STEP_SECONDS / block(make_step(batch), nothing)[0])
    print(f"{pairs} pairs of {BLOCK} steps on one thread, with three tensors and a float a step")
    print(f"  {'':22}{'step, ms':>9}{'added':>9}{'95% interval':>20}{'inside log':>12}")
    for name in (OURS, *PEERS):
        with own_process() as (process, _):
            found = process.submit(paired_blocks, name, batch, pairs).result()
        ratios = [on / off - 1 for off, on, _ in found]
        rng, added[name] = random.Random(0), statistics.median(ratios)
        draws = sorted(statistics.median(rng.choices(ratios, k=pairs)) for _ in range(1000))
        step, _, inside = (statistics.median(column) for column in zip(*found, strict=True))
        interval = f"{draws[25]:+.1%} to {draws[-25]:+.1%}"
        print(
            f"  {name:22}{step * 1000:9.1f}{added[name]:+9.1%}{interval:>20}{inside / step:12.2%}",
            flush=True,
        )
    print(f"  target: under {TARGET:.0%}, and less than any peer adds")
    return 0 if added[OURS] < min(TARGET, *map(added.get, PEERS)) else 1


if __name__ == "__main__":
    sys.exit(main())
