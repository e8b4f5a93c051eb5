"""Noticing the first value that is not finite, for the console and for webhooks."""

import math
from collections.abc import Mapping
from typing import Any


class FirstNonfinite:
    """It speaks of the first such value, and again of the first loss if that comes later.

    An infinite gradient norm is normal under loss scaling, and must not keep a NaN loss quiet.
    """

    def __init__(self) -> None:
        self._spoke = False
        self.is_looking = True
        """Whether `look` can still find anything."""

    def look(self, values: Mapping[str, Any], step: int) -> tuple[str, str] | None:
        """The series to tell of in this record, if any, and a sentence about it."""
        found = [
            key
            for key, value in (values.items() if self.is_looking else ())
            if type(value) is float and not math.isfinite(value)
        ]
        losses = [key for key in found if "loss" in key.lower() and not key.startswith("watch")]
        if not (losses or (found and not self._spoke)):
            return None
        self._spoke, self.is_looking = True, not losses
        key = (losses or found)[0]
        found.remove(key)
        value = "NaN" if math.isnan(values[key]) else values[key]
        others = f"{len(found):,} more series are" if found[1:] else found and f"{found[0]} is"
        more = f", and {others} not finite" if others else ""
        return key, f"{key} is {value} at step {step:,}{more}"
