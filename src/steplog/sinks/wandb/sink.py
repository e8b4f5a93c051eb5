"""One W&B run of the sink's own, continued by every attempt."""

import configparser
import contextlib
import netrc
import os
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from steplog.journal import files
from steplog.records.plain import Plain
from steplog.records.problems import SteplogError, require
from steplog.records.types import AlertRecord, ConfigRecord, MetricRecord, Record
from steplog.sinks.naming import name_for, title
from steplog.sinks.once import OnceSink, prepare_late_import
from steplog.sinks.wandb import rows

_SETTINGS = {
    "console": "off",
    "silent": True,
    # These would send the command line, the git remote and the code without redaction and, in a
    # sync, would describe the wrong machine.
    "x_disable_meta": True,
    "x_disable_stats": True,
    "x_save_requirements": False,
    "disable_git": True,
    "disable_code": True,
    "disable_job_creation": True,
}
_LOCAL_MODES = {"offline": "offline", "dryrun": "offline", "disabled": "disabled"}
_LONGEST_TAG = 64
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
        self._arguments = plain_arguments(init_arguments)
        settings = self._arguments.get("settings", {})
        given = {**_saved_settings(), **_from_environment(), **settings, **self._arguments}
        self._local_mode = mode = _LOCAL_MODES.get(given.get("mode", "online"))
        # What went into an offline folder has yet to go online, so each has its own cursor.
        place = [given.get(name) for name in ("base_url", "entity", "project", "id")]
        self.name = name_for(f"wandb-{mode}" if mode else "wandb", *place)

    def connect(self) -> bool:
        wandb = require("wandb", "wandb")
        folder = self.run.dir / files.SINKS
        folder.mkdir(exist_ok=True)
        tags = [*self.run.tags, *self._arguments.get("tags", ())]
        arguments = {"id": self.run.id, "name": title(self.run), "dir": folder, **self._arguments}
        arguments["tags"] = [tag[:_LONGEST_TAG] for tag in tags if tag]
        arguments["settings"] = _SETTINGS | self._arguments.get("settings", {})
        if self._local_mode:
            arguments["mode"] = self._local_mode
        else:
            _refuse_to_prompt(arguments["settings"])
            arguments.setdefault("resume", "allow")
        self._wandb = wandb.init(**arguments, reinit="create_new")
        rows.use_step_axis(self._wandb)
        self._send_config(self.run.config)
        self.kept["id"] = arguments["id"]
        return True

    def send(self, records: Sequence[Record]) -> None:
        for record in records:
            if isinstance(record, MetricRecord):
                fixed = {rows.STEP: record.step, "_timestamp": record.time}
                rows.send_row(self._wandb, fixed, record.values, self.run.warn)
            elif isinstance(record, ConfigRecord):
                self._send_config(record.config)
            elif isinstance(record, AlertRecord):
                heading = "Alert" if record.step is None else f"Alert at step {record.step}"
                self._wandb.alert(heading, record.message[:_LONGEST_ALERT], wait_duration=0)
            self.sent(record)

    def _send_config(self, config: Mapping[str, Any]) -> None:
        own = {"user/_wandb" if key == "_wandb" else key: value for key, value in config.items()}
        self._wandb.config.update(own, allow_val_change=True)

    def close(self) -> None:
        if self.state == "preempted":
            self._wandb.mark_preempting()
        self._wandb.finish(exit_code=exit_code(self.state))


def exit_code(state: str) -> int:
    """W&B shows 0 as finished, 255 as killed by its user, and any other code as failed."""
    return {"finished": 0, "running": 0, "interrupted": 255}.get(state, 1)


def plain_arguments(arguments: Mapping[str, Any]) -> dict[str, Any]:
    """Arguments for `wandb.init` without nulls, with OmegaConf nodes and Settings as dicts."""
    plain = {}
    for name, value in arguments.items():
        if hasattr(value, "model_fields_set"):
            value = {field: getattr(value, field) for field in value.model_fields_set}
        elif type(value).__module__.startswith("omegaconf"):
            value = Plain(lambda complaint: None).convert(value)
        if value is not None:
            plain[name] = value
    return plain


def _from_environment() -> dict[str, str]:
    names = ("mode", "base_url", "entity", "project")
    return {name: value for name in names if (value := os.environ.get(f"WANDB_{name.upper()}"))}


def _saved_settings() -> dict[str, str]:
    """What commands such as `wandb offline` have saved. Importing W&B to ask would block."""
    own = Path(os.environ.get("WANDB_CONFIG_DIR", "~/.config/wandb")).expanduser()
    local = Path(os.environ.get("WANDB_DIR", "."))
    parser = configparser.ConfigParser(interpolation=None)
    with contextlib.suppress(configparser.Error, UnicodeError):
        parser.read([own / "settings", local / "wandb/settings", local / ".wandb/settings"])
    return dict(parser["default"]) if parser.has_section("default") else {}


def _refuse_to_prompt(settings: Mapping[str, Any]) -> None:
    """Without a login, W&B would ask for one on the terminal, from the sink's thread."""
    known = {**_saved_settings(), **_from_environment(), **settings}
    variables = ("WANDB_API_KEY", "WANDB_IDENTITY_TOKEN_FILE")
    if (
        not (sys.stdin and sys.stdin.isatty())
        or "api_key" in known
        or any(map(os.getenv, variables))
    ):
        return
    host = urlsplit(known.get("base_url", "https://api.wandb.ai")).netloc
    with contextlib.suppress(OSError, netrc.NetrcParseError):
        if netrc.netrc(os.environ.get("NETRC")).authenticators(host):
            return
    raise SteplogError("W&B is not logged in: run `wandb login`, or set WANDB_MODE=offline")
