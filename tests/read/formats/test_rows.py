"""Rows that could land on each other, in tables and in JSON alike."""

import csv
import io
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import steplog
from steplog.read import text


def jsonl(rows):
    return "".join(json.dumps(row) + "\n" for row in rows)


def table(rows):
    writer = csv.DictWriter(written := io.StringIO(), list({key: 0 for row in rows for key in row}))
    writer.writeheader()
    writer.writerows(rows)
    return written.getvalue()


def rows_of(names, *rows):
    return [
        {name: cell for name, cell in zip(names.split(), row, strict=True) if cell is not None}
        for row in rows
    ]


def in_turns(field, first, second):
    cells = (0, first, 1), (0, second, 5), (1, first, 2), (1, second, 6)
    return rows_of(f"epoch {field} loss", *cells)


def in_blocks(field, first, second):
    return [in_turns(field, first, second)[place] for place in (0, 2, 1, 3)]


FORMS = pytest.mark.parametrize("form", [jsonl, table, json.dumps])


@FORMS
@pytest.mark.parametrize("order", [in_turns, in_blocks])
@pytest.mark.parametrize(
    ("field", "values", "series"),
    [
        ("set", ("train", "val"), ("loss", "val/loss")),
        ("dataset", ("Train", "test"), ("loss", "test/loss")),
        ("whichever", ("train", "dev"), ("loss", "dev/loss")),
        ("dataset", ("cifar", "svhn"), ("cifar/loss", "svhn/loss")),
        ("dataset", (None, "svhn"), ("loss", "svhn/loss")),
        ("stage", ("pretrain", "finetune"), ("pretrain/loss", "finetune/loss")),
        ("whichever", ("adam", "sgd"), ("adam/loss", "sgd/loss")),
        ("run", ("0.1", "0.10"), ("run_0.1/loss", "run_0.10/loss")),
        ("fold", (0, 1), ("fold_0/loss", "fold_1/loss")),
        ("rank", (0, 1), ("rank_0/loss", "rank_1/loss")),
    ],
)
def test_a_label_keeps_rows_apart(saved, shown, form, order, field, values, series):
    run = steplog.load_run(saved(form(order(field, *values))))
    assert shown(run) == {series[0]: [(0, 1), (1, 2)], series[1]: [(0, 5), (1, 6)]}
    assert (run.keys, run.damage) == (list(series), [])


