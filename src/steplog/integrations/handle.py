"""The run of a framework's logger. It opens late, because a checkpoint may say which run it is."""

import os
from collections.abc import Mapping
from typing import Any

import orjson

from steplog.integrations import locate
from steplog.integrations.options import Options
from steplog.integrations.sparing import Extent, spare
from steplog.integrations.watches import Watches
from steplog.journal import files
from steplog.journal.attempts import read_attempts
from steplog.records.warnings import Warnings
from steplog.run.run import Run
from steplog.run.start import init


class Handle:
    """Opens its run when that is first needed, and again as a new attempt after a close.

    A copy in another process, as a spawning launcher makes, continues the same run. It tells the
    original and the other copies through a note on disk.
    """

    def __init__(
        self, dir: str | os.PathLike[str], name: str | None, options: dict[str, Any]
    ) -> None:
        self._options = Options(dir, name, options)
        self.parent, self.main_rank = self._options.parent, self._options.main_rank
        self.asked = name
        self.warnings = Warnings()
        self._creator = os.getpid()
        self._note = self.parent / files.LAUNCHES / f"{os.urandom(10).hex()}.json"
        self._note_seen: str | None = None
        self._name: str | None = None
        self._id: str | None = None
        self._writer: str | None = None
        self._run: Run | None = None
        self._spared: Extent | None = None
        self._configs: list[object] = []
        self._early_configs: list[object] = []
        self._watches = Watches()
        self._trained = False
        self._first_open = True

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_run": None, "_spared": None, "_early_configs": []}

    @property
    def name(self) -> str | None:
        """The run's name or, until that is settled, the name that it will ask for."""
        return self._settled() or self.asked

    @property
    def run_id(self) -> str | None:
        """The run's id, once that is settled."""
        self._settled()
        return self._id

    @property
    def opened(self) -> Run | None:
        """The run, if it is open now."""
        return self._run

    @property
    def has_config(self) -> bool:
        """Whether a config waits for the run to open."""
        return bool(self._configs)

    @property
    def trained(self) -> bool:
        """Whether a training was logged or restored here, so that a new one needs a new run."""
        self._settled()
        return self._trained

    @property
    def is_bound(self) -> bool:
        """Whether only one run can be meant, whatever else was asked for under its name."""
        given = self._options.given
        return self.trained or bool(given.get("resume") or given.get("writer"))

    def note_training(self) -> None:
        """A training batch runs."""
        if not self._trained:
            self._trained = True
            self._leave_note()

    def _settled(self) -> str | None:
        note = files.read_json(self._note) if self._run is None else None
        if note and note["serial"] != self._note_seen:
            self._name, self._id, self._note_seen = note["name"], note["id"], note["serial"]
            self._trained = self._watches.served = note["trained"]
            self._first_open = False
        return self._name

    def _leave_note(self) -> None:
        if self._run and self._run.is_main and (os.getpid() != self._creator or self._note_seen):
            self._note_seen = os.urandom(8).hex()
            note = {"name": self._name, "id": self._id, "trained": self._trained}
            self._note.parent.mkdir(exist_ok=True)
            files.replace(self._note, orjson.dumps(note | {"serial": self._note_seen}))

    def open(self) -> Run:
        """The run, which is opened if need be. Opened again like this, it hides nothing."""
        if self._run is not None:
            return self._run
        self._settled()
        again = not self._first_open
        run = self._start()
        if again:
            self._spared = spare(run)
        return run

    def open_for_training(self) -> Run:
        """The run, in an attempt whose replayed steps hide the earlier ones."""
        if self._writer or (self._spared and self._spared.series):
            self.hand_over()
            self._writer = None
        self._spared = None
        return self._run or self._start()

    def open_for_evaluation(self) -> Extent:
        """Open the run so that nothing is hidden, and say how far it had got."""
        run = self.open()
        self._spared = self._spared or spare(run)
        return self._spared

    def _start(self) -> Run:
        options, name = self._options.for_init(), self._settled()
        if not self._first_open:
            options.pop("resume_step", None)
        if name:
            options |= {"resume": True} | ({"writer": self._writer} if self._writer else {})
        self._run = run = init(self.parent, name=name or self.asked, **options)
        self._first_open = False
        if run.is_main or options.get("ranks") == "all":
            self._name = run.name
        if run.is_main and (recorder := run._recorder):
            self._id = read_attempts(run.dir)[0].start["run_id"]
            if not name and self.asked not in (None, run.name):
                with recorder.journal.lock:
                    recorder.journal.event(locate.ASKED, name=self.asked)
            self._leave_note()
        while self._configs:
            self.log_config(self._configs.pop(0))
        self._watches.apply(run)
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
            return
        self._run.log_config(config)
        if not self._trained:
            self._early_configs.append(config)

    def watch(self, model: Any, every: int) -> None:
        """Watch a model now, if the run is open, and in each later attempt."""
        self._settled()
        self._watches.add(model, every)
        if self._run is not None:
            self._run.watch(model, every)

    def expect(self, total_steps: int) -> None:
        """Give the run its total, unless the user did."""
        if total_steps > 0 and (recorder := self.open()._recorder):
            recorder.expect(total_steps)

    def close(self, state: str | None = None) -> None:
        """End the attempt, if one is open."""
        run = self._run
        if run is not None and (run.is_main or self._options.given.get("ranks") == "all"):
            self._watches.served = self._trained
            self._run, self._spared, self._early_configs = None, None, []
            run.close(state=state)

    def hand_over(self) -> None:
        """End an attempt that was opened too early. What it watches is watched in the next."""
        if self._run is not None:
            self._watches.adopt(self._run)
        served = self._watches.served
        self.close("finished")
        self._watches.served = served

    def start_afresh(self) -> None:
        """The next `open` is that of a new handle with the same arguments."""
        if not self.trained:
            self._configs = self._early_configs + self._configs
        self.hand_over()
        self._run = self._name = self._id = self._writer = self._spared = None
        self._trained, self._early_configs = False, []

    def stamp(self) -> dict[str, Any]:
        """What a checkpoint keeps, for `restore`."""
        return {"run_id": self._id, "name": self._name, "asked": self.asked}

    def restore(self, *stamps: object, evaluating: str | None = None) -> Mapping[str, Any] | None:
        """Turn to the run that a checkpoint came from, and give its stamp. None for another run.

        An evaluation of a run that has not finished joins it as the writer `evaluating`. It then
        neither collides with the training nor makes a killed run look finished.
        """
        if self._options.given.get("writer"):
            return None
        usable = [each for each in stamps if isinstance(each, Mapping) and each.get("run_id")]
        # With another name, the user branches off.
        usable = [s for s in usable if self.asked in (None, s.get("asked"), s.get("name"))]
        own = self.run_id
        usable.sort(key=lambda stamp: (stamp["run_id"] != own, stamp.get("asked") != self.asked))
        for stamp in usable:
            if stamp["run_id"] != own or (self._writer and not evaluating):
                if (found := locate.by_stamp(self.parent, stamp)) is None:
                    continue
                self.start_afresh()
                self._name, self._id = found[0], stamp["run_id"]
                self._writer = evaluating if found[1].state != "finished" else None
                self._trained = True
            return stamp
        if usable:
            self.warnings.inform(
                ("elsewhere", usable[0]["run_id"]),
                f"the checkpoint's run {usable[0].get('name')} is not in {self.parent}, "
                "so it is not continued",
            )
        return None
