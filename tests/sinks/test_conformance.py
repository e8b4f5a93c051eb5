"""What every built-in sink must do, judged by what its destination holds."""

import math
import os
import random
import signal

import numpy as np
import pytest
import stores
from disks import Disk
from support import events, python

import steplog
from steplog.sinks import DLLoggerSink, MLflowSink, TensorBoardSink, WandBSink
from steplog.testing import MemorySink


class Destination:
    """Makes sinks for one place, and reads a series back from it."""

    def __init__(self, kind, request):
        self.kind = kind
        self.uri = request.getfixturevalue("mlflow_uri") if kind == "mlflow" else None
        self.memory = MemorySink()

    def sink(self):
        return {
            "tensorboard": TensorBoardSink,
            "wandb": WandBSink,
            "dllogger": DLLoggerSink,
            "mlflow": lambda: MLflowSink(self.uri, "tests"),
            "memory": lambda: self.memory,
        }[self.kind]()

    def series(self, folder):
        """The names of all series."""
        if self.kind == "tensorboard":
            return set(stores.accumulated(folder / "tensorboard").Tags()["scalars"])
        if self.kind == "wandb":
            own = {"step", "_step", "_runtime", "_timestamp"}
            return {key for row in stores.Offline(folder).rows for key in row} - own
        if self.kind == "dllogger":
            return {k for r in stores.dllogger_records(folder / "dllogger.json") for k in r["data"]}
        if self.kind == "mlflow":
            return set(stores.mlflow_run(self.uri, folder)[1].data.metrics)
        return {key for record in self.memory.records for key in getattr(record, "values", ())}

    def points(self, folder, key):
        if self.kind == "tensorboard":
            return stores.scalars(folder / "tensorboard", key)
        if self.kind == "wandb":
            return stores.Offline(folder).points(key)
        if self.kind == "dllogger":
            logged = stores.dllogger_records(folder / "dllogger.json")
            return [(r["step"], r["data"][key]) for r in logged if key in r["data"]]
        if self.kind == "mlflow":
            client, run = stores.mlflow_run(self.uri, folder)
            return [(m.step, m.value) for m in client.get_metric_history(run.info.run_id, key)]
        found = [r for r in self.memory.records if key in getattr(r, "values", ())]
        return [(record.step, record.values[key]) for record in found]


@pytest.fixture(params=["tensorboard", "wandb", "dllogger", "mlflow", "memory"])
def place(request):
    return Destination(request.param, request)


def test_every_point_arrives_once_and_a_late_one_too(start, place):
    with start(sinks=[place.sink()], strict=True) as run:
        for step in range(600):
            run.log({"loss": step / 4, "other": 1})
        run.log({"loss": 2.0}, step=500, kind="val")
        run.log({"loss": 1.0}, step=100, kind="val")
    assert place.points(run.dir, "loss") == [(step, step / 4) for step in range(600)]
    assert sorted(place.points(run.dir, "val/loss")) == [(100, 1.0), (500, 2.0)]


ODD_KEYS = ["acc@1", "", "/", "a//b/", "../up", "..", ".", "_step", "_wandb", "損失", "x" * 300]


def test_every_odd_key_arrives_as_a_series_of_its_own(start, place):
    with start(sinks=[place.sink()], strict=True) as run:
        run.log({key: number for number, key in enumerate(ODD_KEYS)})
    stored = sorted(place.points(run.dir, name) for name in place.series(run.dir))
    assert stored == [[(0, number)] for number in range(len(ODD_KEYS))]


def test_no_key_and_no_value_costs_another(start, place):
    keys = ODD_KEYS
    media = [
        steplog.Image(np.eye(3)),
        steplog.Text("t"),
        steplog.Table([[1]]),
        steplog.Histogram([1]),
    ]
    config = dict.fromkeys(keys, "v" * 9000) | {"nested": {"none": None, "list": [1]}}
    with start(sinks=[place.sink()], config=config, tags=["t" * 99, "a:b"], strict=True) as run:
        for value in [1.0, math.nan, -math.inf, 2**62, 1e300, True, None, "text", *media]:
            run.log({**dict.fromkeys(keys, value), "loss": 0.5})
    assert place.points(run.dir, "loss") == [(step, 0.5) for step in range(12)]


def test_a_resume_continues_and_repeats_nothing(start, place):
    for number in range(3):
        with start(sinks=[place.sink()], config={"lr": number}, resume=True, strict=True) as run:
            run.log({"loss": number})
    assert place.points(run.dir, "loss") == [(0, 0), (1, 1), (2, 2)]


STORED = ["tensorboard", "wandb", "dllogger", "mlflow"]


@pytest.fixture(scope="module")
def killed(tmp_path_factory, mlflow_uri):
    """Runs that were killed with their helper processes, each sink's cursor at step 9."""
    folder = tmp_path_factory.mktemp("killed")
    script = f"""
        import psutil, time
        from steplog.delivery import live as delivery
        delivery.FLUSH_EVERY = 1000
        runs = []
        for name, steps in dict(whole=500, cut5=20, cut15=20).items():
            sinks = [*{STORED[:3]}, steplog.sinks.MLflowSink("{mlflow_uri}", "tests")]
            runs.append(run := steplog.init(name=name, sinks=sinks, progress=None, system=False))
            for step in range(steps):
                run.log({{"loss": step}})
                assert step != 9 or run.flush(100)
        deliveries = [each for run in runs for each in run._writing.threads._deliveries]
        while any(each._feeder.is_behind(each._end()) for each in deliveries):
            time.sleep(0.05)
        for process in [*psutil.Process().children(recursive=True), psutil.Process()]:
            process.kill()
    """
    result = python(script, folder, env=stores.own_helper(os.environ))
    assert result.returncode == -signal.SIGKILL, result.stderr
    return folder / "runs"