LOSSES = {
    "a stage that goes on": (
        rows_of("step stage loss", (1, "warm", 1), (2, "main", 2)),
        {"loss": [(1, 1), (2, 2)]},
    ),
    "a stage that starts again between the steps": (
        rows_of("step stage loss", (10, "a", 1), (20, "a", 2), (15, "b", 3)),
        {"a/loss": [(10, 1), (20, 2)], "b/loss": [(15, 3)]},
    ),
    "a run called test": (rows_of("step name loss", (1, "test", 1)), {"loss": [(1, 1)]}),
    "a resume on another host": (
        rows_of("step host loss", *((n, "a", 1) for n in (1, 2, 3)), (2, "b", 2), (3, "b", 2)),
        {"loss": [(1, 1), (2, 2), (3, 2)]},
    ),
    "a rank that is measured": (
        rows_of("step loss rank", *((n, 1, n) for n in range(6)), (4, 2, 9)),
        {"loss": [(0, 1), (1, 1), (2, 1), (3, 1), (4, 2)]},
    ),
    "a seed for each fold, and a split": (
        rows_of(
            "fold seed set epoch loss",
            (0, 7, "train", 0, 1),
            (0, 7, "val", 0, 2),
            (1, 8, "val", 0, 3),
        ),
        {"fold_0/loss": [(0, 1)], "fold_0/val/loss": [(0, 2)], "fold_1/val/loss": [(0, 3)]},
    ),
    "one fold's restart": (
        rows_of("fold step loss", *((f, n, 1) for n in (1, 2) for f in (0, 1)), (0, 1, 2)),
        {"fold_0/loss": [(1, 2)], "fold_1/loss": [(1, 1), (2, 1)]},
    ),
    "a global step that is resumed in the next epoch": (
        rows_of("epoch global_step loss", (0, 10, 1), (0, 20, 1), (1, 10, 2), (1, 20, 2)),
        {"loss": [(10, 2), (20, 2)]},
    ),
    "a step that is resumed in the next epoch": (
        rows_of("epoch step loss", (0, 10, 1), (0, 30, 1), (0, 40, 1), (1, 30, 2)),
        {"loss": [(10, 1), (30, 2)]},
    ),
    "a step that stands still for one epoch": (
        rows_of("epoch step loss", (0, 5, 1), (1, 5, 1), (2, 10, 2), (3, 15, 3)),
        {"loss": [(5, 1), (10, 2), (15, 3)]},
    ),
    "longer epochs after a restart": (
        rows_of(
            "epoch iter loss",
            *((e, n, 9) for e, n in ((0, 1), (0, 2), (1, 1))),
            *((e, n, e) for e in (0, 1) for n in (1, 2, 3)),
        ),
        {"loss": [(1, 0), (2, 0), (3, 0), (4, 1), (5, 1), (6, 1)]},
    ),
    "the batch's size": (
        rows_of("epoch batch loss", (0, 32, 1), (1, 32, 2), (2, 64, 3)),
        {"loss": [(0, 1), (1, 2), (2, 3)]},
    ),
    "an episode's length": (
        rows_of("episode step loss", (1, 200, 1), (2, 120, 2), (3, 150, 3)),
        {"loss": [(1, 1), (2, 2), (3, 3)]},
    ),
    "steps beside episodes": (
        rows_of("episode step loss", (1, 200, 1), (2, 320, 2)),
        {"loss": [(200, 1), (320, 2)]},
    ),
    "an epoch's mean": (
        rows_of("step epoch loss val_loss", (1, 0, 1, None), (2, 0, 2, None), (None, 0, 1.5, 3)),
        {"loss": [(1, 1), (2, 2)], "loss_epoch": [(2, 1.5)], "val_loss": [(2, 3)]},
    ),
    "n_iter": (rows_of("n_iter loss", (10, 1), (20, 2)), {"loss": [(10, 1), (20, 2)]}),
    "n_iter in epochs": (
        rows_of("epoch n_iter loss", (0, 10, 1), (0, 20, 2)),
        {"loss": [(10, 1), (20, 2)]},
    ),
    "epochs": (rows_of("epochs loss", (10, 1), (20, 2)), {"loss": [(10, 1), (20, 2)]}),
}


@FORMS
@pytest.mark.parametrize("case", LOSSES)
def test_where_the_loss_lands(saved, shown, form, case):
    rows, expected = LOSSES[case]
    run = steplog.load_run(saved(form(rows)))
    assert ({key: found for key, found in shown(run).items() if "loss" in key}, run.damage) == (
        expected,
        [],
    )


@pytest.mark.parametrize(
    ("rows", "line", "key"),
    [
        (rows_of("epoch loss", (0, 1), (0, 2), (1, 3), (1, 4)), 2, "loss"),
        (rows_of("step loss lr", (0, 1, 0.1), (0, 2, 0.1)), 2, "loss"),
        (rows_of("step val_acc", (1, 1), (2, 1), (3, 1), (2, 5)), 4, "val_acc"),
        (rows_of("step val_acc", (9, 1), (2, 1), (2, 5)), 3, "val_acc"),
        (rows_of("epoch global_step loss", (0, 9, 1), (1, 9, 2)), 2, "loss"),
    ],
)
def test_a_number_that_is_replaced_for_no_known_reason_is_reported(saved, rows, line, key):
    path = saved(jsonl(rows))
    (fault,) = steplog.load_run(path).damage
    assert fault.startswith(f"{path}, line {line}: {key!r} already had another value")


def test_an_equal_number_or_another_duration_is_not_reported(saved):
    rows = rows_of("step loss eval_runtime", (1, float("nan"), 1), (1, float("nan"), 2))
    assert steplog.load_run(saved(jsonl(rows))).damage == []


