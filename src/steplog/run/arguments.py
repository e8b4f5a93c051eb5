"""The checks on `init`'s arguments. All of them run before anything is written."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from steplog.records.plain import clean_text
from steplog.records.problems import SteplogError
from steplog.records.values import as_step


def as_folder(value: object) -> Path:
    """An absolute path, so that a later change of the working folder moves nothing."""
    if not isinstance(value, str | os.PathLike):
        raise TypeError(f"dir must be a path, not {type(value).__name__}")
    text = os.fsdecode(value)
    if "\0" in text or "://" in text:
        raise ValueError(f"dir must be a folder on a local or mounted disk, not {text!r:.100}")
    return Path(os.path.abspath(os.path.expanduser(text)))


def as_tags(value: object) -> list[str]:
    """Distinct tags. A lone string is one tag."""
    if value is None or isinstance(value, str):
        value = [value] if value else []
    tags: list[Any] = list(value) if isinstance(value, Iterable) else [value]
    for tag in tags:
        if not isinstance(tag, str):
            raise TypeError(f"tags must be strings, not {type(tag).__name__}")
    return list(dict.fromkeys(map(clean_text, tags)))


def as_whole(argument: str, value: object, lowest: int) -> int:
    """A whole number of at least `lowest`. `1e5` counts, because configs often say that."""
    try:
        number = as_step(value)
    except SteplogError:
        raise TypeError(f"{argument} must be a whole number, not {value!r:.40}") from None
    if number < lowest:
        raise ValueError(f"{argument} must be {lowest} or more, not {number}")
    return number


def check_flags(**flags: object) -> None:
    """Each must be a bool: the string "false" would otherwise be true."""
    for argument, value in flags.items():
        if not isinstance(value, bool):
            raise TypeError(f"{argument} must be True or False, not {value!r:.40}")


def check_choice(argument: str, value: Any, choices: tuple[str | None, ...]) -> None:
    """`value` must be one of `choices`."""
    if not (value is None or isinstance(value, str)) or value not in choices:
        known = ", ".join(map(repr, choices))
        raise ValueError(f"{argument} must be one of {known}, not {value!r:.40}")
