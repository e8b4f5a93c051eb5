"""What a record's fields stand for, told by their names: the step, the time, the kind."""

import re
from collections.abc import Iterable
from functools import lru_cache
from typing import NamedTuple

# Names are compared in lower case, without spaces, `_` and `-`. The earlier name wins.
_STEPS = (
    *("step", "globalstep", "trainer/globalstep", "train/globalstep", "trainstep", "train/step"),
    *("trainingiteration", "time/totaltimesteps", "totaltimesteps", "timestepstotal", "timesteps"),
    *("timestep", "currentsteps", "iteration", "iter", "iternum", "itr", "numupdates", "update"),
)
_STEPS_IN_EPOCH = ("batch", "batchidx")
_ROUNDS = ("epoch", "episode", "round", "generation", "steps")
_TIMES = ("timestamp", "walltime", "datetime", "time", "ts", "date")
_DURATIONS = ("elapsed", "elapsedtime", "runtime", "timetotals", "time/timeelapsed")
_KINDS = ("type", "split", "subset", "mode", "phase", "stage", "kind", "event")
_SERIES = ("key", "tag", "metric", "name")
_RAY_BOOKKEEPING = (
    *("pid", "hostname", "node_ip", "trial_id", "experiment_id", "experiment_tag", "date", "done"),
    *("time_since_restore", "iterations_since_restore", "timesteps_since_restore"),
    *("checkpoint_dir_name", "should_checkpoint", "warmup_time"),
)
_FILLERS = re.compile(r"[\s_-]+")
_EVALUATION = re.compile(r"(?<![a-z])(val|valid|validation|eval|test|dev)(?![a-z])", re.IGNORECASE)
_YOLO_CASE = re.compile(r"(?<=^metrics/)map(?=50|_0)|\([bmp]\)$")


class Roles(NamedTuple):
    """Each role holds one of `names`, which are the fields' own without padding."""

    names: tuple[str, ...]
    step: str | None
    round: str | None
    """A coarser count, such as the epoch. It is the step where there is no other."""
    times: tuple[str, ...]
    elapsed: str | None
    kinds: tuple[str, ...]
    long: tuple[str, str] | None
    """The fields with a series' name and with its value, where a record holds one point."""
    ignored: tuple[str, ...]
    tool: str | None


def fold(name: str) -> str:
    """A name as it is compared."""
    return _FILLERS.sub("", name).lower()


def is_evaluation(name: str) -> bool:
    """Whether a series' name says that it is not from training."""
    return bool(_EVALUATION.search(name))


@lru_cache(maxsize=1024)
def roles_of(fields: tuple[str, ...]) -> Roles:
    """The roles in a record or header with these fields."""
    names = tuple(field.strip() or field for field in fields)
    if "".join(names).isupper() and any(fold(name) in _STEPS + _ROUNDS for name in names):
        names = tuple(_YOLO_CASE.sub(_yolo_case, name.lower()) for name in names)
    by_fold = {fold(name): name for name in reversed(names)}

    def present(wanted: Iterable[str]) -> tuple[str, ...]:
        return tuple(by_fold[name] for name in wanted if name in by_fold)

    def first(wanted: Iterable[str]) -> str | None:
        return next(iter(present(wanted)), None)

    tool, series = _tool(by_fold), first(_SERIES)
    steps = ("trainingiteration",) if tool == "ray" else _STEPS
    return Roles(
        names=names,
        step=first((*steps, *_STEPS_IN_EPOCH) if "epoch" in by_fold else steps),
        round=first(_ROUNDS),
        times=present(_TIMES),
        elapsed=first(("time",) if tool == "ultralytics" else _DURATIONS),
        kinds=present(_KINDS),
        long=(series, by_fold["value"]) if series and "value" in by_fold else None,
        ignored=present(map(fold, _RAY_BOOKKEEPING)) if tool == "ray" else (),
        tool=tool,
    )


def _tool(folded: dict[str, str]) -> str | None:
    if "trainingiteration" in folded and "timetotals" in folded:
        return "ray"
    if "time/totaltimesteps" in folded:
        return "sb3"
    if "epoch" in folded and ("lr/pg0" in folded or "x/lr0" in folded):
        return "ultralytics"
    if {"mode", "epoch", "iter", "datatime"} <= folded.keys():
        return "mmcv"
    return None


def _yolo_case(match: re.Match[str]) -> str:
    return "mAP" if match[0] == "map" else match[0].upper()
