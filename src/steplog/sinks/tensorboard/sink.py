"""Keeps event files equal to what the journal shows.

TensorBoard's two loaders disagree on every step that does not advance its series: one deletes the
later points, and the other keeps both branches. So a rewind, a late step or a changed config marks
the files stale, and the next flush writes them anew.
"""

import functools
import os
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from steplog.records.errors import describe
from steplog.records.plain import clean_text
from steplog.records.types import Record
from steplog.sinks.base import RunInfo, Sink, take_cursor
from steplog.sinks.naming import name_for, title

if TYPE_CHECKING:
    from steplog.sinks.tensorboard.folder import EventFolder

PLATFORM_VARIABLE = "TENSORBOARD_LOG_PATH"


class TensorBoardSink(Sink):
    """Scalars, images, histograms, text, tables, alerts and hparams, for TensorBoard.

    It writes to `log_dir`, by default the run's `tensorboard/`. Where TENSORBOARD_LOG_PATH is
    set, it also writes to a folder below that, named after the run.
    """

    def __init__(self, log_dir: str | os.PathLike[str] | None = None, *, required: bool = False):
        super().__init__(required=required)
        self.log_dir = None if log_dir is None else Path(log_dir).expanduser().absolute()
        self.name = name_for("tensorboard", self.log_dir)

    def open(self, run_info: RunInfo) -> None:
        # Imported here, on the sink's own thread, because they load protobuf.
        from steplog.sinks.tensorboard.encoder import Encoder
        from steplog.sinks.tensorboard.folder import EventFolder

        self._run, self._cursor = run_info, take_cursor(run_info)
        self._stale: set[EventFolder] = set()
        self._new_encoder = functools.partial(Encoder, run_info)
        self._encoder = self._new_encoder()
        owner = f"steplog-{run_info.id}"
        paths = [self.log_dir or run_info.dir / "tensorboard"]
        if platform := os.environ.get(PLATFORM_VARIABLE):
            paths.append(_own_folder(Path(platform, title(run_info)), owner, run_info.id))
        unique = dict.fromkeys(path.resolve() for path in paths)
        self._folders = [EventFolder(path, owner) for path in unique]
        sizes = self._restore() if run_info.resumed else {}
        for folder in self._folders:
            # Files that are not as the last flush left them were torn, added to, or wiped.
            if run_info.resumed and sizes.get(clean_text(str(folder.path))) != folder.size():
                self._stale.add(folder)
            try:
                folder.start(replace=not run_info.resumed)
            except OSError as error:
                if self.required:
                    raise
                self._failed(folder, error)

    def _restore(self) -> dict[str, int]:
        saved = self._cursor.state
        try:
            self._encoder.restore(saved["encoder"])
            return dict(saved["sizes"])
        except (KeyError, TypeError, AttributeError):
            return {}

    def write(self, records: Sequence[Record]) -> None:
        data = b"".join(self._encoder.encode(records))
        if self._encoder.skipped:
            self._stale.update(self._folders)
        for folder in self._folders:
            try:
                if folder.is_open:
                    folder.append(data)
            except OSError as error:
                self._failed(folder, error)

    def flush(self) -> None:
        errors = []
        for folder in [folder for folder in self._folders if folder in self._stale]:
            encoder = self._new_encoder()
            try:
                folder.start(encoder.encode_history(self._run.history()), replace=True)
            except OSError as error:
                errors.append(error)
            else:
                self._encoder = encoder
                self._stale.remove(folder)
        if errors:
            raise errors[0]
        sizes = {clean_text(str(folder.path)): folder.size() for folder in self._folders}
        self._cursor.state = {"sizes": sizes, "encoder": self._encoder.to_json()}

    def close(self) -> None:
        for folder in self._folders:
            folder.close()

    def _failed(self, folder: "EventFolder", error: OSError) -> None:
        self._stale.add(folder)
        self._run.warn(f"cannot write to {folder.path} ({describe(error)}); will keep trying")


def _own_folder(path: Path, owner: str, run_id: str) -> Path:
    """`path`, unless another run of the same name is there: they would erase each other."""
    apart = path.with_name(f"{path.name}-{run_id}")
    owners = {file.suffix[1:] for file in path.glob("*tfevents*.steplog-*")}
    return apart if (owners and owner not in owners) or os.path.isdir(apart) else path
