import pytest

from steplog.testing import MemorySink


@pytest.fixture
def plugin(tmp_path, monkeypatch):
    site = tmp_path / "site"
    (site / "plug-1.0.dist-info").mkdir(parents=True)
    (site / "plug-1.0.dist-info/METADATA").write_text("Name: plug\nVersion: 1.0\n")
    (site / "plug-1.0.dist-info/entry_points.txt").write_text(
        "[steplog.sinks]\ncounter = plug_sinks:Counter\nbroken = not_installed:Sink\n"
    )
    (site / "plug_sinks.py").write_text(
        "class Counter:\n    def write(self, records):\n        print(len(records))\n"
    )
    monkeypatch.syspath_prepend(site)


def test_another_package_adds_a_name(start, plugin, capsys, monkeypatch):
    monkeypatch.setenv("STEPLOG_SINKS", "counter")
    with start() as run:
        run.log({"x": 1})
    assert sum(map(int, capsys.readouterr().out.split())) == 2
    with pytest.raises(ValueError, match="broken, counter, dllogger, mlflow, tensorboard, wandb"):
        start(sinks=["nope"])


def test_a_plugin_whose_library_is_missing_warns_once(start, plugin, warnings):
    start(sinks=["broken"]).close()
    (warning,) = warnings()
    assert "not_installed" in warning


def test_the_memory_sink_gives_series_as_the_reader_does(start):
    sink = MemorySink()
    with start(sinks=[sink]) as run:
        for step in (0, 1, 2):
            run.log({"x": 1.0}, step=step)
        run.rewind(0)
        run.log({"x": 2.0})
    assert (sink.series("x"), sink.closed, sink.run_info.name) == (
        [(0, 1.0), (1, 2.0)],
        True,
        "run",
    )
