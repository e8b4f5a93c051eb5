"""A writer whose folder or journal is no longer its own."""

import json
import os
import shutil
import time

import pytest
from support import Collector, events, eventually, lines, points

import steplog
from steplog.journal import ownership
from steplog.journal.writer import Journal
from steplog.run.heartbeat import Heartbeat


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.fixture
def suspended(start, monkeypatch):
    """Opens a run that looks dead, and whose heartbeat does not look around."""
    monkeypatch.setattr(Heartbeat, "_beat", lambda heartbeat: 1000)
    monkeypatch.setattr(ownership, "HEARTBEAT_EVERY", 1000)

    def open_run(**options):
        with monkeypatch.context() as patch:
            patch.setattr(ownership, "_started", lambda process: -1000)
            run = start(**options)
        run.log({"x": 1})
        assert run.flush()
        return run

    return open_run


@pytest.mark.parametrize("noticed_by", ["flush", "lease"])
def test_a_writer_that_wakes_after_a_takeover_writes_nothing_more(
    start, suspended, monkeypatch, warnings, noticed_by
):
    if noticed_by == "lease":
        monkeypatch.setattr(ownership, "LEASE", 0.2)
    old = suspended(sinks=["tensorboard", "dllogger", sink := Collector()])
    with start(resume=True) as new:
        new.log({"x": 2})
    before = contents(new.dir)
    if noticed_by == "flush":
        assert not old.flush()
    else:
        time.sleep(ownership.LEASE)
    old.log({"x": -1})
    old.rewind(-1)
    old.log_config({"lr": 1})
    old.close(state="preempted")
    assert (contents(new.dir), sink.steps) == (before, [0])
    (warning,) = warnings()
    assert "taken over" in warning


def test_what_an_old_writer_adds_before_it_notices_ends_nothing(start, suspended, monkeypatch):
    old = suspended()
    new = start(resume=True, sinks=[sink := Collector()])
    with monkeypatch.context() as patch:
        patch.setattr(Journal, "check", lambda journal: True)
        old.log({"stray": 1})
        old.close(state="preempted")
    assert [a.state for a in steplog.load_run(new.dir).attempts] == ["preempted", "running"]
    with pytest.raises(steplog.SteplogError, match="being written"):
        start(resume=True)
    for flush in (True, False):
        new.log({"x": 2, "a_longer_line_than_the_stray_one": 1})
        assert not flush or new.flush()
    new.close()
    assert sink.steps == [0, 1, 1, 2]


@pytest.mark.parametrize("room", [0, 10])
def test_a_failed_write_cuts_nothing_of_another_writers(start, suspended, monkeypatch, room):
    old, write = suspended(), os.write
    new = start(resume=True)
    new.log({"x": 2})

    def full(fd, data):
        nonlocal room
        if not room:
            monkeypatch.setattr(os, "write", write)
            raise OSError(28, "No space left on device")
        written, room = write(fd, data[:room]), 0
        return written

    monkeypatch.setattr(os, "write", full)
    old.log({"x": -1}, step=9)
    old.close()
    assert [line.get("x") for line in lines(new.dir)][:3] == [1, None, 2]


@pytest.mark.parametrize("name", ["metrics.jsonl", "events.jsonl"])
def test_a_file_that_is_replaced_under_its_writer_is_noticed(start, warnings, monkeypatch, name):
    monkeypatch.setattr(ownership, "HEARTBEAT_EVERY", 0.1)
    run = start()
    os.replace(shutil.copy(run.dir / name, run.dir / "edited"), run.dir / name)
    assert f"{name} was deleted or replaced" in eventually(warnings)[0]
    assert not run.flush()


def test_a_deleted_run_leaves_a_new_run_of_its_name_alone(start, warnings):
    old = start(config={"lr": 1}, sinks=["tensorboard", "dllogger"])
    old.log({"x": -1})
    assert old.flush()
    shutil.rmtree(old.dir)
    with start(config={"lr": 2}) as new:
        new.log({"x": 1})
    before = contents(old.dir)
    old.log_config({"best": 1})
    old.log({"x": -2, "table": steplog.Table(["a"], [[1]])})
    assert not old.flush()
    old.close(timeout=None)
    assert (new.dir, contents(new.dir)) == (old.dir, before)
    assert "was deleted" in warnings()[0]


def test_no_sink_makes_a_deleted_folder_again(start, warnings):
    run = start(sinks=["tensorboard", "dllogger"])
    run.log({"x": 1}, step=1)
    assert run.flush()
    shutil.rmtree(run.dir)
    run.rewind(0)
    run.close()
    assert not run.dir.exists()
    assert "was deleted" in warnings()[0]


def test_the_summary_of_another_run_is_not_restored(start):
    for name, value in (("other", 1), ("run", 2)):
        with start(name=name) as run:
            run.log({"x": value})
            run.log({"x": 5} if name == "run" else {})
    status = json.loads((run.dir.parent / "other/status.json").read_text())
    status["summary"]["cursor"] = json.loads((run.dir / "status.json").read_text())["summary"][
        "cursor"
    ]
    (run.dir / "status.json").write_text(json.dumps(status))
    start(resume=True).close()
    assert (steplog.load_run(run.dir).summary, points(run.dir, "x")[-1]) == ({"x": 5}, (1, 5))
    assert len(events(run.dir, "end")) == 2
