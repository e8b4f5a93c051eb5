"""Sinks and threads that are slow or gone, and several runs at once."""

import threading
import time
import tracemalloc

import pytest
from support import Collector, eventually, points

import steplog
from steplog.records import worker
from steplog.sinks import MetricRecord


def test_a_sink_100_times_slower_than_the_loop_gets_everything_in_bounded_memory(start):
    class Slow(steplog.Sink):
        next_step = 0

        def write(self, records):
            for record in records:
                if isinstance(record, MetricRecord):
                    assert record.step == self.next_step
                    self.next_step += 1
            # Paced by the loop's own count, so that the ratio holds on any machine.
            while not done.is_set() and logged < 100 * self.next_step:
                time.sleep(0.001)

    logged, done, sink = 0, threading.Event(), Slow()
    run = start(sinks=[sink], strict=True)
    tracemalloc.start()
    try:
        for logged in range(30_000):
            run.log({"x": 1.0, "y": logged})
        held = tracemalloc.get_traced_memory()[0]
    finally:
        tracemalloc.stop()
    assert sink.next_step < 3000
    assert held < (run.dir / "metrics.jsonl").stat().st_size / 5
    done.set()
    assert run.flush(120)
    assert sink.next_step == 30_000


def test_a_sink_that_raises_on_its_50th_write_gets_the_rest(start, warnings):
    class Flaky(Collector):
        writes = 0

        def write(self, records):
            self.writes += 1
            if 50 <= self.writes < 53:
                raise ConnectionError("down")
            super().write(records)

    run = start(sinks=[sink := Flaky()])
    for _ in range(60):
        run.log({"x": 1})
        run.flush()
    assert (sink.steps, len(warnings())) == (list(range(60)), 1)


@pytest.mark.filterwarnings("ignore::pytest.PytestUnhandledThreadExceptionWarning")
def test_no_call_waits_for_threads_that_died(start, monkeypatch):
    monkeypatch.setattr(worker.Worker, "_loop", lambda self: 1 / 0)
    before = set(threading.enumerate())
    run = start(sinks=[Collector()], progress="lines", system=True)
    eventually(lambda: set(threading.enumerate()) <= before)
    run.log({"x": 1})
    assert not run.flush(timeout=None)
    run.close(timeout=None)
    assert (points(run.dir, "x"), steplog.load_run(run.dir).state) == ([(0, 1)], "finished")


def test_three_runs_in_one_process_keep_apart(start):
    sinks = [Collector() for _ in range(3)]
    runs = [start(sinks=[sink, "tensorboard"], config={"n": n}) for n, sink in enumerate(sinks)]
    for step in range(30):
        runs[step % 3].log({"x": step})
        if step == 14:
            runs[0].close(state="preempted")
    for run in runs:
        run.close()
    assert [[x for _, x in points(run.dir, "x")] for run in runs] == [
        list(range(0, 15, 3)),
        list(range(1, 30, 3)),
        list(range(2, 30, 3)),
    ]
    assert [len(sink.steps) for sink in sinks] == [5, 10, 10]
    assert [steplog.load_run(run.dir).state for run in runs] == [
        "preempted",
        "finished",
        "finished",
    ]


def test_threads_that_log_while_the_run_closes_break_nothing(start):
    run, stop = start(), threading.Event()

    def work():
        while not stop.is_set():
            run.log({"x": 1.0})

    threads = [threading.Thread(target=work) for _ in range(8)]
    for thread in threads:
        thread.start()
    eventually(lambda: (run.step or 0) > 100)
    run.close()
    stop.set()
    for thread in threads:
        thread.join()
    view = steplog.load_run(run.dir)
    steps = view.series("x", raw=True)["step"].to_list()
    assert (steps, view.state, view.damage) == (list(range(len(steps))), "finished", [])
