"""What a sink is."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from steplog.records.types import Record


@dataclass(frozen=True, kw_only=True)
class RunInfo:
    """The run that a sink is opened for."""

    name: str
    id: str
    """The same in every attempt. A named writer has its own."""
    dir: Path
    """The journal's folder. Keep any state of your own under `dir / "sinks"`."""
    writer: str | None
    attempt: int
    started: float
    """When the first attempt began, in Unix time."""
    tags: tuple[str, ...]
    config: Mapping[str, Any]
    """The merged config when the attempt began. Later ones arrive as records."""
    state: str
    """It is `running` or, when `sync` opens the sink, the run's state at that time."""
    resumed: bool
    """Whether this sink has been sent some of the journal before."""
    history: Callable[[], Iterator[Record]]
    """What `write` has accepted so far in all attempts, read again from the journal: without
    hidden and replaced points, and with each series in step order."""
    warn: Callable[[str], None]
    """Shows a warning. The same text is shown once."""


class Sink(ABC):
    """A destination for records. Subclass it, or pass any object that has a `write` method.

    All four methods are called on the sink's own thread. If one raises, steplog warns once and
    calls it again later with the same arguments, so a record can arrive twice; its `seq` tells.
    With `required`, a failure to open raises from `init`.
    """

    required: bool = False
    name: str = ""
    """Names the sink in warnings and keys its cursor, so different destinations need different
    names. If empty, the class's name is used."""

    def __init__(self, *, required: bool = False) -> None:
        self.required = required

    def open(self, run_info: RunInfo) -> None:  # noqa: B027 - optional
        """Get ready for a run."""

    @abstractmethod
    def write(self, records: Sequence[Record]) -> None:
        """Take the next records, in order."""

    def flush(self) -> None:  # noqa: B027 - optional
        """Make what was written safe. Those records are not sent again after a restart."""

    def close(self) -> None:  # noqa: B027 - optional
        """Release whatever `open` took."""
