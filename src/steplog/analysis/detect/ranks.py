"""What the journals of a run's ranks add to its findings: a rank's NaN, and a slow rank."""

from collections.abc import Callable, Collection, Mapping
from statistics import median
from typing import Any, NamedTuple

import polars as pl

from steplog.analysis.detect import nonfinite
from steplog.analysis.detect.pace import paces
from steplog.analysis.finding import Note
from steplog.analysis.phrases import apart, duration, number
from steplog.records.meaning import meaning_of

_MOST_KEYS = 8

SLOWER = 1.3
SHARE_OF_STEP = 0.25
LEAST_SECONDS = 0.005
LEAST_POINTS = 10


class Rank(NamedTuple):
    """One rank's share of the run's last attempt. Earlier ones ran on other machines."""

    host: str | None
    trained: pl.DataFrame
    """The step, elapsed and time of its training records."""
    keys: Collection[str]
    numbers: Callable[[str], pl.DataFrame]


def lapse(ranks: Mapping[int, Rank]) -> Note | None:
    """The first loss that is not finite on any rank."""
    found = []
    for n, rank in ranks.items():
        for key in [key for key in rank.keys if meaning_of(key).must_be_finite][:_MOST_KEYS]:
            if each := nonfinite.lapse(key, rank.numbers(key)):
                found.append((each.step, n, each))
    if not found or not (note := nonfinite.describe([min(found)[2]])):
        return None
    return note._replace(text=f"On rank {min(found)[1]}, {note.text}")


def straggler(ranks: Mapping[int, Rank]) -> Note | None:
    """A rank that holds up the others."""
    ranks = {n: rank for n, rank in ranks.items() if len(rank.trained) >= LEAST_POINTS}
    if len(ranks) < 2:
        return None
    if note := _by_pace({n: rank.trained for n, rank in ranks.items()}):
        return note
    first = ranks[min(ranks)]
    pace = _middle(paces(first.trained["step"], first.trained["elapsed"]))
    for key in [key for key in first.keys if meaning_of(key).is_work_time][:_MOST_KEYS]:
        values = {n: rank.numbers(key)["value"] for n, rank in ranks.items() if key in rank.keys}
        values = {n: each for n, each in values.items() if len(each) >= LEAST_POINTS}
        if len(values) > 1 and (note := _by_timing(key, values, pace)):
            return note
    hosts: dict[str, dict[int, pl.DataFrame]] = {}
    for n, rank in ranks.items():  # two machines' clocks may differ by more than a step
        if rank.host is not None:
            hosts.setdefault(rank.host, {})[n] = rank.trained
    notes = (_by_arrival(each, pace) for each in hosts.values() if len(each) > 1)
    return next(filter(None, notes), None)


def _by_pace(ranks: Mapping[int, pl.DataFrame]) -> Note | None:
    """For ranks that do not wait for each other. Each frame has `step` and `elapsed`."""
    pace = {rank: _middle(paces(rows["step"], rows["elapsed"])) for rank, rows in ranks.items()}
    rank, own, others = _highest(pace)
    if own < SLOWER * others or own - others < LEAST_SECONDS:
        return None
    text = f"Rank {rank} takes {duration(own)} a step, where the others take {duration(others)}"
    return Note("straggler", "warning", None, None, text)


def _by_timing(key: str, ranks: Mapping[int, pl.Series], pace: float) -> Note | None:
    """For a series in which each rank times its own work. `pace` is the seconds of a step."""
    rank, own, others = _highest({rank: _middle(values) for rank, values in ranks.items()})
    # Its unit is not known, but no part of a step takes much longer than the step.
    seconds = (own - others) / (1000 if own > 3 * pace else 1)
    if own < SLOWER * others or seconds < max(SHARE_OF_STEP / 2 * pace, LEAST_SECONDS):
        return None
    slow, usual = apart(own, others)
    text = f"Rank {rank} is the slow one: its {key} is {slow}, where that of the others is {usual}"
    return Note("straggler", "warning", key, None, text)


def _by_arrival(ranks: Mapping[int, pl.DataFrame], pace: float) -> Note | None:
    """For ranks in lockstep that share a clock. Each frame has `step` and `time`."""
    rows = pl.concat(each.select("step", "time", rank=pl.lit(n)) for n, each in ranks.items())
    time = pl.col("time")
    late = (
        rows.filter(pl.len().over("step") == len(ranks))
        .select("rank", late=time - time.quantile(0.5, "lower").over("step"))
        .group_by("rank")
        .agg(low=pl.col("late").quantile(0.2), usual=pl.col("late").median(), count=pl.len())
        .sort("usual")
    )
    if not late.height:
        return None
    rank, low, usual, count = late.row(-1)
    if count < LEAST_POINTS or low < max(SHARE_OF_STEP * pace, LEAST_SECONDS) or usual > pace:
        return None
    text = f"Rank {rank} reaches each step {duration(usual)} after the others"
    share = number(100 * usual / pace, 2 if usual < 0.99 * pace else 3)
    return Note("straggler", "warning", None, None, f"{text}, which is {share}% of a step")


def _highest(values: Mapping[int, float]) -> tuple[int, float, float]:
    """The rank with the highest value, that value, and the median of the others."""
    rank = max(values, key=values.__getitem__)
    return rank, values[rank], median(value for n, value in values.items() if n != rank)


def _middle(values: pl.Series) -> float:
    middle: Any = values.cast(pl.Float64).drop_nans().median()
    return float(middle or 0.0)
