"""Cut files, lost side files, deleted folders and power cuts."""

import os
import shutil
import subprocess
from base64 import b64decode

import numpy as np
import pytest
from stores import accumulated
from support import Collector, command, events, eventually, lines, points

import steplog
from steplog.journal import ownership
from steplog.sinks import TensorBoardSink


@pytest.mark.parametrize("name", ["metrics.jsonl", "events.jsonl"])
def test_a_file_cut_anywhere_in_its_last_records_is_read_and_resumed(start, tmp_path, name):
    with start() as run:
        run.log({"x": 0})
        run.log({"x": 1, "é": float("nan")})
        run.rewind(0)
        run.alert("é")
    whole = (run.dir / name).read_bytes()
    # After each whole line of the journal: the points, and the step that comes next.
    expected = {1: ([(0, 0)], 1), 2: ([(0, 0), (1, 1)], 2), 3: ([(0, 0)], 1)}
    ends = [at + 1 for at, byte in enumerate(whole) if byte == ord("\n")]
    # At every byte of the record with a character of two bytes, and at every seventh elsewhere.
    dense = range(ends[0], ends[1] + 2) if name == "metrics.jsonl" else ()
    for size in sorted({*dense, *range(ends[0], len(whole), 7), len(whole) - 1}):
        folder = shutil.copytree(run.dir, tmp_path / str(size))
        os.truncate(folder / name, size)
        if name == "events.jsonl":  # its end is lost, and its writer is this very process
            (folder / name).write_bytes(whole[:size].replace(b'"pid_start":', b'"pid_start":-'))
        count = (folder / "metrics.jsonl").read_bytes().count(b"\n")
        before, step = expected[count]
        assert points(folder, "x") == before
        with start(name=folder.name, resume=True) as resumed:
            resumed.log({"x": 9})
        assert points(folder, "x") == [*before, (step, 9)]
        assert lines(folder, "events.jsonl")[-1]["state"] == "finished"
        saved = [
            b64decode(e.get("base64", "")) or e["text"].encode() for e in events(folder, "torn")
        ]
        tail = whole[:size].rpartition(b"\n")[2]
        assert (saved, len(lines(folder))) == ([tail] if tail else [], count + 2)


@pytest.mark.parametrize("name", ["status.json", "config.json", "events.jsonl", "system.jsonl"])
@pytest.mark.parametrize("content", [None, b"", b"\0" * 100, b"[1]\n", b'{"summary":7}\n'])
def test_a_lost_or_ruined_side_file_costs_no_point(start, name, content):
    if (name, content) == ("config.json", b'{"summary":7}\n'):
        content = b'{"lr":'  # any whole object is a config
    with start(config={"lr": 1}) as run:
        run.log({"x": 0})
    (run.dir / name).unlink()
    if content is not None:
        (run.dir / name).write_bytes(content)
    view = steplog.load_run(run.dir)
    assert (view.config, view.summary) == ({"lr": 1}, {"x": 0})
    with start(resume=True) as run:
        run.log({"x": 1})
    view = steplog.load_run(run.dir)
    assert (view.config, view.state, points(run.dir, "x")) == (
        {"lr": 1},
        "finished",
        [(0, 0), (1, 1)],
    )


@pytest.fixture
def synced(monkeypatch):
    """The inodes that were fsynced."""
    inodes, fsync = set(), os.fsync
    monkeypatch.setattr(os, "fsync", lambda fd: (fsync(fd), inodes.add(os.fstat(fd).st_ino)))
    return inodes


@pytest.mark.parametrize("by", ["flush", "close", "timer"])
def test_records_media_and_folders_are_fsynced(start, synced, monkeypatch, by):
    monkeypatch.setattr(ownership, "HEARTBEAT_EVERY", 0.1 if by == "timer" else 1000)
    run = start(config={"lr": 1})
    run.log({"picture": steplog.Image(np.eye(2))})
    run.alert("note")
    names = ["..", ".", "metrics.jsonl", "events.jsonl", "config.json", "media"]
    paths = [*(run.dir / name for name in names), *run.dir.glob("media/*")]
    wanted = {path.stat().st_ino for path in paths}
    if by == "timer":
        eventually(lambda: wanted <= synced)
    else:
        assert not wanted & synced
        getattr(run, by)()
    assert wanted <= synced


def test_after_the_folder_is_deleted_the_other_sinks_get_everything(start, tmp_path, warnings):
    sink = Collector()
    run = start(sinks=[sink, TensorBoardSink(tmp_path / "board")], system=True)
    run.log({"x": 0})
    assert run.flush()
    shutil.rmtree(run.dir)
    run.log({"x": 1, "picture": steplog.Image(np.eye(2))})
    run.log_config({"lr": 1})
    assert not run.flush()
    run.close()
    assert (sink.steps, sink.records[1].values["picture"].format) == ([0, 1], "png")
    (events,) = {path.parent for path in (tmp_path / "board").rglob("*tfevents*")}
    assert [event.step for event in accumulated(events).Scalars("x")] == [0, 1]
    assert any("was deleted" in warning for warning in warnings())


def test_a_disk_that_is_full_for_good_leaves_training_and_the_other_sinks_alone(tmp_path):
    script = """
        import resource
        from steplog.testing import MemorySink
        run = steplog.init(name="r", sinks=["tensorboard", "dllogger", sink := MemorySink()])
        resource.setrlimit(resource.RLIMIT_FSIZE, (3000, 3000))
        for step in range(2000):
            run.log({"x": step, "note": steplog.Text("a" * 50)})
        run.alert("still here")
        while len(sink.records) < 2001:
            run.flush(0.2)
        run.close(timeout=0.2)
        print(sum(hasattr(record, "values") for record in sink.records))
    """
    result = subprocess.run(
        command(script), cwd=tmp_path, capture_output=True, text=True, check=True
    )
    assert result.stdout == "2000\n"
    assert "records were not written" in result.stderr
    stored = [line["x"] for line in lines(tmp_path / "runs/r")]
    assert stored == list(range(len(stored))) != []


def test_damage_in_two_of_fifty_runs_hides_nothing_else(start, tmp_path):
    for number in range(50):
        with start(name=f"r{number:02}") as run:
            run.log({"x": 1})
            run.log({"x": number})
    journal = tmp_path / "r07/metrics.jsonl"
    os.truncate(journal, journal.stat().st_size - 20)
    (tmp_path / "r08/status.json").write_bytes(b"")
    runs = steplog.load(tmp_path)
    assert runs.table()["x"].to_list() == [1 if number == 7 else number for number in range(50)]
    assert {run.name: run.damage for run in runs if run.damage} == {
        "r07": [f"{journal}, line 2: it is cut off"],
        "r08": [f"{tmp_path / 'r08/status.json'}: it is empty or damaged"],
    }
