"""Results as strict JSON data."""

import math
from collections.abc import Mapping
from datetime import datetime
from pathlib import PurePath
from typing import Any


def strict(data: Any) -> Any:
    """NaN and the infinities become "nan", "inf" and "-inf"; times and paths become text."""
    if isinstance(data, float):
        return data if math.isfinite(data) else str(data)
    if isinstance(data, Mapping):
        return {key: strict(value) for key, value in data.items()}
    if isinstance(data, list | tuple):
        return [strict(item) for item in data]
    if isinstance(data, datetime):
        return data.isoformat()
    return str(data) if isinstance(data, PurePath) else data
