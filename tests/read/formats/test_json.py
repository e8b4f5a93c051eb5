import json
import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

import steplog
from steplog.compat import MetricsLogger
from steplog.read import lines


def jsonl(*rows):
    return "".join(json.dumps(row) + "\n" for row in rows)


def test_the_original_metrics_logger(saved, shown):
    """Imitates it: a flat config, local times, bare NaN, and no file but metrics.jsonl."""
    stamp = {"timestamp": "2026-03-01T12:00:00.5", "elapsed": 1.5}
    config = {"loss": "mse", "model": {"depth": 2}, "hf_token": "hf_" + "aB3" * 12}
    text = jsonl(
        {"type": "config", **config, "slug": "calm-heron", "git_hash": None, **stamp},
        {"type": "train", "step": 5, "epoch": 0, "loss": math.nan, "mem/rss": 1.0, **stamp},
        {"type": "val", "step": 5, "epoch": 0, "loss": 2.0, "val/acc": 0.5, **stamp},
        {"type": "Probe", "layer": {"a": 3}, **stamp},
        {"type": "train", "loss": 1.0, **stamp},
    )
    run = steplog.load_run(saved(text, "metrics.jsonl").parent)
    assert shown(run) == {
        "epoch": [(5, 0)],
        "loss": [(5, "nan"), (6, 1.0)],
        "mem/rss": [(5, 1.0)],
        "val/loss": [(5, 2.0)],
        "val/acc": [(5, 0.5)],
        "Probe/layer/a": [(5, 3)],
    }
    assert run.config == config | {"hf_token": "[redacted]"}
    assert run.series("val/loss")["elapsed"].to_list() == [1.5]


def test_a_copy_of_a_journal_reads_like_its_run(tmp_path, start, saved, shown):
    with start(config={"lr": 0.1}) as run:
        for step in range(4):
            run.log({"loss": math.inf if step == 1 else step}, step)
        run.rewind(1)
        run.log({"loss": 9}, 1, kind="val")
    with MetricsLogger(tmp_path / "flat") as logger:
        logger.log_config(lr=0.1)
        logger.log_val(3, loss=math.nan)
    for folder in (run.dir, logger.run_dir):
        copy = steplog.load_run(saved((folder / "metrics.jsonl").read_bytes(), "copy.jsonl"))
        assert (copy.format, shown(copy), copy.config) == ("jsonl", shown(folder), {"lr": 0.1})


SHAPES = {
    "no step": ([{"loss": 2.0}, {"loss": 1.0}], {"loss": [(0, 2), (1, 1)]}),
    "nested": ([{"trainer": {"global_step": 4}, "a": {"b": 1}}], {"a/b": [(4, 1)]}),
    "upper case": ([{"STEP": 4, "LOSS": 1.0}], {"loss": [(4, 1)]}),
    "numbers as text": ([{"step": "4", "loss": "NaN"}], {"loss": [(4, "nan")]}),
    "wandb's history": (
        [{"_step": 4, "_runtime": 1, "_timestamp": 1.7e9, "a": 1}],
        {"a": [(4, 1)]},
    ),
    "split": (
        [{"iter": 1, "split": "train", "a": 1}, {"iter": 1, "split": "dev", "a": 2}],
        {"a": [(1, 1)], "dev/a": [(1, 2)]},
    ),
    "an episode's length is no step": (
        [{"episode": 1, "steps": 200}, {"episode": 2, "steps": 9}],
        {"steps": [(1, 200), (2, 9)]},
    ),
    "fractions of epochs": (
        [{"epoch": 0.5, "a": 1}, {"epoch": 1.0, "a": 2}],
        {"epoch": [(0, 0.5), (1, 1)], "a": [(0, 1), (1, 2)]},
    ),
    "a summary of an epoch": (
        [{"step": 70, "a": 1}, {"epoch": 1, "b": 2}],
        {"a": [(70, 1)], "epoch": [(70, 1)], "b": [(70, 2)]},
    ),
    "a count within epochs": (
        [{"epoch": e, "batch": b, "a": 1} for e in (0, 1) for b in (0, 1)],
        {"epoch": [(0, 0), (1, 0), (2, 1), (3, 1)], "a": [(n, 1) for n in range(4)]},
    ),
    "a late evaluation": (
        [{"step": 9, "val_a": 1}, {"step": 9, "a": 1}, {"step": 4, "val_a": 2}],
        {"val_a": [(4, 2), (9, 1)], "a": [(9, 1)]},
    ),
    "a restart": (
        [{"step": n, "a": a} for n, a in ((1, 1), (2, 1), (3, 1), (2, 5))],
        {"a": [(1, 1), (2, 5)]},
    ),
    "mmcv, whose validation counts its own batches": (
        [
            {"mode": "train", "epoch": 1, "iter": 50, "data_time": 1},
            {"mode": "val", "epoch": 1, "iter": 7, "mAP": 2},
        ],
        {"epoch": [(50, 1)], "data_time": [(50, 1)], "val/mAP": [(50, 2)]},
    ),
}


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("listed", [False, True])
def test_ordinary_shapes(saved, shown, shape, listed):
    rows, expected = SHAPES[shape]
    run = steplog.load_run(saved(json.dumps(rows, indent=1) if listed else jsonl(*rows)))
    assert (shown(run), run.damage) == (expected, [])


