"""One W&B run of the sink's own, continued by every attempt."""

import contextlib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from steplog.journal import files
from steplog.records.errors import SteplogError, require
from steplog.records.types import AlertRecord, ConfigRecord, MetricRecord, Record
from steplog.sinks import state
from steplog.sinks.naming import name_for, place_of, title
from steplog.sinks.once import Mark, OnceSink, ReplayError, prepare_late_import
from steplog.sinks.wandb import options, rows, service, stored
from steplog.sinks.wandb.ledger import Entry, Ledger

_LOCAL_MODES = {"offline": "offline", "dryrun": "offline", "disabled": "disabled"}
_LONGEST_ALERT = 4096


class WandBSink(OnceSink):
    """Sends a run to Weights & Biases. Its global run and the console are left alone.

    The arguments go to `wandb.init`: `project`, `entity`, `group`, `mode`, `settings` and so on.
    The run's name, id, tags and config are filled in.
    """

    def __init__(self, *, required: bool = False, **init_arguments: Any) -> None:
        super().__init__(required=required)
        prepare_late_import()
        for taken in ("config", "reinit"):
            if taken in init_arguments:
                raise TypeError(f"WandBSink sets {taken} itself; give a config to steplog.init")
        self._arguments = options.plain_arguments(init_arguments)
        self._tags = options.as_tags(self._arguments.get("tags"))
        given = options.given(self._arguments)
        self._local_mode = mode = _LOCAL_MODES.get(given.get("mode", "online"))
        self._shared = given.get("mode") == "shared"  # where W&B numbers the rows itself
        # What went into an offline folder has yet to go online, so each has its own cursor.
        self._kind = f"wandb-{mode}" if mode else "wandb"
        place = [given.get(name) for name in ("base_url", "entity", "project", "id", "dir")]
        self.name = name_for(self._kind, *place)

    def _find_mark(self) -> None:
        """Connect only if there can be something to say: each session is a new folder or upload."""
        self._library = require("wandb", "wandb")
        self._wandb: Any = None
        self._mark = None
        self._kept = state.load(self._run, self.name)
        if self._local_mode == "disabled":
            return
        ledger = Ledger(self._run, str(self._kept.get("destination")))
        last = ledger.finish()
        if last and self._local_mode and ledger.offline_step() < last.step:
            last = None
        if last and last.state == self._state and not self.required:
            self._mark = Mark(last.seq, last.attempt)
        else:
            self._connect()

    def _connect(self) -> bool:
        arguments = self._init_arguments()
        service.start(self._library, self._on_exit_hook)
        service.unfinished.add(self)
        self._wandb = service.init(self._library, arguments)
        try:
            self._find_place()
            rows.use_step_axis(self._wandb)
            self._send_config(self._run.config)
        except Exception:
            self._disconnect()
            raise
        return True

    def _init_arguments(self) -> dict[str, Any]:
        folder = self._run.dir / files.SINKS
        folder.mkdir(exist_ok=True)
        # W&B's default project depends on the script, and a sync is another script.
        arguments = {name: self._kept.get(name) for name in ("entity", "project")}
        arguments |= {
            "id": self._run.id,
            "name": title(self._run),
            "dir": folder,
            **self._arguments,
        }
        arguments["tags"] = [*options.as_tags(self._run.tags), *self._tags]
        settings = arguments["settings"] = options.sink_settings(arguments.get("settings") or {})
        if self._local_mode:
            arguments["mode"] = self._local_mode
        else:
            options.refuse_to_prompt(settings)
            arguments.setdefault("resume", "allow")
        return arguments

    def _find_place(self) -> None:
        """Learn where the run is, and how far it has got."""
        settings = self._wandb.settings
        if self._local_mode:
            where = [place_of(self._run, Path(settings.root_dir))]
        else:
            where = [settings.base_url, settings.entity]
        destination = name_for(f"{self._kind}-run", *where, settings.project, settings.run_id)
        self._kept = {"destination": destination, "project": settings.project}
        state.save(self._run, self.name, self._kept | {"entity": settings.entity})
        self._ledger = ledger = Ledger(self._run, destination)
        if self._local_mode:
            self._next_step = ledger.offline_step()
        elif self._shared:
            self._next_step = 0
        else:
            self._next_step = rows.first_step(self._wandb)
        self._mark = ledger.mark_at(self._next_step)
        self._file = place_of(self._run, Path(settings.sync_file))
        self._step_offset: int | None = None

    def write(self, records: Sequence[Record]) -> None:
        if self._local_mode == "disabled":
            return
        if self._wandb is None and self._unsent(records):
            before = self._mark or Mark()
            self._connect()
            if self._mark and self._mark.lacks(before):
                raise ReplayError
        try:
            super().write(records)
        except Exception:  # as after `wandb.teardown()`; the next try connects anew
            self._disconnect()
            raise

    def _send(self, records: Sequence[Record]) -> None:
        for record in records:
            if isinstance(record, MetricRecord):
                fixed = {rows.STEP: record.step, "_timestamp": record.time}
                step = None if self._shared else self._step_of(record)
                rows.send_row(self._wandb, fixed, record.values, self._run.warn, step, commit=True)
            elif isinstance(record, ConfigRecord):
                self._send_config(record.config)
            elif isinstance(record, AlertRecord):
                heading = "Alert" if record.step is None else f"Alert at step {record.step}"
                self._wandb.alert(heading, record.message[:_LONGEST_ALERT], wait_duration=0)

    def _step_of(self, record: Record) -> int:
        if self._step_offset is None:
            self._ledger.add(Entry(self._next_step, record.seq, self._run.attempt, self._file))
            self._step_offset = self._next_step - record.seq
        return record.seq + self._step_offset

    def _send_config(self, config: Mapping[str, Any]) -> None:
        own = {"user/_wandb" if key == "_wandb" else key: value for key, value in config.items()}
        self._wandb.config.update(own, allow_val_change=True)

    def _keep_mark(self) -> None:
        """Nothing is certain before the finish."""

    def close(self) -> None:
        run, self._wandb = self._wandb, None
        if run is None:
            return
        if self._state == "preempted":
            run.mark_preempting()
        step = 0 if self._shared else max(self._next_step, run.step)
        run.finish(exit_code=exit_code(self._state))
        service.unfinished.discard(self)
        if stored.gave_up_uploading(log := Path(run.settings.log_internal)):
            raise SteplogError(f"W&B refused the upload, and a sync will try again; see {log}")
        self._ledger.add(Entry(step, *(self._mark or Mark()), self._file, self._state))

    def _disconnect(self) -> None:
        run, self._wandb = self._wandb, None
        if run is not None:
            with contextlib.suppress(Exception):  # the failure that led here is the one to report
                run.finish(exit_code=1)


def exit_code(state: str) -> int:
    """W&B shows 0 as finished, 255 as killed by its user, and any other code as failed."""
    return {"finished": 0, "running": 0, "interrupted": 255}.get(state, 1)
