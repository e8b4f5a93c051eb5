"""Noticing the first value that is not finite, for the console and for webhooks."""

import math
from collections.abc import Mapping
from typing import Any

_MOST_NOTICES = 3


class FirstNonfinite:
    """It speaks a few times at most, and of each series once.

    Once would be too few: an infinite gradient norm, which is normal under loss scaling, would
    then keep a NaN loss quiet.
    """

    def __init__(self) -> None:
        self._series: set[str] = set()
        self._notices = 0

    @property
    def is_looking(self) -> bool:
        """Whether `look` can still find anything."""
        return self._notices < _MOST_NOTICES

    def look(self, values: Mapping[str, Any], step: int) -> tuple[str, str] | None:
        """A series that is not finite for the first time, and a sentence about it."""
        new = [
            key
            for key, value in (values.items() if self.is_looking else ())
            if type(value) is float and not math.isfinite(value) and key not in self._series
        ]
        if not new:
            return None
        self._series.update(new)
        self._notices += 1
        key = min(new, key=lambda key: "loss" not in key.lower())
        value = "NaN" if math.isnan(values[key]) else values[key]
        others = f", and {len(new) - 1:,} more series are not finite" if new[2:] else ""
        others = (
            f", and {next(k for k in new if k != key)} is not finite" if len(new) == 2 else others
        )
        return key, f"{key} is {value} at step {step:,}{others}"
