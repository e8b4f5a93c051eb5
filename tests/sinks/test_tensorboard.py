import html
import io
import math
import re
import shutil
import threading

import numpy as np
import PIL.Image
import pytest
from board_server import tensorboard
from stores import scalars
from support import eventually, python
from tensorboard.backend.event_processing.event_file_loader import LegacyEventFileLoader as Loader

import steplog
from steplog.sinks import TensorBoardSink

PIXELS = np.arange(72, dtype=np.uint8).reshape(4, 6, 3)
MARKUP = "# *not* <b>bold</b> [a](b)\n```\n  x_y_z &amp;"
RUN = "a/tensorboard"


def shown(page):
    return html.unescape(re.sub("<[^>]+>", "", page)).strip()


@pytest.fixture(scope="module")
def logdir(tmp_path_factory):
    folder = tmp_path_factory.mktemp("runs")
    options = {"sinks": ["tensorboard"], "progress": None, "resume": True, "strict": True}
    config = {"lr": 0.1, "net": {"act": "relu", "bias": True, "dims": [1, 2]}, "none": None}
    with steplog.init(folder, name="a", config=config, **options) as run:
        for step in range(151):
            run.log({"loss": 1.0}, step=step)
        run.log({"gone": 1.0}, step=150)
    with steplog.init(folder, name="a", config={"lr": 0.2}, resume_step=100, **options) as run:
        for step in range(101, 121):
            run.log({"loss": 2.0}, step=step)
        for step, value in enumerate([0.0, math.nan, math.inf, -1e39, None, 2**40, True]):
            run.log({"odd": value}, step=step, kind="val")
        for step, value in [(10, 1), (30, 3), (20, 2), (30, 4), (40, 5)]:
            run.log({"late": value}, step=step, kind="val")
            run.flush()
        media = {"image": steplog.Image(PIXELS), "spread": steplog.Histogram([0, 1, 1, 4], bins=4)}
        media |= {
            "text": steplog.Text(MARKUP),
            "table": steplog.Table([[MARKUP, 1]], ["a_b_", "n"]),
        }
        run.log(media, step=120)
        run.alert("first")
        run.alert("second")
    return folder


@pytest.fixture(scope="module", params=["rust", "python"])
def server(logdir, request):
    with tensorboard(logdir, request.param) as server:
        eventually(lambda: server.scalars(RUN, "val/late") and server.sessions())
        yield server


def test_a_resumed_run_is_one_clean_curve(server):
    assert server.scalars(RUN, "loss") == [(s, 1.0 if s <= 100 else 2.0) for s in range(121)]
    assert server.scalars(RUN, "gone") == []


def test_late_and_repeated_steps_cost_no_point(server):
    assert server.scalars(RUN, "val/late") == [(10, 1), (20, 2), (30, 4), (40, 5)]


def test_zero_and_non_finite_values_show(server):
    expected = [(0, 0.0), (1, math.nan), (2, math.inf), (3, -math.inf), (5, 2.0**40), (6, 1.0)]
    assert str(server.scalars(RUN, "val/odd")) == str(expected)


def test_images_and_histograms_show(server):
    assert np.array_equal(PIL.Image.open(io.BytesIO(server.images(RUN, "image")[120])), PIXELS)
    ((_, step, bins),) = server.get("plugin/histograms/histograms", run=RUN, tag="spread")
    assert (step, bins) == (120, [[0, 1, 1], [1, 2, 2], [2, 3, 0], [3, 4, 1]])


def test_text_stays_text(server):
    def page(tag):
        return [entry["text"] for entry in server.get("plugin/text/text", run=RUN, tag=tag)]

    assert shown(page("text")[0]) == MARKUP
    cells = re.findall("<td>(.*?)</td>", page("table")[0], re.DOTALL)
    assert list(map(shown, cells)) == ["a_b_", "n", MARKUP, "1"]
    assert list(map(shown, page("_alerts"))) == ["first", "second"]


def test_the_hparams_tab_has_the_last_config_and_no_phantom_run(server):
    assert server.get("runs") == [RUN]
    (session,) = server.sessions().values()
    assert session["hparams"] == {
        "lr": 0.2,
        "net/act": "relu",
        "net/bias": True,
        "net/dims": "[1,2]",
        "none": "null",
    }
    assert {m["name"]["tag"]: m["value"] for m in session["metricValues"]}["loss"] == 2.0


@pytest.mark.parametrize("loader", ["rust", "python"])
def test_a_server_that_is_already_open_follows_a_rewind(start, tmp_path, loader):
    run = start(name="a", sinks=["tensorboard"])
    for step in range(10):
        run.log({"loss": 1.0}, step=step)
    with tensorboard(tmp_path, loader) as server:
        eventually(lambda: len(server.scalars(RUN, "loss")) == 10)
        run.rewind(2)
        run.log({"loss": 2.0})
        eventually(lambda: server.scalars(RUN, "loss") == [(0, 1), (1, 1), (2, 1), (3, 2)])


