import json
import os
import threading
import time

import psutil
import pytest
from support import events, lines, points, python

import steplog
from steplog.journal import ownership, recover
from steplog.journal.attempts import read_attempts
from steplog.records.lines import timestamp


def edit_start(folder, **changes):
    """Leave only the start event, changed, as another machine or version would have."""
    (folder / "events.jsonl").write_text(json.dumps(events(folder, "start")[0] | changes) + "\n")


def test_the_same_command_creates_then_continues(start):
    first = start(resume=True, config={"lr": 1, "keep": 2})
    first.log({"loss": 1.0}, step=7)
    first.log({"loss": 5.0}, step=3, kind="val")
    first.close()
    second = start(resume=True, config={"lr": 3})
    assert second.step == 7
    second.log({"loss": 2.0, "new": 1})
    second.close()
    journal = lines(first.dir)
    assert [line["type"] for line in journal] == [
        *("config", "train", "val", "resume", "config", "train")
    ]
    assert [line["elapsed"] for line in journal] == sorted(line["elapsed"] for line in journal)
    view = steplog.load_run(first.dir)
    assert (view.config, points(first.dir, "loss")) == ({"lr": 3, "keep": 2}, [(7, 1.0), (8, 2.0)])
    assert [attempt.number for attempt in view.attempts] == [1, 2]
    assert len({attempt.provenance["run_id"] for attempt in view.attempts}) == 1


@pytest.mark.parametrize("resume_step", [100, None])
def test_replayed_steps_give_one_clean_curve(start, resume_step):
    with start() as run:
        for step in range(151):
            run.log({"loss": 1.0}, step=step)
    with start(resume=True, resume_step=resume_step) as run:
        for step in range(101, 121):
            run.log({"loss": 2.0}, step=step)
    assert points(run.dir, "loss") == [(s, 1.0 if s <= 100 else 2.0) for s in range(121)]
    assert len(points(run.dir, "loss", raw=True)) == 171


def test_time_between_attempts_is_not_active_time(start):
    with start() as run:
        run.log({"x": 1})
    edit_start(run.dir, timestamp=timestamp(time.time() - 36_000), elapsed=3600.0, pid_start=-9)
    with start(resume=True) as run:
        run.log({"x": 1})
    assert 3600 < lines(run.dir)[-1]["elapsed"] < 3660


@pytest.mark.skipif(not psutil.LINUX, reason="counts the bytes that the process reads")
@pytest.mark.parametrize(
    ("first", "rest", "train_step"),
    [("val", "train", 1999), ("train", "val", 0), ("val", "val", None)],
)
def test_a_resume_reads_only_the_end_of_the_journal(start, first, rest, train_step):
    with start() as run:
        for step in range(2000):
            run.log({"x": "x" * 4000}, step, kind=rest if step else first)
    before = psutil.Process().io_counters().read_chars
    past = recover.read_past(run.dir, read_attempts(run.dir)[-1])
    read = psutil.Process().io_counters().read_chars - before
    assert read < (run.dir / "metrics.jsonl").stat().st_size / 4
    assert (past.step, past.train_step) == (1999, train_step)


def test_a_training_step_after_the_last_heartbeat_is_found_however_far_back(start):
    with start() as run:
        stale = (run.dir / "status.json").read_bytes()
        run.log({"x": 1}, step=5)
        for step in range(3):
            run.log({"x": "x" * 2**19}, step, kind="val")
    (run.dir / "status.json").write_bytes(stale)
    assert start(resume=True).step == 5


@pytest.mark.parametrize(
    ("resume_step", "steps", "expected"),
    [
        (99, [0, *range(100, 110)], (100, 0)),
        (89, [0, *range(95, 110)], (90, 10)),
        (99, [0], (0, 0)),
        (None, [0, *range(90, 110)], (90, 10)),
        (None, [0, 100], (100, 0)),
        (None, range(0, 50, 5), (0, 46)),
    ],
)
def test_one_stray_record_does_not_decide_the_steps_redone(start, resume_step, steps, expected):
    with start() as run:
        for step in (*range(100), 10**6):
            run.log({"x": 1}, step)
    with start(resume=True, resume_step=resume_step) as run:
        for step in steps:
            run.log({"x": 1}, step)
    second = steplog.load_run(run.dir).attempts[1]
    assert (second.first_step, second.steps_redone) == expected


