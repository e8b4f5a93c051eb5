"""Keras, Ultralytics, Stable-Baselines3 and Ray are not installed: their files are imitated."""

import argparse
import csv
import io
import json
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from lightning.pytorch.loggers import CSVLogger, TensorBoardLogger
from support import python

import steplog
from steplog.read import lines

CLEAN = "epoch,step,loss,val_loss\n0,1000,2.5,\n0,2000,1.875,\n0,2000,,1.25\n1,3000,1234.5,\n"
EXPECTED = {
    "epoch": [(1000, 0), (2000, 0), (3000, 1)],
    "loss": [(1000, 2.5), (2000, 1.875), (3000, 1234.5)],
    "val_loss": [(2000, 1.25)],
}
HEADER, *ROWS = CLEAN.splitlines(keepends=True)
BODY = "".join(ROWS)
EUROPEAN = CLEAN.replace(",", ";").replace(".", ",")
MESSY = {
    "bom": ("\ufeff" + CLEAN).encode(),
    "utf-16": CLEAN.encode("utf-16"),
    "utf-16 with no mark": CLEAN.encode("utf-16-be"),
    "windows-1252": f"Entraînement\n{CLEAN}".encode("cp1252"),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr cr lf": CLEAN.replace("\n", "\r\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.rstrip(),
    "tabs": CLEAN.replace(",", "\t"),
    "decimal commas": EUROPEAN,
    "thousands points": EUROPEAN.replace("000;", ".000;").replace("1234", "1.234"),
    "thousands commas": CLEAN.replace("1000", '"1,000"').replace("1234.5", '"1,234.5"'),
    "excel's hint": "sep=;\n" + EUROPEAN,
    "padded": CLEAN.replace(",", " ,   "),
    "upper case": CLEAN.upper(),
    "blank rows": CLEAN.replace("\n", "\n\n,,,\n  \n"),
    "title": f"Run 7, second try\nepoch,10\n\n{CLEAN}",
    "repeated header": HEADER + ROWS[0] + HEADER + "".join(ROWS[1:]),
    "another header": "step,epoch,loss\n1000,0,2.5\n" + HEADER + "".join(ROWS[1:]),
    "late column": CLEAN.replace("2.5,", "2.5").replace("1.875,", "1.875"),
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "pandas' index": "," + HEADER + "".join(f"{n},{row}" for n, row in enumerate(ROWS)),
    "steps with a point": CLEAN.replace("000,", "000.0,"),
    "printed tensors": CLEAN.replace("2.5", "\"tensor(2.5, device='cuda:0')\""),
    "sorted by hand": HEADER + "".join(reversed(ROWS)),
    "fenced": f"```csv\n{CLEAN}```\n",
    "full-width digits": CLEAN.replace("2.5", "２．５"),
}


@pytest.mark.parametrize("form", MESSY)
def test_a_messy_file_gives_what_the_clean_one_does(saved, shown, form):
    run = steplog.load_run(saved(MESSY[form], "metrics.csv").parent)
    assert (shown(run), run.damage) == (EXPECTED, [])


def test_lightnings_logger_beside_its_events_is_one_run(tmp_path, shown):
    hparams = {"lr": 1e-05, "betas": (0.9, 0.99), "data": Path("/data/x"), "api_key": "Zx81kq0PLm3"}
    hparams["args"] = argparse.Namespace(depth=3)
    for logger in (CSVLogger(tmp_path, "fit", 0), TensorBoardLogger(tmp_path, "fit", 0)):
        logger.log_hyperparams(hparams)
        logger.log_metrics({"loss": 0.1, "epoch": 0}, 9)
        logger.save()
        logger.log_metrics({"val_loss": float("nan"), "epoch": 0}, 9)
        logger.log_metrics({"val_loss_step": 3.0}, 0)
        logger.finalize("success")
    (run,) = steplog.load(tmp_path)
    assert (run.name, run.format) == ("fit/version_0", "csv")
    assert shown(run) == {
        "epoch": [(9, 0)],
        "loss": [(9, 0.1)],
        "val_loss": [(9, "nan")],
        "val_loss_step": [(0, 3.0)],
    }
    changed = {"betas": [0.9, 0.99], "data": "/data/x", "api_key": "[redacted]"}
    assert run.config == hparams | changed | {"args": {"depth": 3}}
    assert steplog.load_run(run.path / "metrics.csv").config == run.config


def test_keras_with_a_restart(saved, shown):
    """Imitates CSVLogger(append=True), which writes NA where there was no validation."""
    path = saved("epoch,loss,val_loss\r\n0,3.0,NA\r\n1,2.0,2.5\r\n2,9.0,NA\r\n3,9.0,9.5\r\n")
    path.write_bytes(path.read_bytes() + b"2,1.0,1.5\r\n")
    assert shown(path) == {"loss": [(0, 3), (1, 2), (2, 1)], "val_loss": [(1, 2.5), (2, 1.5)]}
    assert len(shown(path, raw=True)["loss"]) == 5


