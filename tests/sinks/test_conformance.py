"""What every built-in sink must do, judged by what its destination holds."""

import math
import random

import numpy as np
import pytest
import stores
from support import python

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


def test_no_key_and_no_value_costs_another(start, place):
    keys = ["acc@1", "", "/", "a//b/", "../up", "..", ".", "_step", "_wandb", "損失", "x" * 300]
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


@pytest.mark.parametrize("cursor", ["kept", "behind"])
def test_a_resume_continues_and_repeats_nothing(start, place, cursor):
    with start(sinks=[place.sink()], config={"lr": 1}, strict=True) as run:
        run.log({"loss": 0.0})
        assert run.flush()
        (path,) = run.dir.glob("sinks/*.cursor.json")
        earlier = path.read_bytes()
        run.log({"loss": 1.0})
    if cursor == "behind":  # as after a crash between a write and a flush
        path.write_bytes(earlier)
    with start(sinks=[place.sink()], config={"lr": 2}, resume=True, strict=True) as run:
        run.log({"loss": 2.0})
    assert place.points(run.dir, "loss") == [(0, 0.0), (1, 1.0), (2, 2.0)]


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
    assert f'pip install ".[{name}]"' in warning
    assert f'pip install ".[{name}]"' in error
