import math
import re

import pytest
from stores import dllogger_records

import steplog
from steplog.codecs import dllogger
from steplog.sinks import DLLoggerSink

METADATA = {"loss": {"unit": "nat", "format": ":.3f"}}


def test_the_lines_are_nvidias_to_the_letter():
    assert dllogger.log_line(1798175634.547813, 0.000331, [0, 10], {"é": math.nan}) == (
        'DLLL {"timestamp": "1798175634.547813", "datetime": "2026-12-25 05:13:54.547813+00:00", '
        '"elapsedtime": "0.000331", "type": "LOG", "step": [0, 10], "data": {"\\u00e9": NaN}}\n'
    )
    assert dllogger.metadata_line(1798175634.547496, 1.4e-05, "loss", {"unit": "nat"}) == (
        'DLLL {"timestamp": "1798175634.547496", "elapsedtime": "1.4e-05", '
        '"datetime": "2026-12-25 05:13:54.547496+00:00", "type": "METADATA", "metric": "loss", '
        '"metadata": {"unit": "nat"}}\n'
    )


def test_the_stream_and_the_console(start, capsys):
    sink = DLLoggerSink(stdout=True, metadata=METADATA)
    with start(sinks=[sink], config={"opt": {"lr": 0.001}}) as run:
        run.log({"loss": 1.23456, "acc": 0.5, "h": steplog.Histogram([1])}, step=10)
        run.log({"loss": "n/a\n"})
    metadata, parameters, logged, _ = dllogger_records(run.dir / "dllogger.json")
    assert (metadata["metric"], metadata["metadata"]) == ("loss", METADATA["loss"])
    assert (parameters["step"], parameters["data"]) == ("PARAMETER", {"opt/lr": 0.001})
    assert (logged["step"], logged["data"]) == (10, {"loss": 1.23456, "acc": 0.5})
    assert re.sub(r"DLL [\d-]+ [\d:.]+ - ", "", capsys.readouterr().out).splitlines() == [
        "PARAMETER opt/lr : 0.001 ",
        "10 loss : 1.235 nat acc : 0.5 ",
        "11 loss : n/a\\n nat",
    ]


@pytest.mark.parametrize(("verbosity", "keys"), [(-1, []), (0, ["loss"]), (1, ["loss", "grad/w"])])
def test_verbosity_filters_all_but_metadata(start, verbosity, keys):
    sink = DLLoggerSink(verbosity=verbosity, verbose_keys=["grad/*"], metadata=METADATA)
    with start(sinks=[sink]) as run:
        run.log({"loss": 1, "grad/w": 2})
    metadata, *logged = dllogger_records(run.dir / "dllogger.json")
    assert (metadata["type"], [key for each in logged for key in each["data"]]) == (
        "METADATA",
        keys,
    )


def test_a_torn_line_is_cut_and_a_deleted_file_is_rebuilt(start, tmp_path):
    path = tmp_path / "elsewhere/log.json"
    with start(sinks=[DLLoggerSink(path)]) as run:
        run.log({"x": 0})
    path.write_text(path.read_text() + 'DLLL {"time')
    with start(sinks=[DLLoggerSink(path)], resume=True) as run:
        run.log({"x": 1})
    before = dllogger_records(path)
    path.unlink()
    steplog.sync(run.dir, [DLLoggerSink(path)])
    assert dllogger_records(path) == before
    assert [record["data"] for record in before] == [{"x": 0}, {"x": 1}]


@pytest.mark.parametrize(
    "arguments", [{"verbosity": 2}, {"json_file": None}, {"metadata": {"a": 1}}]
)
def test_a_wrong_argument_is_named(arguments):
    with pytest.raises((ValueError, TypeError), match=next(iter(arguments))):
        DLLoggerSink(**arguments)


def test_one_file_spelled_in_several_ways_gets_each_record_once(start, tmp_path):
    for spelling in ("dllogger.json", tmp_path / "run/dllogger.json", "../run/dllogger.json"):
        with start(sinks=[DLLoggerSink(spelling)], resume=True, strict=True) as run:
            run.log({"x": 1})
    assert steplog.sync(run.dir, ["dllogger"]) == {"dllogger": 0}
    assert [record["step"] for record in dllogger_records(run.dir / "dllogger.json")] == [0, 1, 2]
