import csv
import io

import pandas as pd
import polars as pl
import pytest

import steplog


@pytest.mark.parametrize("suffix", ["csv", "parquet", "jsonl"])
def test_14000_steps_with_sparse_validation_are_complete_and_joined(cli, start, tmp_path, suffix):
    with start() as run:
        for step in range(14_000):
            run.log({"loss": step / 3, "tokens": 2**60 + step})
            if step % 1000 == 999:
                run.log({"loss": 0.1}, kind="val")
    path = tmp_path / f"out.{suffix}"
    assert cli("export", run.dir, "-o", path).status == 0
    read = {"csv": pl.read_csv, "parquet": pl.read_parquet, "jsonl": pl.read_ndjson}[suffix]
    table = read(path) if suffix == "parquet" else read(path, infer_schema_length=None)
    assert table.drop("run").equals(steplog.load_run(run.dir).history())


def test_long_has_every_point_of_every_run_and_raw_the_hidden_ones(cli, tmp_path):
    runs = steplog.load("runs")
    table = pd.read_csv(io.StringIO(cli("export", "--long").out))
    assert len(table) == sum(r.series(k).height + len(r.objects(k)) for r in runs for k in r.keys)
    assert cli("export", "resumed", "--long", "--raw", "-k", "loss").out.count("\n") == 1 + 110
    cli("export", "good", "--long", "-o", tmp_path / "out.parquet")
    tokens = pl.read_parquet(tmp_path / "out.parquet").filter(key="tokens")
    assert tokens["value (integer)"].to_list() == [2**60 + step for step in range(200)]


def test_nan_is_not_an_empty_cell(cli):
    last = cli("export", "wild", "--json", "-k", "loss,val/loss").json_lines[-1]
    assert last == {"run": "wild", "step": 199, "loss": None, "_nonfinite": {"loss": "nan"}}
    assert cli("export", "wild", "-k", "loss,val/loss").out.splitlines()[-1] == "wild,199,NaN,"


@pytest.mark.parametrize("layout", ["--wide", "--long"])
def test_text_that_looks_like_a_formula_stays_text(cli, start, layout):
    texts = ["=1+1", "+a", "-a", "@a", "\t=a", "\r=a", " =a"]
    with start(name="=name") as run:
        for text in texts:
            run.log({"=key": text, "wrapped": steplog.Text(text), "x": -1.5})
    cells = {
        cell
        for row in csv.reader(io.StringIO(cli("export", run.dir, layout).out, newline=""))
        for cell in row
    }
    assert {f"'{text}" for text in [*texts, "=name", "=key"]} | {"-1.5"} <= cells
    assert cells.isdisjoint([*texts, "=name", "=key"])


def test_awkward_keys_keep_their_own_columns(cli, start):
    with start() as run:
        run.log({"run": 1, "*": 2, "^a$": 3, "mixed": 4})
        run.log({"mixed": "four"})
    assert cli("export", run.dir).out.splitlines() == [
        "run,step,user/run,*,^a$,mixed,mixed (text)",
        "run,0,1,2,3,4,",
        "run,1,,,,,four",
    ]


def test_it_never_writes_over_a_log(cli, tmp_path):
    (log := tmp_path / "log.csv").write_text("step,loss\n0,1\n")
    assert (cli("export", log, "-o", log).status, log.read_text()) == (2, "step,loss\n0,1\n")


def test_on_a_terminal_escape_codes_are_shown_as_text(cli, monkeypatch):
    monkeypatch.setattr("sys.stdout.isatty", lambda: True)
    out = cli("export", "good", "-k", "val/*").out
    assert ("\x1b" in out, "\\x1b[2J" in out) == (False, True)
