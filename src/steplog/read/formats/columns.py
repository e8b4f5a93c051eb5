"""A JSON object with a list of numbers for each series, as Keras' `history.history` is."""

import re
from itertools import zip_longest
from typing import TYPE_CHECKING

from steplog.read.formats import document
from steplog.read.formats.base import ForeignLog
from steplog.read.formats.configs import Configs
from steplog.records.errors import SteplogError

if TYPE_CHECKING:
    from steplog.read.store.builder import Builder

_LIST = re.compile(r'"([^"\\]{1,200})"\s*:\s*\[\s*(?:"?-?\d|NaN|-?Infinity|null)')
_FIELD = re.compile(r'"\s*:')


def column_names(head: str) -> list[str]:
    """The series, if a file starts as one flat object whose fields are mostly such lists."""
    if not head.lstrip().startswith("{") or head.count("{") > 1:
        return []
    names = _LIST.findall(head)
    return names if 2 * len(names) > len(_FIELD.findall(head)) else []


class ColumnsLog(ForeignLog):
    """The fields that are no lists are the config."""

    format = "json"

    def read_records(self, into: "Builder", configs: Configs) -> None:
        fields = document.load(self.file)
        if not isinstance(fields, dict):
            raise SteplogError(f"{self.file} holds no object of lists")
        columns = {name: cells for name, cells in fields.items() if type(cells) is list}
        configs.add({name: value for name, value in fields.items() if name not in columns})
        longest = max(map(len, columns.values()), default=0)
        for name, cells in columns.items():
            if 0 < len(cells) < longest:
                fault = f"it has {len(cells)} of {longest} values, taken to be the first ones"
                into.damage(self.file, f"field {name!r:.50}", fault)
        rows = [dict(zip(columns, row, strict=True)) for row in zip_longest(*columns.values())]
        document.add_rows(self.file, rows, into, configs)
