"""What a file is, told from its first bytes."""

import contextlib
import re
from collections.abc import Iterable
from itertools import groupby
from pathlib import Path
from typing import Any, NamedTuple

from steplog.read.formats import dllogger, jsontext, textfile
from steplog.read.formats.base import ForeignLog
from steplog.read.formats.cells import is_number
from steplog.read.formats.columns import ColumnsLog, column_names
from steplog.read.formats.document import JsonListLog, TrainerStateLog
from steplog.read.formats.entries import flat
from steplog.read.formats.jsonlines import JsonLinesLog, first_objects
from steplog.read.formats.roles import Roles, fold, roles_of
from steplog.read.formats.table import layout
from steplog.read.formats.table.log import TableLog
from steplog.read.formats.tensorboard.folder import is_events
from steplog.read.formats.tensorboard.log import EventLog

LOG_NAME = re.compile(r"log|metric|progress|history|scalars|stats", re.IGNORECASE)

_METRIC = re.compile(
    r"loss|accura|reward|perplex|entropy|learning.?rate|grad.?norm"
    r"|(?<![a-z])(lr|acc|ppl|f1|auc|map|m?iou|r?mse|mae|bleu|rouge|wer|psnr|fid|dice|nll|elbo|top[15]"
    r"|err|error|precision|recall|return|train|val|valid|eval)(?![a-z])",
    re.IGNORECASE,
)
_OF_SAMPLES = frozenset(  # fields of a dataset's or a prediction's row
    {"label", "labels", "target", "prediction", "predictions", "pred", "ytrue", "ypred", "logits"}
    | {"prompt", "completion", "question", "answer", "messages", "instruction", "inputids"}
    | {"imageid", "sampleid", "docid", "bbox", "groundtruth"}
)
_OF_RESULTS = ("epochs", "iters", "iterations")
_DLLOGGER = re.compile(rf"^[ \t]*{dllogger.PREFIX} *\{{", re.MULTILINE)
_LIST = re.compile(r"\s*\[\s*\{")
_JSON_LINE = re.compile(r'(?:^|[\r\n])[ \t]*\{[ \t]*"')
_HISTORY = re.compile(r'"log_history"\s*:\s*\[')
_FLAT_OBJECT = re.compile(r"\{[^{}]*+(?:\{[^{}]*+\}[^{}]*+)*+\}")
_ROWS = 20


class Sniffed(NamedTuple):
    """`likely` says that the file is a training log, and not just readable as one."""

    kind: type[ForeignLog]
    file: Path
    likely: bool = True
    names: tuple[str, ...] = ()
    tool: str | None = None


def sniff(path: Path, size: int = textfile.HEAD) -> Sniffed | None:
    """The format that can read a file, if there is one."""
    data = textfile.read_head(path, size)
    if is_events(data):
        return Sniffed(EventLog, path)
    head = textfile.decode(data)
    if _DLLOGGER.search(head[: textfile.HEAD]):
        return Sniffed(dllogger.DLLoggerLog, path, tool="dllogger")
    if head.lstrip().startswith("{") and _HISTORY.search(head):
        return Sniffed(TrainerStateLog, path, tool="transformers")
    if _LIST.match(head):
        return _of_objects(JsonListLog, path, _listed(head))
    if names := column_names(head):
        return Sniffed(ColumnsLog, path, _is_history(path, names), tuple(names))
    first = head.lstrip().partition("\n")[0].strip()
    if first == "{":  # one document over many lines: a config, or a result
        return None
    if objects := first_objects(head):
        found_lines = _of_objects(JsonLinesLog, path, objects)
        # Printed dicts are a job's console output, which repeats the log that stands beside it.
        return found_lines if _JSON_LINE.search(head) else found_lines._replace(likely=False)
    if first.startswith(("{", "[")) or "\0" in first:
        return None
    lines = re.split(r"\r\n?|\n", head, maxsplit=layout.LINES_IN_HEAD)[: layout.LINES_IN_HEAD]
    if (found := layout.find_layout(lines)) is None:
        return None
    roles = roles_of(found.names)
    stepped, tool = _is_stepped(roles), roles.tool
    runs = (line.partition(found.separator)[0] for line in lines[found.line : -1])
    if roles.export and _are_grouped(runs):
        return Sniffed(TableLog, path, likely=False)
    if path.name.lower() == "metrics.csv" and "step" in found.names:
        tool = tool or "lightning"
    # Prose has commas too, so outside a table's own extensions it takes a step and numbers.
    is_table = path.suffix.lower() in (".csv", ".tsv") or (stepped and found.filled)
    likely = is_table and _is_likely(path, found.names, stepped=stepped)
    return Sniffed(TableLog, path, likely or tool is not None, found.names, tool)


def _listed(head: str) -> list[dict[str, Any]]:
    found = []
    for match, _ in zip(_FLAT_OBJECT.finditer(head), range(_ROWS), strict=False):
        with contextlib.suppress(ValueError):
            found.append(jsontext.parse(match[0]))
    return found


def _of_objects(kind: type[ForeignLog], path: Path, objects: list[dict[str, Any]]) -> Sniffed:
    rows = [flat(row) for row in objects if row.get("type") != "config"]
    roles = [roles_of(tuple(row)) for row in rows]
    if rows and all(each.export for each in roles) and _are_grouped(row.get("run") for row in rows):
        return Sniffed(kind, path, likely=False)
    names = dict.fromkeys(name for each in roles for name in each.names)
    for row, each in zip(rows, roles, strict=True):
        if each.long:
            names[str(row.get(each.long[0]))] = None
    tool = next((each.tool for each in roles if each.tool), None)
    if any({"type", "timestamp", "elapsed"} <= row.keys() for row in objects):  # MetricsLogger
        return Sniffed(kind, path, True, tuple(names), tool)
    has_numbers = any(sum(map(is_number, row.values())) > 1 for row in rows)
    # A .json file with one object is a config or a result, whatever its fields are called.
    has_rows = len(rows) > 1 or path.suffix.lower() != ".json"
    stepped = any(map(_is_stepped, roles))
    likely = (has_numbers or not stepped) and has_rows and _is_likely(path, names, stepped=stepped)
    return Sniffed(kind, path, likely or tool is not None, tuple(names), tool)


def _is_stepped(roles: Roles) -> bool:
    """A table of results has columns such as `epochs` too, so they are no sign of a log."""
    return bool(roles.step) or fold(roles.round or "epochs") not in _OF_RESULTS


def _are_grouped(runs: Iterable[Any]) -> bool:
    """An export has one run after another. A log with the same columns may take them in turns."""
    groups = [repr(run) for run, _ in groupby(runs)]
    return len(groups) == len(set(groups))


def _is_history(path: Path, names: list[str]) -> bool:
    return _is_likely(path, names, stepped=_is_stepped(roles_of(tuple(names))))


def _is_likely(path: Path, names: Iterable[str], *, stepped: bool) -> bool:
    """It takes two of three: a step, a metric's name, and a file named like a log."""
    if any(fold(name) in _OF_SAMPLES for name in names):
        return False
    has_metric = any(_METRIC.search(name) for name in names)
    return stepped + has_metric + bool(LOG_NAME.search(path.stem)) >= 2
