"""Kills one run with SIGKILL at random moments, resumes it each time, and checks what it kept."""

import argparse
import os
import random
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parent.parent / "tests"))

from victim import check, kill_once


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=200)
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()

    rng, returned = random.Random(args.seed), set()
    with tempfile.TemporaryDirectory() as folder:
        os.environ["STEPLOG_CACHE_DIR"] = f"{folder}/cache"
        for kill in range(1, args.kills + 1):
            newest = kill_once(Path(folder), rng)
            returned |= newest
            check(Path(folder), returned if kill == args.kills else newest)
    print(f"{args.kills} kills: all {len(returned):,} records that log() returned from were read")


if __name__ == "__main__":
    main()
