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
_CUMULATIVE = re.compile(r"global|total|^trainingiteration$|^numupdates$|^currentsteps$")
_STEPS_IN_EPOCH = ("batch", "batchidx", "niter", "iters", "iterations")
# Among a script's arguments, these say how many there will be.
_TOTALS = ("steps", "niter", "iters", "iterations", "epochs")
_ROUNDS = ("epoch", "episode", "round", "generation", *_TOTALS)
# Not just any object: time.step is a duration.
_WRAPPED = re.compile(
    r"(?:metrics?|scalars|values|stats|data|logs?|results?|info|state|progress|payload)/"
    r"(step|globalstep|iteration|iter|epoch)"
)
_LABELS = frozenset(
    {"run", "runid", "runname", "experiment", "trial", "fold", "seed", "rank", "localrank"}
    | {"worker", "client", "stage", "phase", "mode", "set", "dataset", "task", "env", "agent"}
    | {"model", "method", "algorithm", "variant", "optimizer", "split", "layer", "class"}
)
_IDENTIFIER = re.compile(
    r"^(run|key)$|(^|[\s_/-])(id|uuid|commit|hash|sha|version)$", re.IGNORECASE
)
_EXPORTS = (("run", "step"), ("run", "key", "step"))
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
_EVALUATION = re.compile(
    r"(?:(?<![a-zA-Z])|(?<=[a-z])(?=[A-Z]))"  # a word also starts inside meanValLoss
    r"(?i:val(?:id(?:ation|ate)?)?|eval(?:uation|uate)?|test(?:ing)?|dev)"
    r"(?:(?![a-zA-Z])|(?<=[a-z])(?=[A-Z]))"
)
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
    labels: frozenset[str]
    """The fields whose names say that they tell rows apart."""
    export: bool
    """The fields start as those of `steplog export` do."""


@lru_cache(maxsize=4096)
def fold(name: str) -> str:
    """A name as it is compared."""
    return _FILLERS.sub("", name).lower()


def is_evaluation(name: str) -> bool:
    """Whether a series' name says that it is not from training."""
    return bool(_EVALUATION.search(name))


@lru_cache(maxsize=1024)
def is_cumulative(name: str) -> bool:
    """Whether a step field's name says that it never starts again."""
    return name == "_step" or bool(_CUMULATIVE.search(fold(name)))


def is_total(name: str) -> bool:
    """Whether a counter's name is also that of the setting for where it ends."""
    return fold(name) in (*_TOTALS, "totaltimesteps", "timesteps", "numupdates")


def may_be_size(name: str) -> bool:
    """Whether a step field's name is also used for a constant, such as the batch's size."""
    return fold(name) in _STEPS_IN_EPOCH


@lru_cache(maxsize=1024)
def is_label(name: str) -> bool:
    """Whether a field's name says that it tells rows apart."""
    return fold(name) in _LABELS


@lru_cache(maxsize=1024)
def is_identifier(name: str) -> bool:
    """Whether a field's text stays text, even if it is all digits."""
    return bool(_IDENTIFIER.search(name))


@lru_cache(maxsize=1024)
def roles_of(fields: tuple[str, ...]) -> Roles:
    """The roles in a record or header with these fields."""
    names = tuple(field.strip() or field for field in fields)
    if "".join(names).isupper() and any(fold(name) in _STEPS + _ROUNDS for name in names):
        names = tuple(_YOLO_CASE.sub(_yolo_case, name.lower()) for name in names)
    by_fold = {fold(name): name for name in reversed(names)}
    for folded, name in list(by_fold.items()):
        if wrapped := _WRAPPED.fullmatch(folded):
            by_fold.setdefault(wrapped[1], name)

    def present(wanted: Iterable[str]) -> tuple[str, ...]:
        return tuple(by_fold[name] for name in wanted if name in by_fold)

    def first(wanted: Iterable[str]) -> str | None:
        return next(iter(present(wanted)), None)

    tool, series = _tool(by_fold), first(_SERIES)
    steps = ("trainingiteration",) if tool == "ray" else _STEPS
    export = any(names[: len(start)] == start for start in _EXPORTS) and "timestamp" not in names
    is_long_export = export and names[1] == "key" and "text" in names
    value = by_fold.get("value", "text" if is_long_export else None)
    return Roles(
        names=names,
        step=first((*steps, *_STEPS_IN_EPOCH) if "epoch" in by_fold else steps),
        round=first(_ROUNDS),
        times=present(_TIMES),
        elapsed=first(("time",) if tool == "ultralytics" else _DURATIONS),
        kinds=present(_KINDS),
        long=(series, value) if series and value else None,
        ignored=present(map(fold, _RAY_BOOKKEEPING)) if tool == "ray" else (),
        tool=tool,
        labels=frozenset(filter(is_label, names)),
        export=export,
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