@pytest.mark.parametrize("case", [str, str.upper])
def test_ultralytics(saved, shown, case):
    """Imitates its trainer's save_metrics, with the padding of older releases."""
    table = ["epoch time metrics/mAP50(B) lr/pg0", "1 12.5 0 0.01", "2 25 0.25 0.01"]
    text = "".join(",".join(f"{cell:>23}" for cell in row.split()) + "\n" for row in table)
    saved("task: detect\nepochs: 100\n", "args.yaml")
    run = steplog.load_run(saved(case(text), "results.csv").parent)
    assert run.series("metrics/mAP50(B)").rows() == [(1, 0.0, 12.5), (2, 0.25, 25.0)]
    assert (run.config["task"], run.total_steps) == ("detect", 100)


def test_stable_baselines(saved):
    """Imitates CSVOutputFormat, with the Monitor's file beside it."""
    saved('#{"t_start": 1.0, "env_id": "CartPole-v1"}\nr,l,t\n9.0,9,0.1\n', "0.monitor.csv")
    header = "time/iterations,time/total_timesteps,time/time_elapsed,train/loss\n"
    (run,) = steplog.load(saved(header + "1,2048,0,\n2,4096,2,4.5\n", "progress.csv").parent)
    assert run.series("train/loss").rows() == [(4096, 4.5, 2.0)]


@pytest.mark.parametrize("with_json", [True, False])
def test_a_ray_trial_is_one_run(tmp_path, saved, with_json):
    """Imitates Ray Tune's CSV, JSON and TensorBoard callbacks."""
    own = {"done": False, "trial_id": "12e34", "pid": 7, "timestamp": 1700000000}
    rows = [
        {"loss": 1 / n, "training_iteration": n, "time_total_s": 2.0 * n, **own} for n in (1, 2)
    ]
    writer = csv.DictWriter(text := io.StringIO(), [*rows[0], "config/lr"])
    writer.writeheader()
    writer.writerows(row | {"config/lr": 0.1} for row in rows)
    saved(text.getvalue(), "trial/progress.csv")
    saved('{\n  "depth": 3\n}', "trial/params.json")
    saved("", "trial/events.out.tfevents.1700000000.host")
    saved("step,loss\n1,2\n", "trial/checkpoint_000000/log.csv")
    if with_json:
        texts = (json.dumps(row | {"config": {"lr": 0.1}}) + "\n" for row in rows)
        saved("".join(texts), "trial/result.json")
    (run,) = steplog.load(tmp_path)
    assert (run.name, run.format) == ("trial", "jsonl" if with_json else "csv")
    assert (run.keys, run.config) == (["loss"], {"lr": 0.1, "depth": 3})
    assert run.series("loss").rows() == [(1, 1.0, 2.0), (2, 0.5, 4.0)]


def test_spellings_of_nan_and_of_nothing(saved, shown):
    cells = ["nan", "NaN", "-nan(ind)", ".nan", "-Inf", "∞", "NA", "null", "", "95%", "−1"]
    path = saved("step,x\n" + "".join(f"{n},{cell}\n" for n, cell in enumerate(cells)), "a.csv")
    inf = float("inf")
    nans = [(step, "nan") for step in range(4)]
    assert shown(path) == {"x": [*nans, (4, -inf), (5, inf), (9, 0.95), (10, -1)]}


def test_a_table_that_is_saved_anew_with_an_earlier_row_changed(saved, shown):
    def table(rows, best):
        return "step,is_best\n" + "".join(f"{n},{int(n == best)}\n" for n in range(rows))

    run = steplog.load_run(saved(table(5000, 1234), "a.csv"))
    assert run.best("is_best", "max") == (1234, 1)
    saved(table(5001, 5000), "a.csv")
    run.refresh()
    assert [step for step, value in shown(run)["is_best"] if value] == [5000]


def test_headers_that_take_turns(saved, shown):
    text = "".join(f"step,loss\n{n},1\nstep,val_loss,acc\n{n},2,3\n" for n in range(3))
    values = {"loss": 1, "val_loss": 2, "acc": 3}
    assert shown(saved(text, "a.csv")) == {k: [(n, v) for n in range(3)] for k, v in values.items()}


def test_a_first_cell_that_starts_as_compressed_data_does(saved, shown):
    assert shown(saved("name,step,loss\nx^2,0,0.5\n", "a.csv")) == {"loss": [(0, 0.5)]}


def test_one_point_a_row(saved, shown):
    path = saved("step,metric,value\n1,loss,2.5\n1,acc,0.5\n2,loss,1.5\n", "a.csv")
    assert shown(path) == {"loss": [(1, 2.5), (2, 1.5)], "acc": [(1, 0.5)]}


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ("2,0.2", "2 cells"),
        ("2,0,25,7", "4 cells"),
        ('2,"0.25,7', "quotes"),
        ("\0\0\x002,0.25,7", "NUL bytes"),
        ("Total,0.25,7", "'Total' is not a whole number"),
        (",0.25,7", "no step"),
        ("2,0.2x5,7", "'0.2x5' under 'loss' is not a number"),
    ],
)
def test_a_damaged_row_costs_only_itself(saved, shown, row, cause):
    path = saved(f"step,loss,lr\n1,0.5,7\n{row}\n3,0.125,7\n", "a.csv")
    run = steplog.load_run(path)
    assert shown(run)["loss"] == [(1, 0.5), (3, 0.125)]
    (fault,) = run.damage
    assert fault.startswith(f"{path}, line 3: ")
    assert cause in fault