@pytest.mark.parametrize("ending", ["os.kill(os.getpid(), 9)", "run.close()"])
def test_finding_a_torn_line_is_no_sign_of_life_of_the_attempt_before(start, tmp_path, ending):
    python(
        f"import os; run = steplog.init('.', name='run'); run.log({{'x': 0}}); {ending}", tmp_path
    )
    with (tmp_path / "run/metrics.jsonl").open("ab") as file:
        file.write(b'{"type":"tr')
    requeued = time.time()
    start(resume=True).close()
    assert events(tmp_path / "run", "torn")
    assert steplog.load_run(tmp_path / "run").attempts[0].end.timestamp() < requeued


def test_a_second_live_writer_is_refused_with_the_host_and_pid(start):
    run = start(resume=True)
    host = events(run.dir, "start")[0]["host"]
    with pytest.raises(steplog.SteplogError, match=f"pid {os.getpid()} on {host}"):
        start(resume=True)
    assert len(events(run.dir, "start")) == 1


def test_of_several_that_start_at_once_one_wins(start):
    outcomes, barrier = [], threading.Barrier(6)

    def contend():
        barrier.wait()
        try:
            outcomes.append(start(resume=True))
        except steplog.SteplogError:
            outcomes.append(None)

    threads = [threading.Thread(target=contend) for _ in range(6)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert outcomes.count(None) == 5


def test_a_reused_pid_does_not_make_a_dead_run_look_alive(start):
    run = start()
    run.close()
    edit_start(run.dir, pid_start=-1000)
    assert steplog.load_run(run.dir).state == "killed"


def test_a_requeue_elsewhere_waits_for_the_old_heartbeat_to_go_stale(start, monkeypatch, warnings):
    run = start()
    run.close()
    edit_start(run.dir, host="node7", pid_space="elsewhere", timestamp=timestamp(time.time()))
    assert steplog.load_run(run.dir).state == "running"
    monkeypatch.setattr(ownership, "STALE_AFTER", 2.0)
    start(resume=True)
    assert "node7" in warnings()[0]
    assert [attempt.state for attempt in steplog.load_run(run.dir).attempts] == [
        "killed",
        "running",
    ]


def test_a_heartbeat_from_elsewhere_that_moves_is_a_live_writer(start, monkeypatch):
    monkeypatch.setattr(ownership, "HEARTBEAT_EVERY", 0.1)
    edit_start(start().dir, host="node7", pid_space="elsewhere")
    with pytest.raises(steplog.SteplogError, match="on node7"):
        start(resume=True)


@pytest.mark.parametrize(("age", "state"), [(0, "running"), (3600, "killed")])
def test_a_recent_record_is_a_sign_of_life_from_elsewhere(start, age, state):
    run = start()
    run.close()
    edit_start(run.dir, pid_space="elsewhere", timestamp=timestamp(time.time() - 7200))
    (run.dir / "status.json").unlink()
    record = {"type": "train", "step": 0, "timestamp": timestamp(time.time() - age)}
    (run.dir / "metrics.jsonl").write_text(json.dumps(record) + "\n")
    assert steplog.load_run(run.dir).state == state


def test_a_newer_format_is_refused_by_name(start):
    run = start()
    run.close()
    edit_start(run.dir, format=2)
    with pytest.raises(steplog.SteplogError, match="format 2"):
        steplog.load_run(run.dir)
    with pytest.raises(steplog.SteplogError, match="format 2"):
        start(resume=True)


def test_a_named_writer_joins_a_live_run_and_hides_nothing(start):
    run = start()
    run.log({"loss": 1.0}, step=1200)
    start(writer="eval").log({"accuracy": 0.9}, step=1000, kind="val")
    assert steplog.load_run(run.dir).summary == {"loss": 1.0, "val/accuracy": 0.9}
    assert len(lines(run.dir / "writers/eval")) == 1
    assert len(steplog.load(run.dir.parent)) == 1
