"""Which of a JSON log's first rows hold the script's arguments, and are no records."""

import re
from collections.abc import Sequence
from typing import Any

from steplog.read.formats.cells import is_number, whole
from steplog.read.formats.entries import Entry, entry_of, flat, split_object
from steplog.read.formats.roles import fold, is_total

ROWS_IN_HEAD = 200

_MEASURED = re.compile(r"(loss|(?<![a-z])acc|accuracy|reward|ppl|perplexity)(/.*)?$", re.IGNORECASE)
_SETTINGS = frozenset({"seed", "batchsize", "weightdecay", "optimizer", "numworkers", "outputdir"})


def argument_fields(head: Sequence[Any]) -> list[list[str]]:
    """The fields of each leading row of arguments. A log with no steps at all has none."""
    rows = [own for row in head if type(row) is dict and (own := split_object(row)[1])]
    entries = [entry_of(flat(row)) for row in rows]
    found = []
    for place, (row, entry) in enumerate(zip(rows, entries, strict=True)):
        if list(row) not in found:
            if not _is_arguments(entry, entries[place + 1 :]):
                break
            found.append(list(row))
    return found


def _is_arguments(row: Entry, later: list[Entry]) -> bool:
    alike = [each for each in later if each.roles.names == row.roles.names]
    counted = [each for each in later if each.roles.names != row.roles.names and _counter(each)]
    if not counted or row.enveloped or row.kind != "train":
        return False
    numbers = _numbers(row)
    if any(_numbers(each) != numbers or each.step != row.step for each in alike):
        return False
    measures = any(_MEASURED.search(name) for name in numbers)
    own = set(row.values).difference(*(each.values for each in counted))
    has_settings = any(fold(name) in _SETTINGS for name in own)
    name = _counter(row)
    if name is None or (is_total(name) and name != _counter(counted[0])):
        return has_settings or not measures
    # "epoch": 10 above the rows of epoch 0 is how many there will be.
    is_ahead = not row.roles.step and (row.whole_round() or 0) > _position(counted[0])
    return not measures and (has_settings or is_ahead)


def _counter(row: Entry) -> str | None:
    return row.roles.step or row.roles.round


def _position(row: Entry) -> int:
    return (row.whole_round() if row.roles.round else whole(row.step)) or 0


def _numbers(row: Entry) -> dict[str, Any]:
    return {name: value for name, value in row.values.items() if is_number(value)}
