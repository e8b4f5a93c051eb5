import dataclasses
import threading
import time

import pytest
from support import Collector, eventually, python

import steplog
from steplog.sinks import AlertRecord, ConfigRecord, EndRecord, MetricRecord, ResumeRecord


def test_a_sink_gets_typed_immutable_records_in_order(start):
    sink = Collector()
    with start(config={"lr": 1}, tags=["t"], sinks=[sink]) as run:
        run.log({"loss": 0.5, "note": steplog.Text("hi")}, step=3, kind="val")
        run.alert("look")
        run.log({"loss": float("inf")}, step=4)
    config, val, alert, train, end = sink.records
    kinds = [ConfigRecord, MetricRecord, AlertRecord, MetricRecord, EndRecord]
    assert [(record.seq, type(record)) for record in sink.records] == list(enumerate(kinds))
    assert (val.step, val.values) == (3, {"val/loss": 0.5, "val/note": steplog.Text("hi")})
    assert (config.config, alert.message, end.state) == ({"lr": 1}, "look", "finished")
    assert train.values == {"loss": float("inf")}
    info = sink.run_info
    assert (info.name, info.dir, info.tags, info.config) == ("run", run.dir, ("t",), {"lr": 1})
    with pytest.raises(TypeError):
        val.values["x"] = 1
    with pytest.raises(dataclasses.FrozenInstanceError):
        val.step = 1


def test_only_write_is_needed_and_it_runs_on_its_own_thread_without_a_flush(start):
    threads = []

    class Minimal:
        def write(self, records):
            threads.append(threading.current_thread())

    start(sinks=[Minimal()], strict=True).log({"x": 1})
    assert eventually(lambda: threads)[0] is not threading.current_thread()


def test_a_resume_goes_on_from_each_sinks_cursor(start):
    class Newcomer(Collector):
        pass

    first, second, newcomer = Collector(), Collector(), Newcomer()
    with start(sinks=[first]) as run:
        run.log({"x": 0})
        run.alert("once")
    with start(resume=True, sinks=[second, newcomer]) as run:
        run.log({"x": 1})
    assert [type(record) for record in second.records] == [ResumeRecord, MetricRecord, EndRecord]
    assert newcomer.records == first.records + second.records
    assert (second.run_info.resumed, newcomer.run_info.resumed) == (True, False)


def test_a_stuck_sink_delays_nobody_and_then_catches_up(start):
    gate = threading.Event()

    class Stuck(Collector):
        def write(self, records):
            gate.wait()
            super().write(records)

    stuck, healthy = Stuck(), Collector()
    run = start(sinks=[stuck, healthy])
    for _ in range(5000):
        run.log({"x": 1.0})
    assert not run.flush(timeout=0.1)
    eventually(lambda: len(healthy.steps) == 5000)
    gate.set()
    assert run.flush()
    assert stuck.steps == list(range(5000))


@pytest.mark.parametrize("method", ["open", "write", "flush"])
@pytest.mark.parametrize("error", [RuntimeError, SystemExit])
def test_a_sink_that_fails_and_recovers_warns_once_and_loses_nothing(
    start, warnings, method, error
):
    sink, failures = Collector(), [error("down"), error("down")]
    working = getattr(sink, method)

    def flaky(*arguments):
        if failures:
            raise failures.pop()
        working(*arguments)

    setattr(sink, method, flaky)
    with start(sinks=[sink]) as run:
        for _ in range(10):
            run.log({"x": 1})
    assert sink.steps == list(range(10))
    (warning,) = warnings()
    assert f"Collector failed to {method} ({error.__name__}: down)" in warning


class Broken(Collector):
    def open(self, run_info):
        raise ConnectionError("no route")


def test_a_required_sink_that_does_not_open_raises_from_init(start, tmp_path):
    with pytest.raises(steplog.SteplogError, match=r"Broken is required.*no route"):
        start(sinks=[Broken(required=True)])
    assert steplog.load_run(tmp_path / "run").state == "failed"


def test_a_strict_run_raises_a_background_failure_at_the_close(start):
    run = start(sinks=[Broken()], strict=True)
    with pytest.raises(steplog.SteplogError, match="no route"):
        run.close(timeout=0.5)


def test_a_sink_that_never_returns_cannot_keep_the_process(tmp_path):
    script = """
        import threading
        def hung(method):
            hang = {"write": lambda *_: None, method: lambda *_: threading.Event().wait()}
            return type(method, (steplog.Sink,), hang)()
        run = steplog.init(name="r", sinks=map(hung, ["open", "write", "close"]))
        run.log({"x": 1})
        run.close(timeout=1)
    """
    result = python(script, tmp_path)
    assert result.returncode == 0
    for missing in ("open got none", "write got none", "close did not flush and close"):
        assert f"the sink {missing}" in result.stderr
    assert steplog.load_run(tmp_path / "runs/r").state == "finished"


def test_what_the_deadline_cut_off_arrives_with_the_next_attempt(start, warnings):
    class Slow(Collector):
        delay = 0.2

        def write(self, records):
            time.sleep(self.delay)
            super().write(records)

    sink = Slow()
    run = start(sinks=[sink])
    for _ in range(10_000):
        run.log({"x": 1.0})
    eventually(lambda: sink.steps)
    run.close(timeout=0.3)
    assert "Slow got nothing after step" in warnings()[0]
    eventually(lambda: not any("Slow" in thread.name for thread in threading.enumerate()))
    sink.delay = 0
    start(resume=True, sinks=[sink]).close()
    assert sink.steps == list(range(10_000))


def test_a_long_reading_of_the_history_gives_way_to_the_close(start, monkeypatch):
    monkeypatch.setattr("steplog.delivery.feeder.FLUSH_EVERY", 0.05)
    reading = threading.Event()

    class Rewriter(Collector):
        def flush(self):
            while self.steps == [0]:
                reading.set()
                list(self.run_info.history())

    sink = Rewriter()
    with start(sinks=[sink], strict=True) as run:
        run.log({"x": 1})
        assert reading.wait(30)
        run.log({"x": 1})
    assert sink.steps == [0, 1]
