"""What the benchmarks log."""

import random


def make_rows(count, keys=10, make=float):
    rng = random.Random(0)
    names = ["loss", *(f"metric_{number}" for number in range(1, keys))]
    return [{name: make(rng.random()) for name in names} for _ in range(count)]
