"""The step of each row: the one that it gives, or that the rows around it imply."""

from itertools import pairwise
from typing import Any

import polars as pl
from polars import col, when

from steplog.read.rows.columns import as_number, as_quoted, as_whole, filled
from steplog.read.rows.fields import Fields, fold, is_cumulative, is_within_epoch
from steplog.read.rows.restarts import Epochs, Restarts, lead_among
from steplog.read.rows.table import Notes, Rows, groups
from steplog.records.meaning import meaning_of

_PER_ROUND, _NO_STEP = "starts again in each round", "is no step"
_NOT_WHOLE = "its {} {} is not a whole number of at most 18 digits"


def counters(rows: Rows, fields: Fields) -> dict[str, pl.Series]:
    """For each row, its `step_field` and `round_field`, and their `step` and `round` if whole."""
    found: dict[str, pl.Series] = {}
    for part, names in (("round", fields.rounds), ("step", fields.steps)):
        chosen = rows.filled(None, pl.String)
        for name in reversed(names):
            has = rows.has(name)
            if part == "step" and is_within_epoch(name):
                has &= rows.has(fields.rounds[0])
            chosen = _either(has, rows.filled(name, pl.String), chosen)
        found |= {f"{part}_field": chosen, part: _read(rows, names, chosen, pl.Int64, as_whole)}
    return found


def with_steps(index: pl.DataFrame, rows: Rows, fields: Fields, notes: Notes) -> pl.DataFrame:
    """`index` with its final `step`, or else a `fault`. The fields used are taken out of `rows`.

    `restart` marks where training goes back, `given` the rows that gave a step, and `summary` an
    epoch's summary among those. A track, the rows that share a `prefix`, has steps of its own.
    """
    steps = [name for name in fields.steps if (index["step_field"] == name).any()]
    rounds = [name for name in fields.rounds if (index["round_field"] == name).any()]
    index = index.with_columns(leads=_leads(index, rows, steps + rounds, notes), resets=False)
    notes.settle("verdicts", verdicts := _verdicts(index, notes) if steps and rounds else {})
    for name, verdict in verdicts.items():
        is_own = col("step_field").eq_missing(name)
        if verdict == _PER_ROUND:
            index = index.with_columns(resets=col("resets") | is_own)
        else:
            is_step = ~is_own | col("round_field").is_null()
            index = index.with_columns(when(is_step).then(col("step_field", "step")))
    index = index.with_columns(fault=pl.lit(None, pl.String))
    if has_gaps := index["step"].has_nulls() or fields.tool == "mmcv":
        quoted = _read(rows, steps, index["step_field"], pl.String, as_quoted)
        message = pl.format(_NOT_WHOLE, "step_field", pl.lit(quoted))
        number = _read(rows, rounds, index["round_field"], pl.Float64, as_number)
        index = index.with_columns(
            fault=when(col("step").is_null()).then(message),
            quoted_round=_read(rows, rounds, index["round_field"], pl.String, as_quoted),
            fraction=(number % 1 > 0).fill_null(False),
        )
    for name in steps:
        rows.remove(name, index["step_field"].eq_missing(name))
    index = index.filter(rows.any_of(set(rows.names)))
    index = index.with_columns(given=col("step").is_not_null(), summary=False, restart=False)
    placed = []
    for (prefix,), track in groups(index, "prefix"):
        state = notes.part("tracks").setdefault(prefix, {})
        if has_gaps:
            track = _from_neighbours(_with_restarts(_implied(track, state, fields), state), state)
            for (name,), own in groups(track.filter("in_rounds"), "round_field"):
                rows.remove(name, rows.among(own["row"]))
        else:
            _note_steps(track := _with_restarts(track, state), state)
        placed.append(track)
    return pl.concat(placed).sort("row") if placed[1:] else (placed or [index])[0]


def _read(rows: Rows, names: Any, chosen: pl.Series, dtype: Any, read: Any) -> pl.Series:
    """In each row, the field that was chosen for it."""
    found = rows.filled(None, dtype)
    for name in names:
        if (is_own := chosen.eq_missing(name)).any():
            found = _either(is_own, rows.get(name, dtype, read), found)
    return found


def _either(mask: pl.Series, chosen: pl.Series, other: pl.Series) -> pl.Series:
    return chosen if mask.all() else chosen.zip_with(mask, other)