def resume(folder, sinks, values, **options):
    quiet = {"progress": None, "system": False, "strict": True}
    with steplog.init(
        folder.parent, name=folder.name, resume=True, sinks=sinks, **quiet, **options
    ) as run:
        for value in values:
            run.log({"loss": value})


def test_after_a_kill_every_point_arrives_once(killed, request):
    places = [Destination(kind, request) for kind in STORED]
    resume(killed / "whole", [place.sink() for place in places], [500])
    for place in places:
        stored = place.points(killed / "whole", "loss")
        assert stored == [(step, step) for step in range(501)], place.kind


@pytest.mark.parametrize("kept", [5, 15], ids=["before the cursor", "after the cursor"])
def test_what_follows_a_lost_tail_arrives(killed, request, kept):
    folder, places = killed / f"cut{kept}", [Destination(kind, request) for kind in STORED]
    journal = folder / "metrics.jsonl"
    journal.write_bytes(b"".join(journal.read_bytes().splitlines(keepends=True)[:kept]))
    resume(folder, [], range(100, 110))  # writes over the place where the cursors stood
    resume(folder, [place.sink() for place in places], [110])
    expected = list(enumerate([*range(kept), *range(100, 111)]))
    for place in places:
        stored = place.points(folder, "loss")
        assert sorted(point for point in stored if point in expected) == expected, place.kind


def test_a_sink_that_knows_repeats_by_seq_alone_gets_what_follows_a_lost_tail(start):
    with start(sinks=[sink := MemorySink()]) as run:
        for step in range(5):
            run.log({"x": step})
    (run.dir / "metrics.jsonl").write_bytes(b"")
    for value in (10, 11):
        with start(sinks=[sink], resume=True) as run:
            run.log({"y": value})
    assert sink.series("y") == [(0, 10), (1, 11)]


def test_a_sink_that_got_a_gap_and_reads_the_journal_again_skips_nothing(start, place, monkeypatch):
    monkeypatch.setattr("steplog.journal.appender.MAX_BACKLOG", 500)
    monkeypatch.setattr("steplog.delivery.live._HURRIED_RETRIES", ())
    disk, run = Disk(monkeypatch), start(sinks=[sink := place.sink()])
    disk.refused = run.dir / "metrics.jsonl"
    for step in range(40):
        if step == 20:
            run.flush()
            disk.refused = None
            assert run.flush()
        if step == 25:  # from here on, nothing reaches the destination
            assert run.flush()
            sink.write = lambda records: 1 / 0
        run.log({"loss": step})
    run.close()
    del sink.write
    assert events(run.dir, "gap")[0]["records"] > 10
    (run.dir / f"sinks/{sink.name}.cursor.json").unlink()
    steplog.sync(run.dir, [place.sink()])
    kept = [step for step in range(40) if place.kind != "tensorboard" or step in stored(run)]
    assert place.points(run.dir, "loss") == [(step, step) for step in kept]


def stored(run):
    return steplog.load_run(run.dir).series("loss")["step"].to_list()


def test_a_sync_leaves_out_a_point_that_a_later_one_replaced(start, place):
    with start() as run:
        run.log({"a": 1, "b": 1}, step=0)
        run.log({"a": 2, "b": None}, step=0)
    steplog.sync(run.dir, [place.sink()])
    assert (place.points(run.dir, "a"), place.points(run.dir, "b")[0]) == ([(0, 2)], (0, 1))


def test_a_sync_sends_the_stitched_history_once(start, place):
    for attempt, resume_step in enumerate([None, 1, 3]):
        with start(resume=True, resume_step=resume_step) as run:
            for _ in range(3):
                run.log({"loss": attempt})
    (first,) = steplog.sync(run.dir, [place.sink()]).values()
    (second,) = steplog.sync(run.dir, [place.sink()]).values()
    assert (first, second) == (14, 0)
    assert place.points(run.dir, "loss") == list(enumerate([0, 0, 1, 1, 2, 2, 2]))


def test_the_global_random_state_is_left_alone(start, place):
    sink = place.sink()
    before = random.getstate(), np.random.get_state()[1].tolist()
    with start(sinks=[sink], config={"a": 1}, strict=True) as run:
        run.log({"loss": 1.0, "image": steplog.Image(np.eye(3)), "table": steplog.Table([[1]])})
    assert (random.getstate(), np.random.get_state()[1].tolist()) == before


@pytest.mark.parametrize(("name", "sink"), [("wandb", "WandBSink"), ("mlflow", "MLflowSink")])
def test_a_missing_library_warns_once_or_raises_if_required(tmp_path, name, sink):
    script = f"""
        import sys
        sys.modules["{name}"] = None
        with steplog.init(name="r", sinks=["{name}"], progress=None) as run:
            run.log({{"x": 1}})
        print("trained", flush=True)
        steplog.init(sinks=[steplog.sinks.{sink}(required=True)])
    """
    result = python(script, tmp_path)
    warning, next_line, *_, error = result.stderr.splitlines()
    assert (result.stdout, next_line.startswith("Traceback")) == ("trained\n", True)
    assert f"needs the {name} extra" in warning
    assert f"needs the {name} extra" in error