@pytest.mark.parametrize(
    "first",
    [
        {"lr": 0.1, "steps": 1000},
        {"lr": 0.1, "epochs": 3, "lambda_loss": 0.5, "seed": 1},
        {"lr": 0.1, "epoch": 10},
        {"total_timesteps": 1000, "loss": "mse"},
    ],
)
@pytest.mark.parametrize("counter", ["step", "epoch"])
def test_a_leading_row_of_arguments_is_the_config(saved, shown, first, counter):
    run = steplog.load_run(saved(jsonl([first, *rows_of(f"{counter} loss", (5, 1), (6, 2))])))
    assert (shown(run), run.config) == ({"loss": [(5, 1), (6, 2)]}, first)


@pytest.mark.parametrize("key", ["loss", "score"])
def test_training_rows_with_no_step_are_counted(saved, shown, key):
    rows = rows_of(
        f"{key} step val", (3, None, None), (2, None, None), (None, 2, 9), (1, None, None)
    )
    run = steplog.load_run(saved(jsonl(rows)))
    assert shown(run) == {key: [(0, 3), (1, 2), (2, 1)], "val": [(2, 9)]}
    assert (run.config, run.damage) == ({}, [])


ROWS = st.fixed_dictionaries(
    {"epoch": st.integers(0, 2)},
    optional={
        "batch": st.integers(0, 2),
        "set": st.sampled_from(["train", "val", "other"]),
        "fold": st.integers(0, 1),
        "loss": st.integers(0, 2),
        "val_acc": st.integers(0, 2),
    },
)


@given(st.lists(ROWS, min_size=1, max_size=8), st.sampled_from([jsonl, table]))
@settings(max_examples=25)
def test_reading_in_turns_gives_what_one_pass_gives(tmp_path_factory, shown, rows, form):
    path = tmp_path_factory.mktemp("turns") / "log.txt"
    lines = form([{"epoch": 0, "loss": 0}, *rows]).splitlines(keepends=True)
    path.write_text("".join(lines[:2]))
    run = steplog.load_run(path)
    for line in lines[2:]:
        assert run.keys
        with path.open("a") as file:
            file.write(line)
        run.refresh()
    whole = steplog.load_run(path)
    assert (shown(run, raw=True), run.damage) == (shown(whole, raw=True), whole.damage)
    assert shown(run) == shown(whole)


GROWING = {
    "plain": lambda n: [{"step": n, "loss": n / 7}],
    "with validation": lambda n: [{"step": n, "loss": n / 7}, {"step": n, "val_loss": 0.5}],
    "in folds": lambda n: [{"epoch": n, "fold": fold, "loss": n / 7} for fold in (0, 1)],
    "counted in epochs": lambda n: [{"epoch": n, "iter": i, "loss": n / 7} for i in (1, 2)],
    "with summaries": lambda n: [{"step": n, "epoch": n, "loss": 1}, {"epoch": n, "loss": n / 7}],
    "with no steps": lambda n: [{"loss": n / 7, "acc": 0.5}],
    "in stages": lambda n: [{"step": n, "stage": "main" if n else "warm", "loss": n / 7}],
}


@pytest.mark.parametrize("form", [jsonl, table])
@pytest.mark.parametrize("case", GROWING)
def test_of_a_log_that_grew_only_the_new_rows_are_parsed(saved, shown, monkeypatch, form, case):
    """The second reader has only the cache to go on from."""
    rows = [row for n in range(2000) for row in GROWING[case](n)]
    content, old = form(rows), form(rows[:-3])
    path = saved(old)
    assert steplog.load_run(path).keys
    with path.open("a", newline="") as file:
        file.write(content[len(old) :])
    starts, chunks = [], text.chunks
    monkeypatch.setattr(text, "chunks", lambda *given: starts.append(given[1]) or chunks(*given))
    grown = shown(path)
    assert starts == [len(old)]
    assert grown == shown(saved(content, "whole.txt"))
