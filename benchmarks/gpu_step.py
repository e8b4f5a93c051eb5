"""Step time with 20 CUDA scalars a step: with no logging, with steplog, and with `.item()`.

A step is a chain of matrix products that takes about 10 ms. Rounds alternate between the
contenders, and each is compared with no logging in its own round.
"""

import argparse
import statistics
import sys
import tempfile
import time

import torch

import steplog

TARGET = 0.01
KEYS = [f"metric_{number}" for number in range(20)]


def seconds_a_step(matrix, products, steps, log):
    torch.cuda.synchronize()
    start = time.perf_counter()
    for _ in range(steps):
        result = matrix
        for _ in range(products):
            result = result @ matrix
        log(dict(zip(KEYS, result[0, : len(KEYS)].unbind(), strict=True)))
    torch.cuda.synchronize()
    return (time.perf_counter() - start) / steps


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=300)
    parser.add_argument("--rounds", type=int, default=7)
    args = parser.parse_args()
    if not torch.cuda.is_available():
        print("GPU step time: not measured, because there is no CUDA device")
        return 0

    matrix = torch.eye(2048, device="cuda")
    one = min(seconds_a_step(matrix, 10, 20, len) for _ in range(2)) / 10
    products = max(1, round(0.01 / one))
    with tempfile.TemporaryDirectory() as folder:
        deferred, blocking = (steplog.init(folder, progress=None, defer=d) for d in (True, False))
        contenders = {
            "no logging": len,
            "steplog, defer=True": deferred.log,
            "steplog, defer=False": blocking.log,
            ".item()": lambda values: {key: value.item() for key, value in values.items()},
        }
        times = {name: [] for name in contenders}
        for _ in range(args.rounds):
            for name, log in contenders.items():
                times[name].append(seconds_a_step(matrix, products, args.steps, log))
        deferred.close()
        blocking.close()

    print(f"{torch.cuda.get_device_name()}, median of {args.rounds} rounds of {args.steps} steps")
    added = {}
    for name, rounds in times.items():
        pairs = zip(rounds, times["no logging"], strict=True)
        added[name] = statistics.median(ours / bare - 1 for ours, bare in pairs)
        print(f"  {name:22} {statistics.median(rounds) * 1000:7.3f} ms  {added[name]:+.2%}")
    print(f"  target for defer=True: under {TARGET:+.0%}")
    return 0 if added["steplog, defer=True"] < TARGET else 1


if __name__ == "__main__":
    sys.exit(main())
