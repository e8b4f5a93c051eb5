"""The resume audit: steps that were done again should give the values that they gave before."""

from collections.abc import Mapping, Sequence
from itertools import pairwise
from statistics import median
from typing import Any, NamedTuple

import polars as pl

from steplog.analysis.detect.curve import scatter
from steplog.analysis.finding import Note
from steplog.analysis.phrases import apart, counted, listed, number
from steplog.analysis.scan import Scan
from steplog.read.attempts import AttemptView, changes
from steplog.read.hiding import last_at_each_step
from steplog.records.errors import printable
from steplog.records.meaning import meaning_of

_MOST_OTHERS = 20
_MOST_NOTES = 3

TOLERANCE = 2e-3
SPARSE_TOLERANCE = 1e-2  # rounding errors have had time to grow before the first point
RATE_TOLERANCE = 1e-5
EARLY_STEPS = 20
SUDDEN = 30.0

UNLEARNED = 0.7
"""The share of its progress that a loss has lost where the weights were not restored."""

_MOST_COMPARED = 5000
_FOLLOWING = 10


class Difference(NamedTuple):
    """The first replayed point that differs. `typical` is one whose difference is usual."""

    key: str
    step: int
    old: float
    new: float
    typical: tuple[int, float, float]
    at_once: bool


def mismatches(scan: Scan) -> list[Note]:
    """A note for each attempt whose replayed steps differ. Of many, the latest few."""
    manifest, roles = scan.manifest, scan.roles
    resumes = [mark for mark in manifest.marks if mark["type"] == "resume"]
    if not resumes:
        return []
    named = map(meaning_of, manifest.first_seen)
    keys = [own.key for own in named if own.role != "timing" and not own.is_watched]
    losses = [key for key in roles.losses if not meaning_of(key).is_smoothed] or roles.losses
    # Accuracies and gradient norms magnify rounding errors, so they prove nothing beside a loss.
    telling = [*roles.rates, *(losses or [key for key in keys if key not in roles.rates])]
    telling = [key for key in telling[: 2 * _MOST_OTHERS] if key in manifest.first_seen]
    others = [key for key in keys[: len(telling) + _MOST_OTHERS] if key not in telling]
    points = {key: scan.raw(key) for key in (*telling, *others)}
    counters = [key for key in others if is_counter(points[key], resumes[0]["seq"])]

    def compare(names: list[str], span: tuple[int, int]) -> dict[str, Difference | None]:
        return {k: difference(k, pairs) for k in names if (pairs := replayed(points[k], *span))}

    notes = []
    spans = pairwise([*(mark["seq"] for mark in resumes), manifest.seq])
    for mark, span in zip(resumes, spans, strict=True):
        attempt = f"Attempt {mark['attempt']}" if mark.get("attempt") else "A restart"
        compared = compare(telling, span)
        if differing := [each for each in compared.values() if each]:
            lapsed = (each.key for each in differing if each.key in losses)
            note = describe(
                attempt,
                differing,
                [key for key, each in compare(others, span).items() if each],
                _changes(scan.attempts, mark.get("attempt")),
                rate_compared=any(key in compared for key in roles.rates),
                untrained=next((key for key in lapsed if is_untrained(points[key], span)), None),
            )
            notes.append(note)
        elif lost := [each for each in compare(counters, span).values() if each]:
            notes.append(describe_counters(attempt, lost))
    if (earlier := len(notes) - _MOST_NOTES) > 0:
        notes[-1] = notes[-1].adding(f" ({counted(earlier, 'earlier restart')} also differed)")
    return notes[-_MOST_NOTES:]


def _changes(attempts: Sequence[AttemptView], number: int | None) -> list[str]:
    """The config, commit and world size of an attempt, against the last one that trained."""
    own = next((each for each in attempts if each.number == number), None)
    earlier = [n for n in attempts if own and n.number < own.number and n.first_step is not None]
    if not own or not earlier:
        return []
    found = changes(_setting(earlier[-1].provenance), _setting(own.provenance))
    found |= changes(earlier[-1].config, own.config)
    return [f"{k} ({printable(str(a))} to {printable(str(b))})" for k, (a, b) in found.items()]


def _setting(start: Mapping[str, Any]) -> dict[str, Any]:
    git = start.get("git")
    commit = git.get("hash") if isinstance(git, dict) else None
    return {"the commit": commit and str(commit)[:10], "the world size": start.get("world_size")}


def replayed(points: pl.DataFrame, begin: int, end: int) -> list[tuple[int, float, float]]:
    """The step, old value and new value of what an attempt with the `seq`s `begin` to `end` redid.

    `points` is a raw series. A start from scratch restored nothing, and so replays nothing.
    """
    split, stop = (points["seq"].search_sorted(seq) for seq in (begin, end))
    if not 0 < split < stop or points["step"][split] <= points["step"][0]:
        return []
    columns = points.select("step", pl.col("value").cast(pl.Float64))
    new = columns.slice(split, min(stop - split, _MOST_COMPARED))
    old = columns.head(split)
    old = old.filter(old["step"].is_between(new["step"].min(), new["step"].max()))
    if not old.height:
        return []
    before = dict(last_at_each_step(old).iter_rows())
    rows = last_at_each_step(new).iter_rows()
    pairs = ((step, before[step], value) for step, value in rows if step in before)
    return [pair for pair in pairs if abs(pair[1]) + abs(pair[2]) < float("inf")]


