import shutil

import pytest
from stores import scalars
from support import Collector

import steplog
from steplog.testing import MemorySink


def test_a_running_run_can_be_synced_again_and_again(start):
    run, sink = start(), Collector()
    for step in range(3):
        run.log({"x": step})
        assert steplog.sync(run.dir, [sink]) == {"Collector": 1}
    assert sink.steps == [0, 1, 2]


def test_a_sink_that_the_live_run_feeds_is_refused(start):
    run = start(sinks=["tensorboard"])
    with pytest.raises(steplog.SteplogError, match="feeds this sink itself"):
        steplog.sync(run.dir, ["tensorboard"])


def test_deleted_event_files_are_rebuilt(start):
    with start(sinks=["tensorboard"]) as run:
        run.log({"x": 1})
    shutil.rmtree(run.dir / "tensorboard")
    steplog.sync(run.dir, "tensorboard")
    assert scalars(run.dir / "tensorboard", "x") == [(0, 1)]


def test_named_writers_are_synced_too(start):
    with start() as run, start(writer="eval") as writer:
        run.log({"x": 1})
        writer.log({"y": 2})
    steplog.sync(run.dir, [sink := MemorySink()])
    assert (sink.series("x"), sink.series("y")) == ([(0, 1)], [(0, 2)])


def test_a_failure_is_raised_after_the_others_and_the_next_sync_goes_on(start):
    class Flaky(Collector):
        fails_at = 1000

        def write(self, records):
            if len(self.records) > self.fails_at:
                raise ConnectionError("down")
            super().write(records)

    with start() as run:
        for _ in range(3000):
            run.log({"x": 1})
    flaky, healthy = Flaky(), Collector()
    with pytest.raises(steplog.SteplogError, match="Flaky: ConnectionError: down"):
        steplog.sync(run.dir, [flaky, healthy])
    flaky.fails_at = 10**9
    steplog.sync(run.dir, [flaky])
    assert flaky.steps == healthy.steps == list(range(3000))


def test_wrong_arguments_are_named(start, tmp_path):
    with pytest.raises(steplog.SteplogError, match="holds no run"):
        steplog.sync(tmp_path, ["wandb"])
    with pytest.raises(ValueError, match="unknown sink"):
        steplog.sync(start().dir, ["nope"])


def test_the_right_points_are_left_out_after_lines_behind_the_cursor_were_lost(start):
    with start(sinks=[sink := Collector()]) as run:
        for _ in range(3):
            run.log({"x": 0})
    with start(resume=True) as run:
        for step, value in [(3, -1), (3, 3), (4, 4)]:
            run.log({"x": value}, step)
    with (run.dir / "metrics.jsonl").open("r+b") as journal:
        journal.write(bytes(len(journal.readline()) + journal.seek(0)))
    steplog.sync(run.dir, [sink])
    later = [record for record in sink.records if getattr(record, "step", 0) > 2]
    assert [(record.seq, record.values["x"]) for record in later] == [(6, 3), (7, 4)]
