"""Keeps event files equal to what the journal shows.

TensorBoard's two loaders disagree on every step that does not advance its series: one deletes the
later points, and the other keeps both branches. So no such step is ever appended. A rewind, a late
step or a changed config marks the files stale, and the next flush writes them anew.
"""

import functools
import os
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from steplog.records.problems import describe
from steplog.records.types import Record
from steplog.sinks.base import RunInfo, Sink
from steplog.sinks.naming import name_for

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

        self._run = run_info
        self._seq = -1
        self._stale: set[EventFolder] = set()
        self._new_encoder = functools.partial(Encoder, run_info)
        self._encoder = self._new_encoder()
        paths = [self.log_dir or run_info.dir / "tensorboard"]
        if platform := os.environ.get(PLATFORM_VARIABLE):
            paths.append(Path(platform, run_info.name, run_info.writer or ""))
        unique = dict.fromkeys(path.resolve() for path in paths)
        self._folders = [EventFolder(path, f"steplog-{run_info.id}") for path in unique]
        for folder in self._folders:
            try:
                if run_info.resumed:  # its files may be torn, ahead of the cursor, or wiped
                    folder.path.mkdir(parents=True, exist_ok=True)
                    self._stale.add(folder)
                else:
                    folder.start(replace=True)
            except OSError as error:
                if self.required:
                    raise
                self._failed(folder, error)

    def write(self, records: Sequence[Record]) -> None:
        fresh = [record for record in records if record.seq > self._seq]
        if any(folder.is_open for folder in self._folders):
            data = b"".join(self._encoder.encode(fresh))
            if self._encoder.skipped:
                self._stale.update(self._folders)
            for folder in self._folders:
                try:
                    if folder.is_open:
                        folder.append(data)
                except OSError as error:
                    self._failed(folder, error)
        self._seq = fresh[-1].seq if fresh else self._seq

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

    def close(self) -> None:
        for folder in self._folders:
            folder.close()

    def _failed(self, folder: "EventFolder", error: OSError) -> None:
        self._stale.add(folder)
        self._run.warn(f"cannot write to {folder.path} ({describe(error)}); will keep trying")
