"""A block of NUL bytes, as a network mount leaves after a crash, costs only what it covers."""

import json

import pytest
from support import Collector, events

import steplog
from steplog.cli.main import main
from steplog.journal.feed import StoredJournal
from steplog.journal.summary import Summary


def zero(path, first, last=None):
    """Put NULs in place of whole lines. The next line then follows them with no newline."""
    lines = path.read_bytes().splitlines(keepends=True)
    last = first if last is None else last
    lines[first : last + 1] = [bytes(len(b"".join(lines[first : last + 1])))]
    path.write_bytes(b"".join(lines))


@pytest.fixture
def run(start):
    """Steps 0 to 4, of which 2 and 3 are gone."""
    with start() as run:
        for step in range(5):
            run.log({"x": -step})
    zero(run.dir / "metrics.jsonl", 2, 3)
    return run


def test_sync_sends_the_record_behind_them_and_reports_them(run, warnings):
    steplog.sync(run.dir, [sink := Collector()])
    assert sink.steps == [0, 1, 4]
    (warning,) = warnings()
    assert "NUL bytes" in warning


def test_a_resume_goes_on_after_that_record(run, start):
    (run.dir / "status.json").unlink()
    with start(resume=True, sinks=[sink := Collector()]) as run:
        run.log({"x": 1})
    assert sink.steps == [0, 1, 4, 5]


def test_the_summary_has_that_record(run):
    summary = Summary(StoredJournal(run.dir))
    assert summary.catch_up(lambda: True)
    assert summary.to_json()["series"]["x"]["min"] == {"step": 4, "value": -4}


def test_tail_shows_that_record(run, capfd):
    with pytest.raises(SystemExit):
        main(["tail", str(run.dir), "-n", "1", "--json"])
    shown = capfd.readouterr().out
    assert json.loads(shown.splitlines()[0])["values"] == {"x": -4}


@pytest.mark.parametrize("last", [1, 2], ids=["at their end", "among them"])
def test_a_sink_whose_cursor_is_in_them_gets_that_record(start, last):
    with start(sinks=[sink := Collector()]) as run:
        run.log({"x": 0})
        run.log({"x": 1})
    with start(resume=True) as run:
        run.log({"x": 2})
    zero(run.dir / "metrics.jsonl", 1, last)
    start(resume=True, sinks=[sink]).close()
    numbers = [record.seq for record in sink.records]
    assert (sink.steps, numbers) == ([0, 1, 2], sorted(set(numbers)))


def test_a_config_behind_them_is_restored(start):
    with start() as run:
        run.log({"x": 0})
        run.log_config({"lr": 1})
    zero(run.dir / "metrics.jsonl", 0)
    (run.dir / "config.json").unlink()
    start(resume=True).close()
    assert json.loads((run.dir / "config.json").read_text()) == {"lr": 1}


def test_a_start_and_an_alert_behind_them_count(start):
    start().close()
    with start(resume=True) as run:
        run.alert("gone")
        run.alert("kept")
    zero(run.dir / "events.jsonl", 3)
    zero(run.dir / "events.jsonl", 1)
    start(resume=True, sinks=[sink := Collector()]).close()
    view = steplog.load_run(run.dir)
    assert [attempt.state for attempt in view.attempts] == ["killed", "finished", "finished"]
    messages = [record.message for record in sink.records if hasattr(record, "message")]
    assert messages == [alert.message for alert in view.alerts] == ["kept"]


def test_a_system_sample_behind_them_counts(start):
    start(system=True).close()
    with start(system=True, resume=True) as run:
        pass
    count = steplog.load_run(run.dir).system().height
    zero(run.dir / "system.jsonl", 0)
    assert steplog.load_run(run.dir).system().height == count - 1 > 0


@pytest.mark.parametrize("name", ["metrics.jsonl", "events.jsonl", "system.jsonl"])
def test_at_the_end_of_a_file_they_are_counted_and_cut_off(start, name):
    with start() as run:
        run.log({"x": 0})
    whole = (run.dir / name).read_bytes()
    (run.dir / name).write_bytes(whole + b'{"ty' + bytes(200_000))
    with start(resume=True, sinks=[sink := Collector()]) as run:
        run.log({"x": 1})
    (torn,) = events(run.dir, "torn")
    assert (torn["offset"], torn["text"], torn["zeros"]) == (len(whole), '{"ty', 200_000)
    assert (sink.steps, 0 in (run.dir / name).read_bytes()) == ([0, 1], False)


def test_a_resume_does_not_keep_a_summary_of_what_they_replaced(start):
    with start() as run:
        for value in (1, -5, 2):
            run.log({"x": value})
    zero(run.dir / "metrics.jsonl", 1)
    start(resume=True).close()
    summary = json.loads((run.dir / "status.json").read_text())["summary"]
    assert summary["series"]["x"]["min"] == {"step": 0, "value": 1}