def test_the_platform_folder_gets_a_copy_even_after_it_was_wiped(start, tmp_path, monkeypatch):
    monkeypatch.setenv("TENSORBOARD_LOG_PATH", str(tmp_path / "platform"))
    with start() as run:
        run.log({"x": 1})
    assert scalars(tmp_path / "platform/run", "x") == [(0, 1)]
    shutil.rmtree(tmp_path / "platform")
    with start(resume=True) as run:
        run.log({"x": 2})
    for folder in (tmp_path / "platform/run", run.dir / "tensorboard"):
        assert scalars(folder, "x") == [(0, 1), (1, 2)]


def test_one_unusable_folder_does_not_stop_the_other(start, tmp_path, monkeypatch, warnings):
    (tmp_path / "file").touch()
    monkeypatch.setenv("TENSORBOARD_LOG_PATH", str(tmp_path / "file"))
    with start() as run:
        run.log({"x": 1})
    assert scalars(run.dir / "tensorboard", "x") == [(0, 1)]
    assert "file/run" in warnings()[0]


def test_a_rewrite_leaves_other_writers_files_alone(start, tmp_path):
    for name in ("x", "y"):
        with start(name=name, sinks=[TensorBoardSink(tmp_path / "shared")]) as run:
            run.log({name: 1}, step=5)
            run.log({name: 1}, step=1)
    assert sum(path.stat().st_size > 0 for path in (tmp_path / "shared").iterdir()) == 2


def test_a_missing_image_costs_only_itself(start, warnings):
    with start() as run:
        run.log({"image": steplog.Image(PIXELS), "x": 1})
    shutil.rmtree(run.dir / "media")
    start(resume=True, sinks=["tensorboard"]).close()
    assert scalars(run.dir / "tensorboard", "x") == [(0, 1)]
    assert "'image' is left out" in warnings()[0]


def test_it_needs_neither_torch_nor_tensorboard_nor_numpy(tmp_path):
    script = """
        import sys
        sys.modules.update(torch=None, tensorboard=None, numpy=None, PIL=None)
        steplog.init(name="r", sinks=["tensorboard"]).log({"x": 1, "h": steplog.Histogram([1])})
    """
    assert "needs the media extra (numpy is not installed)" in python(script, tmp_path).stderr
    assert scalars(tmp_path / "runs/r/tensorboard", "x") == [(0, 1)]


def test_a_clean_resume_rewrites_nothing(start):
    with start(sinks=["tensorboard"], config={"lr": 1}) as run:
        run.log({"x": 1})
    (first,) = (run.dir / "tensorboard").iterdir()
    before = first.read_bytes()
    with start(sinks=["tensorboard"], config={"lr": 1}, resume=True, resume_step=0) as run:
        run.log({"x": 2})
    assert first.read_bytes() == before
    assert scalars(run.dir / "tensorboard", "x") == [(0, 1), (1, 2)]


def test_new_points_show_even_if_the_rewrite_after_a_rewind_never_happens(start, monkeypatch):
    with start(sinks=["tensorboard"]) as run:
        for _ in range(4):
            run.log({"x": 1})
    monkeypatch.setattr(TensorBoardSink, "flush", lambda sink: None)
    with start(sinks=["tensorboard"], resume=True, resume_step=1) as run:
        run.log({"x": 2})
    assert scalars(run.dir / "tensorboard", "x") == [(0, 1), (1, 1), (2, 2)]


def test_runs_of_one_name_keep_apart_in_the_platform_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("TENSORBOARD_LOG_PATH", str(tmp_path / "platform"))
    for job in (1, 2, 1, 2):
        with steplog.init(tmp_path / str(job), name="train", resume=True, progress=None) as run:
            run.log({"x": job})
    found = [scalars(folder, "x") for folder in sorted((tmp_path / "platform").iterdir())]
    assert found == [[(0, 1), (1, 1)], [(0, 2), (1, 2)]]


@pytest.mark.parametrize("again", [False, True], ids=["goes on", "is rewound again"])
def test_new_points_show_while_a_rewrite_is_under_way(start, monkeypatch, again):
    monkeypatch.setattr("steplog.delivery.feeder.FLUSH_EVERY", 0.05)
    monkeypatch.setattr("steplog.journal.feed.BATCH_BYTES", 256)
    run, seen = start(sinks=["tensorboard"], strict=True), []
    folder = run.dir / "tensorboard"

    def between_batches(worker, share):
        """Plays the training loop and the onlooker, for as long as the new file is not whole."""
        if "tensorboard" in threading.current_thread().name and any(folder.glob(".partial.*")):
            if not seen:
                if again:
                    run.rewind(10)
                run.log({"x": 2})
            seen.append(scalars(folder, "x")[-1])

    for _ in range(30):
        run.log({"x": 1})
    assert run.flush()
    monkeypatch.setattr("steplog.records.worker.Worker.breathe", between_batches)
    run.rewind(20)
    expected = [*((step, 1) for step in range(11 if again else 21)), (11 if again else 21, 2)]

    def stored():
        """All points in the files, whether or not a loader would drop them."""
        events = (e for file in folder.glob("events*") for e in Loader(str(file)).Load())
        values = ((event.step, value) for event in events for value in event.summary.value)
        return [(step, value.simple_value) for step, value in values if value.tag == "x"]

    eventually(lambda: stored() == expected)
    assert seen[1] == expected[-1]
