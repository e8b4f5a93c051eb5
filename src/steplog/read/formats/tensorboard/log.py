"""A folder of event files, or one of them, as a log."""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from steplog.read.formats.base import ForeignLog
from steplog.read.formats.configs import Configs
from steplog.read.formats.tensorboard import folder
from steplog.read.formats.tensorboard.folder import Part
from steplog.read.log import StartOverError

if TYPE_CHECKING:
    from steplog.read.store.builder import Builder


class EventLog(ForeignLog):
    """Images, histograms and text are kept as their place in a file, and read when asked for."""

    format = "tensorboard"
    appendable = True

    def __init__(self, path: Path, file: Path | None = None) -> None:
        super().__init__(path, file)
        self._known: list[Path] = []

    def sources(self) -> list[Path]:
        self._known = list(self._parts())
        return self._known

    def read_records(self, into: "Builder", configs: Configs) -> None:
        from steplog.read.formats.tensorboard.events import EventFile

        parts = self._parts()
        self._known, later = list(parts), set(map(str, parts))
        if not later.issuperset(into.offsets):
            raise StartOverError
        for path, part in parts.items():
            later.remove(str(path))
            EventFile(path, part, later, into, configs).read()

    def unpack(self, fields: Mapping[str, Any]) -> Any:
        from steplog.read.formats.tensorboard.events import unpack

        return unpack(self._known or self.sources(), fields)

    def _parts(self) -> dict[Path, Part]:
        """Each file in the order of reading, with how its tags are named."""
        if not self.file.is_dir():
            return {self.file: Part()}
        files, folders = folder.listing(self.path)
        found = {self.path / name: Part() for name in folder.event_files(files)}
        for name, part in folder.parts(self.path, files, folders).items():
            inside = folder.event_files(folder.listing(self.path / name)[0])
            found |= {self.path / name / each: part for each in inside}
        return found