def _leads(index: pl.DataFrame, rows: Rows, counting: list[str], notes: Notes) -> pl.Series:
    """The training rows that have a point of their track's lead series."""
    names = [n for n in rows.numeric() if n not in counting and not meaning_of(n).is_evaluation]
    # Evaluations have durations and counters too, so those lead only where nothing else can.
    results = [name for name in names if not meaning_of(name).is_incidental]
    notes.settle("has_results", has_results := bool(results or notes.state.get("has_results")))
    names, known = results if has_results else names, notes.part("leads")
    is_train = index["kind"] == "train"
    usable = index.select("prefix", "row", usable=is_train & rows.any_of(set(names), numbers=True))
    for (prefix,), track in groups(usable, "prefix"):
        if prefix not in known and track["usable"].any():
            first = rows.numbers_at(track["row"][track["usable"].arg_max() or 0])
            known[prefix] = lead_among(name for name in names if name in first)
    leads = rows.filled(False, pl.Boolean)
    for name in set(known.values()):
        own = [prefix for prefix in known if known[prefix] == name]
        is_own = index["prefix"].is_in(own) if own[1:] else index["prefix"] == own[0]
        leads |= is_own & rows.any_of({name}, numbers=True)
    return leads & is_train


def _verdicts(index: pl.DataFrame, notes: Notes) -> dict[str, str]:
    """For the step fields that do not simply count up beside a round, what they do."""
    moves, before = notes.part("moves"), notes.part("before")
    for key, track in groups(index, "prefix", "step_field", "round_field"):
        places, (_, name, rounds) = track["round", "step"].filter(track["leads"]).drop_nulls(), key
        if places.height and not is_cumulative(name):
            earlier = pl.DataFrame(before.get(repr(key), []), places.schema, orient="row")
            turn, move = col("round").diff(), col("step").diff()
            new = pl.concat([earlier, places]).select(
                within=((turn == 0) & (move != 0)).sum(),
                rises=((turn > 0) & (move > 0)).sum(),
                falls=((turn > 0) & (move <= 0)).sum(),
            )
            old = moves.get(name, [rounds, 0, 0, 0])[1:]
            moves[name] = [rounds, *map(sum, zip(old, new.row(0), strict=True))]
            before[repr(key)] = [list(places.row(-1))]
    verdicts = {}
    for name, (rounds, within, rises, falls) in moves.items():
        # Beside an epoch, `batch` may be the size. Beside an episode, `step` may be the length.
        is_length = "epoch" not in fold(rounds) and 4 * falls > rises
        if not within and (is_within_epoch(name) or is_length):
            verdicts[name] = _NO_STEP
        elif falls > rises:
            verdicts[name] = _PER_ROUND
    return verdicts


def _implied(track: pl.DataFrame, state: dict[str, Any], fields: Fields) -> pl.DataFrame:
    """Settle what each row with no step is.

    Among rows with steps, it is a summary of the steps before it. In a log with no steps, its round
    is its step, until a row has none or a fraction: from there on, each row `advances` a count.
    """

    def so_far(name: str, happens: pl.Expr) -> pl.Expr:
        seen = track.select(happens.cum_max() | bool(state.get(name))).to_series()
        state[name] = seen[-1]
        return pl.lit(seen)

    given, leads, train = col("given"), col("leads"), col("kind") == "train"
    has_round, names_round = col("quoted_round").is_not_null(), col("round_field").is_not_null()
    lacks_step = ~given & ~col("enveloped") & col("fault").is_null()
    among = lacks_step & (col("step_field").is_not_null() | so_far("has_steps", given))
    implied = lacks_step & ~among
    no_round = ~names_round & ~so_far("has_rounds", implied & has_round)
    counting = so_far("counting", implied & (col("fraction") | no_round))
    in_rounds = implied & has_round & ~counting
    lacks_round = implied & ~has_round & (names_round | so_far("in_rounds", in_rounds))
    advances = train & ((implied & counting & ~lacks_round) | (~given & col("enveloped")))
    # Where only the evaluations have a step, the training rows are counted.
    stray = among & ~has_round & leads
    counted = stray & col("step_field").is_null() & ~so_far("lead_has_steps", given & leads)
    count = track.select((counted | (advances & implied)).cum_sum().cast(pl.Int64)).to_series()
    count += state.get("counted", -1)
    state["counted"] = count[-1]
    state["round"] = state.get("round") or track.filter(in_rounds)["round_field"].first()
    own = given & (train | (fields.tool != "mmcv"))  # its `iter` counts validation batches too
    return track.with_columns(
        step=when(own).then("step").when(in_rounds).then("round").when(counted).then(count),
        fault=pl.coalesce(
            "fault",
            when(stray & ~counted).then(pl.lit("it has no step")),
            when(lacks_round & leads).then(
                "it has no " + col("round_field").fill_null(state["round"] or "")
            ),
            when(in_rounds & col("round").is_null()).then(
                pl.format(_NOT_WHOLE, "round_field", "quoted_round")
            ),
        ),
        advances=advances,
        summary=among & has_round,
        in_rounds=in_rounds,
    )


