"""How many injected faults the findings name, and how often they accuse a healthy run.

Runs are kept in the scratch folder, so that only the first evaluation of a seed trains it. The
ground truth is the injection alone: a fault that happened to do no harm still counts as missed.
"""

import argparse
import json
import logging
import os
import shutil
import tempfile
from collections import Counter
from pathlib import Path

os.environ["OPENBLAS_NUM_THREADS"] = os.environ["OMP_NUM_THREADS"] = "1"

from training import CONTROLS, FAULTS, draw, train

import steplog
from steplog.analysis.findings import findings

ALARMS = ("spike", "divergence", "resume_mismatch")


def is_found(plan, found):
    """Whether a finding of the right kind is at the right step."""
    at, every = plan["at"], plan["log_every"]
    if plan["scenario"] == "corrupt_batch":  # one that wrecks the model is more than a spike
        began = f"starting at step {at:,}"
        return any(
            began in each.message or (each.kind in ("spike", "divergence") and each.step == at)
            for each in found
        )
    kinds, first, last = {
        "nan": (["nonfinite"], at, at),
        "high_rate": (["divergence", "nonfinite"], at - 25, plan["steps"]),
        "few_examples": (["overfit"], 0, plan["steps"]),
        "slow_machine": (["slowdown"], at - 5 * every, at + 5 * every),
    }.get(plan["scenario"], (["resume_mismatch"], at + 1, plan["steps"]))
    named = [each for each in found if each.kind in kinds and first <= each.step <= last]
    if plan["scenario"] == "high_rate":
        named = [each for each in named if each.kind == "nonfinite" or each.step <= at + 25]
    return bool(named)


def examine(scratch, scenario, seed):
    folder = scratch / scenario / str(seed)
    truth = folder / "truth.json"
    if not truth.exists():
        shutil.rmtree(folder, ignore_errors=True)
        plan = train(folder, draw(scenario, seed))
        truth.write_text(json.dumps(plan))
    return json.loads(truth.read_text()), findings(steplog.load_run(folder))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scratch", type=Path)
    parser.add_argument("--seeds", type=int, nargs=2, default=(1000, 1100), metavar=("FROM", "TO"))
    parser.add_argument("--only", nargs="+", choices=[*FAULTS, *CONTROLS])
    parser.add_argument("--explain", action="store_true", help="print each miss and false alarm")
    options = parser.parse_args()
    logging.getLogger("steplog").disabled = True  # each injected NaN would be announced
    seeds, totals = range(*options.seeds), Counter()
    for scenario in options.only or (*FAULTS, *CONTROLS):
        tally, kinds = Counter(), Counter()
        for seed in seeds:
            plan, found = examine(options.scratch, scenario, seed)
            kinds.update({each.kind for each in found})
            if scenario in FAULTS:
                right = is_found(plan, found)
                tally.update(faults=1, found=right, single=right and len(found) == 1)
            else:
                right = not found
                alarm = any(each.kind in ALARMS for each in found)
                tally.update(controls=1, alarms=alarm, anything=not right)
            if options.explain and not right:
                print("   ", *plan.values(), *(f"\n        {each.message}" for each in found))
        totals += tally
        print(f"{scenario:16} {summary(tally)}; runs by kind: {dict(kinds)}", flush=True)
    print(f"{'all':16} {summary(totals)}")


def summary(tally):
    parts = []
    if tally["faults"]:
        parts.append("found {found} of {faults}, {single} as the only line")
    if tally["controls"]:
        parts.append("of {controls} healthy, {alarms} with an alarm, {anything} with any finding")
    return "; ".join(parts).format_map(tally)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as cache:  # or the findings of older code would be scored
        os.environ["STEPLOG_CACHE_DIR"] = cache
        main()