@pytest.mark.parametrize("tail", ["0.2", "0.25,", "0.25,1", '0.25,"'])
def test_a_half_written_row_is_no_damage(saved, shown, tail):
    run = steplog.load_run(saved(f"loss,step\n1.0,1\n0.5,99\n{tail}", "a.csv"))
    assert (shown(run), run.damage) == ({"loss": [(1, 1.0), (99, 0.5)]}, [])


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("step;loss\n1;1,234\n2;2,500\n", "line 2: '1,234' under 'loss' may have a decimal mark"),
        ("step,loss,loss\n1,2,3\n", "2 columns are named 'loss'"),
        ("step,loss\n1,0,5\n2,0,25\n", "decimal comma"),
    ],
)
def test_an_ambiguous_file_is_refused_with_the_cause(saved, shown, text, cause):
    with pytest.raises(steplog.SteplogError, match=cause):
        shown(saved(text, "a.csv"))


CELLS = st.none() | st.floats(allow_nan=False) | st.text('ab",;\n\t', min_size=1).map("x{}x".format)


@given(st.lists(CELLS, min_size=1, max_size=8), st.sampled_from(",;\t"), st.sampled_from([0, 1]))
def test_what_the_csv_module_writes_is_read_back(tmp_path_factory, shown, cells, mark, quoting):
    writer = csv.writer(text := io.StringIO(), delimiter=mark, quoting=quoting)
    writer.writerows([("step", "x", "lr"), *((n, cell, 1) for n, cell in enumerate(cells))])
    path = tmp_path_factory.mktemp("csv") / "a.csv"
    path.write_bytes(text.getvalue().encode())
    run = steplog.load_run(path)
    found = dict(shown(run).get("x", ())) | (run.objects("x") if "x" in run.keys else {})
    assert found == {n: cell for n, cell in enumerate(cells) if cell is not None}


@given(st.lists(st.sampled_from([*',;"\n\r\0.-e19 #%é', "nan", "9" * 30, "epoch"]), max_size=25))
def test_noise_between_rows_spoils_no_other_or_is_refused(tmp_path_factory, shown, noise):
    path = tmp_path_factory.mktemp("noise") / "a.csv"
    path.write_bytes(f"step,loss\n-7,0.5\n{''.join(noise)}\nstep,loss\n-5,0.25\n".encode())
    try:
        found = shown(path, raw=True)["loss"]
    except steplog.SteplogError as error:
        found = str(error)
    assert ", line " in found or (found[0], found[-1]) == ((-7, 0.5), (-5, 0.25))


@pytest.mark.parametrize("zone", ["", "Z", "+02:00"])
def test_times_are_those_that_python_reads(saved, monkeypatch, zone):
    """Across the night in which summer time begins, and with one in another form."""
    texts = [f"2026-03-29 0{hour}:59:30.25{zone}" for hour in (0, 1, 3)] + ["2026-03-30T04:00"]
    path = saved("step,a,time\n" + "".join(f"{n},1,{t}\n" for n, t in enumerate(texts)), "a.csv")
    code = f"""
        from datetime import datetime
        found = steplog.load_run("a.csv").points("a")["time"].to_list()
        print(found == [datetime.fromisoformat(text).timestamp() for text in {texts}])
    """
    monkeypatch.setenv("TZ", "CET-1CEST,M3.5.0,M10.5.0/3")
    assert python(code, path.parent).stdout == "True\n"


def test_a_long_file_with_faults_across_the_pieces_that_are_parsed(saved, shown, monkeypatch):
    monkeypatch.setattr(lines, "_CHUNK", 64)
    rows = [f'{n},{n / 4},"a\nb"\n' if n % 7 == 3 else f"{n},{n / 4},c\n" for n in range(40)]
    rows[20:20] = ["step,loss,note\n", "20,0\n"]
    run = steplog.load_run(path := saved("step,loss,note\n" + "".join(rows), "a.csv"))
    assert shown(run) == {"loss": [(n, n / 4) for n in range(40)]}
    assert run.objects("note") == {n: "a\nb" if n % 7 == 3 else "c" for n in range(40)}
    assert run.damage == [f"{path}, line 26: it has 2 cells, but the header has 3"]


def test_a_date_that_no_clock_gives_is_no_time(saved):
    path = saved("step,loss,date\n1,1,0001-01-02\n2,2,9999-12-31T23:59-12:00\n", "a.csv")
    assert steplog.load_run(path).points("loss")["time"].to_list() == [None, None]
