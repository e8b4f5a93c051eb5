"""What the reader needs to know of one format."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

from steplog.records.text import Text

if TYPE_CHECKING:
    from steplog.read.store.builder import Builder


class StartOverError(Exception):
    """A log cannot go on from where it was, and is to be read again from its start."""


class Log(ABC):
    """The files of one run, in one format. `path` is the file or folder that names it.

    Making one is cheap, and imports no heavy library: it is done for every run that is listed.
    """

    format: ClassVar[str]
    appendable: ClassVar[bool] = False
    """Whether `read` goes on from `into.offsets`. If not, any change is read from the start."""

    def __init__(self, path: Path) -> None:
        self.path = path

    def files(self) -> list[Path]:
        """Every file that `read` takes something from, as of now."""
        return [self.path]

    @abstractmethod
    def read(self, into: "Builder") -> None:
        """Add the records. Raises SteplogError if the log as a whole cannot be understood."""

    def unpack(self, fields: Mapping[str, Any]) -> Any:
        """The Image, Histogram, Text or Table for a mapping that `read` gave as a value."""
        return Text(str(fields))