def test_an_empty_file_is_followed(saved, shown):
    run = steplog.load_run(path := saved("", "log.jsonl"))
    assert run.keys == []
    path.write_text(jsonl({"step": 1, "loss": 2.0}))
    run.refresh()
    assert shown(run) == {"loss": [(1, 2.0)]}


def test_a_first_line_without_a_step_turns_out_to_be_the_config(saved, shown):
    path = saved(jsonl({"lr": 0.1, "batch_size": 8}))
    run = steplog.load_run(path)
    assert run.keys == ["lr", "batch_size"]
    with path.open("a") as file:
        file.write(jsonl({"step": 1, "loss": 2.0}))
    run.refresh()
    assert (shown(run), run.config) == ({"loss": [(1, 2.0)]}, {"lr": 0.1, "batch_size": 8})


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-32"])
def test_a_file_that_grows_byte_by_byte_loses_and_repeats_nothing(saved, shown, encoding):
    rows = [{"step": n, "é😀": n} for n in range(24)]
    text = "".join(json.dumps(row, ensure_ascii=False) + "\r\n" for row in rows) + "oops\n"
    data = text.encode(encoding)
    done = len(data) * 7 // 8
    path = saved(data[:done])
    run = steplog.load_run(path)
    assert run.damage == []
    for end in [*range(done + 7, len(data), 7), len(data)]:
        with path.open("ab") as file:
            file.write(data[path.stat().st_size : end])
        run.refresh()
    assert shown(run, raw=True) == {"é😀": [(n, n) for n in range(24)]}
    assert [fault.split(": ")[0] for fault in run.damage] == [f"{path}, line 25"]


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ('{"step": 2, "a"\n', "not JSON"),
        ('{"step": 2, "a', "not JSON"),  # torn, and the next job appended to it
        ("\0" * 50, "not JSON"),
        ('{"step": 2, "b": {"a": 2}\n', "not JSON"),
        ("[2]\n", "not a JSON object"),
        ('{"step": 2.5, "a": 2}\n', "2.5 is not a whole number"),
        ('{"step": 1e30, "a": 2}\n', "not a whole number"),
        ('{"a": 2}\n', "no step"),
        ('{"step": 2, "a": ' + "[" * 64 + "]" * 64 + "}\n", "more than 64 deep"),
        ('{"step": 2, "a": ' + "[" * 100_000 + "\n", "more than 64 deep"),
    ],
    ids=range(10),
)
def test_a_damaged_line_costs_only_itself(saved, shown, line, cause):
    path = saved(jsonl({"step": 1, "a": 1}) + line + jsonl({"step": 3, "a": 3}))
    run = steplog.load_run(path)
    assert shown(run) == {"a": [(1, 1), (3, 3)]}
    (fault,) = run.damage
    assert fault.startswith(f"{path}, line 2: ")
    assert cause in fault


def test_a_line_past_the_limit_costs_only_itself(saved, shown):
    long = {"step": 2, "a": "x" * lines.MAX_LINE}
    run = steplog.load_run(saved(jsonl({"step": 1, "a": 1}, long, {"step": 3, "a": 3})))
    assert shown(run) == {"a": [(1, 1), (3, 3)]}
    assert run.damage[0].endswith("line 2: it is over 64 MiB long")


def test_pythons_own_spellings_are_read_outside_strings(saved, shown):
    run = steplog.load_run(
        saved('{"step": 1, "nan": nan, "b": -inf, "d": 1e400, "c": "inf \\" nan"}\n')
    )
    assert shown(run) == {"nan": [(1, "nan")], "b": [(1, -math.inf)], "d": [(1, math.inf)]}
    assert run.objects("c") == {1: 'inf " nan'}


