import math

import pytest
from support import python

import steplog


@pytest.mark.parametrize("name", ["all.csv", "all.jsonl"])
@pytest.mark.parametrize("shape", ["--wide", "--long"])
def test_an_export_is_no_run_in_a_folder_but_opens_by_name(tmp_path, shown, name, shape):
    for run_name, steps in (("a", (1, 2)), ("b", (7, 8))):
        with steplog.init(tmp_path / "runs", name=run_name, progress=None, system=False) as run:
            run.log({"note": "007", "loss": 0.5, "epoch": 0}, steps[0])
            run.log({"loss": math.nan, "epoch": 1}, steps[1])
            run.log({"loss": 2.5}, steps[1], kind="val")
    arguments = ["export", "runs", shape, "-o", f"runs/{name}"]
    python(f"from steplog.cli.main import main; main({arguments})", tmp_path)
    runs = steplog.load(tmp_path / "runs")
    assert [run.name for run in runs] == ["a", "b"]
    export = steplog.load_run(tmp_path / "runs" / name)
    found = {key: points for key, points in shown(export).items() if "note" not in key}
    assert found == {f"{r.name}/{key}": points for r in runs for key, points in shown(r).items()}
    assert export.damage == []
    if (name, shape) != ("all.csv", "--wide"):  # there, nothing says that the cell is text
        assert export.objects("b/note") == {7: "007"}


def test_a_log_of_runs_in_turns_is_no_export(tmp_path, saved):
    saved("run,step,loss\na,1,1\nb,1,2\na,2,1\nb,2,2\n", "metrics.csv")
    assert [run.keys for run in steplog.load(tmp_path)] == [["a/loss", "b/loss"]]
