"""Runs that a release wrote open whole in every later one. Never edit or rewrite tests/stored."""

import math
import shutil

from support import ROOT, Collector, points

import steplog

STORED = ROOT / "tests/stored/format-1"
LOSS = [(0, 1.0), (1, 0.5), (2, 1 / 3), (3, 0.25), *((step, 0.125) for step in range(4, 8))]


def test_format_1_reads_back_whole():
    run = steplog.load(STORED)["full"]
    assert (run.state, run.step, run.total_steps, run.tags) == ("failed", 7, 8, ["fixture"])
    assert (run.config, run.damage) == ({"lr": 0.05, "net": {"dims": [4, 2], "act": None}}, [])
    assert points(run.dir, "loss") == LOSS
    assert math.isnan(run.series("loss", raw=True)["value"][5])
    assert points(run.dir, "tokens") == [(step, 2**60 + step) for step in range(8)]
    assert points(run.dir, "loss", rank=1) == [(0, 9.0)]
    assert run.summary == {
        "loss": 0.125,
        "tokens": 2**60 + 7,
        "ratio": -math.inf,
        "user/type": 1,
        "val/score": 0.75,
        "score": 2,
        "test/accuracy": 0.5,
    }
    objects = {key: run.objects(key)[7] for key in run.keys if key not in run.summary}
    picture, spread, rows = (objects.pop(f"val/{key}") for key in ("picture", "spread", "rows"))
    assert objects == {"val/phase": "été", "val/note": steplog.Text("hi")}
    assert (picture.encoded[:4], picture.size, picture.caption) == (b"\x89PNG", (2, 2), "eye")
    assert (spread.counts, spread.edges, rows.columns, rows.rows) == (
        (1, 2),
        (1, 1.5, 2),
        ("a",),
        ((1,),),
    )
    assert ([alert.message for alert in run.alerts], run.goal("score")) == (["halfway"], "max")
    assert run.system()["process/rss_gb"].min() > 0
    assert [(a.state, a.host, a.steps_redone, a.config_changes) for a in run.attempts] == [
        ("killed", "node7", 0, {}),
        ("failed", "node7", 2, {"lr": (0.1, 0.05)}),
    ]
    assert run.attempts[1].traceback.endswith("ValueError: boom\n")
    assert run.attempts[1].provenance["command"] == ["python", "train.py", "--token", "[redacted]"]


def test_its_flat_form_reads_back_whole():
    run = steplog.load(STORED)["flat"]
    assert (run.state, run.config) == ("finished", {"lr": 0.1, "net": {"width": 4}})
    assert (points(run.dir, "loss"), points(run.dir, "val/loss")) == ([(0, 2.0)], [(0, 1.5)])
    assert run.objects("sizes") == {0: [1, 2]}


def test_it_is_synced_and_resumed(start, tmp_path):
    folder = shutil.copytree(STORED / "full", tmp_path / "full")
    sent = (folder / "dllogger.json").read_text()
    with start(name="full", resume=True, sinks=["dllogger"], strict=True) as run:
        run.log({"loss": 0.0})
    assert points(folder, "loss") == [*LOSS, (8, 0.0)]
    assert (folder / "dllogger.json").read_text().removeprefix(sent).count("\n") == 1
    steplog.sync(folder, [sink := Collector()])
    assert sink.steps[:4] == [0, 1, 2, 3]