def _with_restarts(track: pl.DataFrame, state: dict[str, Any]) -> pl.DataFrame:
    """With `restart`, and with the earlier epochs' steps added where the count starts again."""
    epochs, restarts = Epochs(state.setdefault("epochs", {})), Restarts(state)
    before, latest = {int(epoch): n for epoch, n in epochs.offsets.items()}, epochs.offset
    leads = track.select("step", "resets", epoch=when("resets").then("round")).with_row_index()
    leads = leads.filter(track["leads"] & track["step"].is_not_null())
    # Within a stretch the epoch stays and the step does not fall. Python takes one at a time.
    begins = (col("step") < col("step").shift()) | col("epoch").ne_missing(col("epoch").shift())
    firsts = leads.select(begins.fill_null(True)).to_series().arg_true()
    # The steps in between matter only to a later stretch.
    steps = (leads["step"][[0, -1]] if len(firsts) == 1 else leads["step"]).to_list()
    starts, bounds, offsets, found = leads[firsts], pairwise([*firsts, len(steps)]), [], []
    for (start, end), epoch, resets in zip(bounds, starts["epoch"], starts["resets"], strict=True):
        own = steps[start:end]
        offset = epochs.offset if epoch is None else epochs.enter(epoch, own[0], own[-1])
        offsets.append(offset := offset if resets else 0)
        if (place := restarts.find([s + offset for s in own] if offset else own)) is not None:
            found.append(leads["index"][start + place])
            epochs.restart()
    is_restart = filled(False, pl.Boolean, track.height).scatter(found, True)
    track = track.with_columns(restart=is_restart & ~track["enveloped"])
    if not track["resets"].any():
        return track
    known = filled(None, pl.Int64, track.height).scatter(starts["index"], offsets)
    reached = col("offset").forward_fill()
    earlier = col("round").replace_strict(before, default=None, return_dtype=pl.Int64)
    of_epoch = when(col("round").is_not_null()).then(pl.coalesce(reached.over("round"), earlier))
    added = when("resets").then(pl.coalesce(of_epoch, reached, latest)).otherwise(0)
    return track.with_columns(offset=known).with_columns(col("step") + added).drop("offset")


def _from_neighbours(track: pl.DataFrame, state: dict[str, Any]) -> pl.DataFrame:
    """Put each row that still has no step at the step reached, plus one if it `advances`.

    A lead row sets the step reached, and any other can only raise it.
    """
    sound, known, last = col("fault").is_null(), col("step").is_not_null(), state.get("last")
    is_first = sound & (sound.cum_sum() == 1) & ~known & (last is None)
    added = (col("advances") | is_first).cum_sum().cast(pl.Int64)
    own = track.select(base=col("step") - added, added=added, lead=(known & col("leads")).cum_sum())
    base = col("base").cum_max().over("lead").forward_fill()
    base = pl.max_horizontal(base, when(col("lead") == 0).then(pl.lit(last, pl.Int64)))
    reached = own.select(base.fill_null(-1) + col("added")).to_series()
    if track["fault"].has_nulls():
        state["last"] = reached[-1]
    return track.with_columns(col("step").fill_null(reached))


def _note_steps(track: pl.DataFrame, state: dict[str, Any]) -> None:
    """What the two functions for rows with no step would note, had this read met any."""
    leads = track["leads"].arg_true()
    last: Any = track["step"].slice(leads[-1] if len(leads) else 0).max()
    state["last"] = last if len(leads) else max(last, state.get("last", last))
    state.update(has_steps=True, lead_has_steps=bool(state.get("lead_has_steps") or len(leads)))