def is_counter(points: pl.DataFrame, end: int) -> bool:
    """Whether a raw series was a rising count up to the `seq` `end`. No rounding touches those."""
    values = points["value"]
    if not values.dtype.is_integer():
        return False
    values = values.head(points["seq"].search_sorted(end))
    return len(values) > 2 and values[-1] - values[0] >= len(values) - 1 and values.is_sorted()


def difference(key: str, pairs: Sequence[tuple[int, float, float]]) -> Difference | None:
    """Rounding errors grow step by step, so a late difference counts only if it is sudden."""
    exact = meaning_of(key).role == "rate"
    tolerance = RATE_TOLERANCE if exact else TOLERANCE
    if not exact and len(pairs) > 1 and pairs[1][0] - pairs[0][0] > EARLY_STEPS:
        tolerance = SPARSE_TOLERANCE
    # A loss that passes through zero has no relative error to speak of there.
    size = 0.0 if exact or not pairs else median(abs(old) for _, old, _ in pairs)
    shares = [abs(new - old) / (max(abs(old), abs(new), size) or 1.0) for _, old, new in pairs]
    worst = 0.0
    for place, share in enumerate(shares):
        early = not place or pairs[place][0] - pairs[0][0] <= EARLY_STEPS
        if share > tolerance and (exact or early or share > SUDDEN * worst):
            following = median(shares[place : place + _FOLLOWING])
            # One value alone may be a mean over a window that the restart cut short.
            again = exact or any(n > tolerance for n in shares[place + 1 :])
            if following > tolerance / 2 and again:
                near = range(place, min(len(shares), place + _FOLLOWING))
                usual = min((n for n in near if shares[n] >= following), key=shares.__getitem__)
                while place and shares[place - 1] > tolerance / 20:
                    place -= 1
                return Difference(key, *pairs[place], pairs[usual], not place)
        worst = max(worst, share)
    return None


def is_untrained(points: pl.DataFrame, span: tuple[int, int]) -> bool:
    """Whether a raw loss, as an attempt replayed it, is back where it was before any training."""
    first, pairs = points["value"].head(3).cast(pl.Float64), replayed(points, *span)
    if not pairs or not first.is_finite().all():
        return False
    start, new = median(first), median(value for _, _, value in pairs[:3])
    before = [value for _, value, _ in pairs[:30]]
    old = median(before[:_FOLLOWING])
    progress = start - old
    learned = progress > max(0.2 * abs(old), 5 * scatter(before))
    return bool(learned and UNLEARNED * progress < new - old < 2 * progress)


def _how_far(found: Difference) -> str:
    """The size and the example come from one point, so that they agree."""
    step, old, new = found.typical
    ratio = new / old if old else 0.0
    if not 0 < ratio < float("inf"):
        size = "differs"
    elif 0.5 < ratio < 1.5:
        size = f"is about {number(100 * abs(ratio - 1), 2)}% "
        size += "higher" if new > old else "lower"
    else:
        size = f"is about {number(ratio, 2)} times what it was"
    now, then = apart(new, old)
    return f"{size} ({now} at step {step:,}, where it was {then})"


def describe(
    attempt: str,
    telling: Sequence[Difference],
    others: Sequence[str],
    changed: Sequence[str],
    *,
    rate_compared: bool,
    untrained: str | None,
) -> Note:
    """`telling` are the differences that prove a mismatch, and `others` the rest that differ.

    `untrained` is a loss that is back at its first level.
    """
    first = min(telling, key=lambda each: (meaning_of(each.key).role != "rate", each.step))
    text = f"{attempt} did not repeat the steps it redid: from step {first.step:,}, {first.key} "
    text += _how_far(first)
    if rest := [*(each.key for each in telling if each is not first), *others]:
        text += f", and {listed(rest)} differ{'s' * (len(rest) == 1)} too"
    if changed:
        text += f"; {listed(changed)} changed between the attempts"
    is_rate = meaning_of(first.key).role == "rate"
    if untrained:
        text += f"; {untrained} is back at its untrained level, so check that the weights were "
        text += "restored, and the scheduler too" if is_rate else "restored"
    elif is_rate:
        text += "; if no new rate was intended, check that the scheduler was restored"
    else:
        suspects = ["the data order", "the optimizer"][:: 1 if first.at_once else -1]
        text += "; the learning rate is the same, so check" if rate_compared else "; check"
        text += f" that {listed(suspects + ['the scheduler'] * (not rate_compared))} were restored"
    return Note("resume_mismatch", "warning", first.key, first.step, text)


def describe_counters(attempt: str, lost: Sequence[Difference]) -> Note:
    """For an attempt that trained as before, but counts differently."""
    first = lost[0]
    text = f"{attempt} repeated the steps it redid, but {first.key} is {first.new:,.0f} at step "
    text += f"{first.step:,}, where it was {first.old:,.0f}; check that the checkpoint holds "
    text += listed([each.key for each in lost])
    return Note("resume_mismatch", "warning", first.key, first.step, text)
