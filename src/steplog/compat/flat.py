"""Metrics as the fields of a flat-form line, where lists and nesting are kept."""

import math
from collections.abc import Mapping
from numbers import Integral, Real
from typing import Any

from steplog.records import arrays
from steplog.records.names import leaves, stored_key
from steplog.records.plain import Plain
from steplog.records.warnings import Warnings


class _Flat(Plain):
    """As for a config, but NaN is null, one-element tensors are numbers, objects are text."""

    nonfinite: dict[str, str]

    def _convert(self, value: Any, path: str) -> Any:
        if arrays.is_array(value) and math.prod(value.shape) == 1:
            value = arrays.only_item(value)
        if isinstance(value, Integral) and not -(2**63) <= int(value) < 2**63:
            value = float(value)
        if isinstance(value, Real) and not math.isfinite(value):
            self.nonfinite[path] = str(float(value))
            return None
        known = isinstance(value, Real | str | Mapping | list | tuple | None)
        return super()._convert(value if known or arrays.is_array(value) else str(value), path)


def flat_fields(metrics: Mapping[Any, Any], warnings: Warnings) -> dict[str, Any]:
    """JSON fields that collide with no envelope field, with `_nonfinite` if it is needed."""
    flat = _Flat(lambda complaint: warnings.report(complaint, f"a value is left out: {complaint}"))
    flat.nonfinite = {}
    tree = flat.convert(metrics)
    fields, nonfinite = {}, {}
    for key, value in tree.items() if isinstance(tree, dict) else ():
        name = stored_key(key)
        if isinstance(value, dict) and "_type" in value:  # it would be read as media
            value["user/_type"] = value.pop("_type")
        fields[name] = value
        for path, leaf in leaves({key: value}):
            if leaf is None and path in flat.nonfinite:
                nonfinite[name + path[len(key) :]] = flat.nonfinite[path]
    return {**fields, "_nonfinite": nonfinite} if nonfinite else fields
