"""The run of a framework's logger. It opens late, because a checkpoint may say which run it is."""

import inspect
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import orjson

from steplog.journal import files
from steplog.journal.attempts import Attempt, read_attempts
from steplog.records.problems import Problems, SteplogError
from steplog.run import arguments, folder
from steplog.run.run import Run
from steplog.run.start import init


class Handle:
    """Opens its run when that is first needed, and again as a new attempt after a close.

    A copy in another process, as a spawning launcher makes, continues the same run.
    """

    def __init__(
        self, dir: str | os.PathLike[str], name: str | None, options: dict[str, Any]
    ) -> None:
        inspect.signature(init).bind(dir, name=name, **options)
        if name is not None:
            folder.check_name("name", name)
        elif options.get("resume") or options.get("writer"):
            raise ValueError("resume=True and writer= need the name of the run")
        self.parent = arguments.as_folder(dir)
        self.asked = name
        self.problems = Problems()
        self._options: dict[str, Any] = {"progress": None} | options
        self._creator = os.getpid()
        self._note = self.parent / files.LAUNCHES / f"{os.urandom(10).hex()}.json"
        self._name: str | None = None
        self._id: str | None = None
        self._writer: str | None = None
        self._run: Run | None = None
        self._configs: list[object] = []
        self._first_open = True

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_run": None}

    @property
    def name(self) -> str | None:
        """The run's name or, until that is settled, the name that it will ask for."""
        return self._settled() or self.asked

    @property
    def main_rank(self) -> int:
        """The rank that writes the run's own journal."""
        return int(self._options.get("main_rank", 0))

    @property
    def opened(self) -> Run | None:
        """The run, if it is open now."""
        return self._run

    @property
    def has_config(self) -> bool:
        """Whether a config waits for the run to open."""
        return bool(self._configs)

    def _settled(self) -> str | None:
        if self._run is None and (note := files.read_json(self._note)):
            self._name, self._id, self._first_open = note["name"], note["id"], False
        return self._name

    def open(self) -> Run:
        """The run, which is opened if need be."""
        if self._run is not None:
            return self._run
        options = dict(self._options)
        if not self._first_open:
            options.pop("resume_step", None)
        if name := self._settled():
            options |= {"resume": True} | ({"writer": self._writer} if self._writer else {})
        self._run = run = init(self.parent, name=name or self.asked, **options)
        self._first_open = False
        if run.is_main or self._options.get("ranks") == "all":
            self._name = run.name
        if run.is_main:
            self._id = read_attempts(run.dir)[0].start["run_id"]
            if os.getpid() != self._creator or self._note.exists():
                self._note.parent.mkdir(exist_ok=True)
                files.replace(self._note, orjson.dumps({"name": run.name, "id": self._id}))
        while self._configs:
            run.log_config(self._configs.pop(0))
        return run

    @property
    def identity(self) -> tuple[str | None, ...]:
        """Which run this is. The main rank's is given to the others."""
        return self._name, self._id, self._writer

    @identity.setter
    def identity(self, identity: tuple[str | None, ...]) -> None:
        self._name, self._id, self._writer = identity

    def log_config(self, config: object) -> None:
        """Merge a config into the run's, now or when it opens."""
        if self._run is None:
            self._configs.append(config)
        else:
            self._run.log_config(config)

    def expect(self, total_steps: int) -> None:
        """Give the run its total, unless the user did."""
        if total_steps > 0 and (recorder := self.open()._recorder):
            recorder.expect(total_steps)

    def close(self, state: str | None = None) -> None:
        """End the attempt, if one is open."""
        run = self._run
        if run is not None and (run.is_main or self._options.get("ranks") == "all"):
            self._run = None
            run.close(state=state)

    def start_afresh(self) -> None:
        """The next `open` is that of a new handle with the same arguments."""
        self.close("finished")
        self._note.unlink(missing_ok=True)
        self._run = self._name = self._id = self._writer = None

    def stamp(self) -> dict[str, Any]:
        """What a checkpoint keeps, for `restore`."""
        return {"run_id": self._id, "name": self._name, "asked": self.asked}

    def restore(self, stamp: object, *, evaluating: str | None = None) -> bool:
        """Turn to the run that a checkpoint came from. False if this is to be another run.

        An evaluation of a run that has not finished joins it as the writer `evaluating`. It then
        neither collides with the training nor makes a killed run look finished.
        """
        if not isinstance(stamp, Mapping) or not stamp.get("run_id") or self._options.get("writer"):
            return False
        if self.asked not in (None, stamp.get("asked"), stamp.get("name")):
            return False  # the user gave another name, and so branches off
        self._settled()
        if self._id == stamp["run_id"] and (evaluating or not self._writer):
            return True
        if (found := _find(self.parent, stamp)) is None:
            self.problems.inform(
                ("elsewhere", stamp["run_id"]),
                f"the checkpoint's run {stamp.get('name')} is not in {self.parent}, "
                "so it is not continued",
            )
            return False
        self.start_afresh()
        self._name, self._id = found[0], stamp["run_id"]
        self._writer = evaluating if found[1].state != "finished" else None
        return True

    def stop_evaluating(self) -> None:
        """Training goes to the run's own journal, and never to an evaluation's."""
        if self._writer:
            self.close("finished")
            self._writer = None


def _find(parent: Path, stamp: Mapping[str, Any]) -> tuple[str, Attempt] | None:
    """The name and last attempt of the run with this id. Its folder may have been renamed."""
    found = [path.parent for path in parent.glob(f"*/{files.EVENTS}")]
    for place in sorted(found, key=lambda place: place.name != stamp.get("name")):
        try:
            attempts = read_attempts(place)
        except (OSError, SteplogError):
            continue
        if attempts and attempts[0].start.get("run_id") == stamp["run_id"]:
            return place.name, attempts[-1]
    return None
