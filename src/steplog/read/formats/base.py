"""What the logs of other tools have in common."""

from abc import abstractmethod
from pathlib import Path
from typing import TYPE_CHECKING

from steplog.read.formats.configs import Configs, side_file
from steplog.read.log import Log

if TYPE_CHECKING:
    from steplog.read.store.builder import Builder


class ForeignLog(Log):
    """A log with a config that may stand beside it. `path` is `file`, or the folder it is in."""

    def __init__(self, path: Path, file: Path | None = None) -> None:
        super().__init__(path)
        self.file = file or path

    def sources(self) -> list[Path]:
        """The files with the records."""
        return [self.file]

    def files(self) -> list[Path]:
        side = side_file(self.path)
        return [*self.sources(), *([side] if side else [])]

    def read(self, into: "Builder") -> None:
        configs = Configs(into, side_file(self.path))
        self.read_records(into, configs)
        configs.finish()

    @abstractmethod
    def read_records(self, into: "Builder", configs: Configs) -> None:
        """As `Log.read`, with what the log holds of the config going to `configs`."""