def test_half_a_surrogate_pair_costs_no_number(saved, shown):
    run = steplog.load_run(saved(jsonl({"step": 1, "a": 2, "text": "😀 \ud83d \\ud83d"})))
    assert (shown(run), run.objects("text")) == ({"a": [(1, 2)]}, {1: "😀 \\ud83d \\ud83d"})


def test_many_lines_read_as_few_do(saved, shown):
    """Polars parses the lines of a long file, and Python those of a short one."""
    rows = [{"lr": 0.1, "seed": 3}]
    for step in range(600):
        row = {"STEP ": step, "loss": 1 / (step + 1), "of": {"a": step}, "ok": True, "n": "0.5"}
        rows.append(row | {"note": f"n{step}", "config": {"depth": 2}} if step % 2 else row)
        if step % 100 == 99:
            rows.append({"STEP ": step, "type": "val", "loss": math.nan, "*": [1]})
            rows += [{"type": "config", "seen": step}] * 20
    long, short = (
        steplog.load_run(saved(jsonl(*own), name)) for own, name in [(rows, "a"), (rows[:9], "b")]
    )
    assert {key: points[:8] for key, points in shown(long).items() if "val" not in key} == shown(
        short
    )
    assert long.keys == ["loss", "of/a", "ok", "n", "note", "val/loss", "val/*"]
    assert shown(long)["loss"] == [(step, 1 / (step + 1)) for step in range(600)]
    assert shown(long)["val/loss"] == [(step, "nan") for step in range(99, 600, 100)]
    assert (long.objects("note")[599], long.objects("val/*")[99]) == ("n599", [1])
    assert (long.config, long.damage) == ({"lr": 0.1, "seed": 3, "depth": 2, "seen": 599}, [])


KEYS = st.sampled_from(["step", "epoch", "type", "time", "elapsed", "config", "key", "value", "a"])
VALUES = st.recursive(
    st.none()
    | st.booleans()
    | st.integers()
    | st.floats()
    | st.sampled_from(["\ud800", "config", "val", ""]),
    lambda inner: (
        st.lists(inner, max_size=3) | st.dictionaries(KEYS | st.text(max_size=2), inner, max_size=3)
    ),
    max_leaves=4,
)
LINES = st.dictionaries(KEYS, VALUES).map(lambda row: json.dumps(row).encode()) | st.binary()


@given(st.lists(LINES, max_size=6))
def test_no_line_spoils_another(tmp_path_factory, shown, noise):
    first, last = (json.dumps({"step": n, "mine": n}).encode() for n in (1, 2))
    path = tmp_path_factory.mktemp("fuzz") / "log.jsonl"
    path.write_bytes(b"\n".join([first, *noise, last]))
    run = steplog.load_run(path)
    assert shown(run, raw=True)["mine"] == [(1, 1), (2, 2)]
    json.dumps(run.config, allow_nan=False)


def test_a_nested_step_is_the_step_but_a_duration_is_not(saved, shown):
    rows = [{"metrics": {"step": 10, "a": 1}}, {"metrics": {"step": 20, "a": 2}}]
    assert shown(saved(jsonl(*rows))) == {"metrics/a": [(10, 1), (20, 2)]}
    assert shown(saved(jsonl({"time": {"step": 3}}), "b.jsonl")) == {"time/step": [(0, 3)]}


def test_text_that_only_looks_like_a_number_stays_text(saved, shown):
    texts = {"a": "12345e7", "b": "007", "commit": "1234567"}
    run = steplog.load_run(saved(jsonl({"step": "01", "lr": "1e-05", "c": "0.5", **texts})))
    assert shown(run) == {"lr": [(1, 1e-05)], "c": [(1, 0.5)]}
    assert {key: run.objects(key)[1] for key in texts} == texts


def test_printed_dicts_open_by_name(tmp_path, saved, shown):
    note = 'it\'s "True"'
    rows = [{"loss": 1.0, "best": True, "a": None, "note": note}, {"loss": math.nan}]
    run = steplog.load_run(saved("".join(f"{row}\n" for row in rows), "train.log"))
    assert shown(run) == {"loss": [(0, 1), (1, "nan")], "best": [(0, 1)]}
    assert (run.objects("note"), run.damage) == ({0: note}, [])
    assert len(steplog.load(tmp_path)) == 0


def test_what_only_starts_like_json_is_not_called_json(saved):
    with pytest.raises(steplog.SteplogError, match="it is not JSON"):
        steplog.load_run(saved("[INFO] started\n"))
