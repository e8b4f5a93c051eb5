"""Histories that are one JSON document."""

import json
import math

import pytest

import steplog

LOSS = [(0, 0.9), (1, 0.6), (2, 0.5)]
ROWS = [{"epoch": epoch, "loss": loss} for epoch, loss in LOSS]
SHAPES = {
    "keras": (
        {"loss": [2.0, math.nan], "val_loss": [3.0, 1.0]},
        {"loss": [(0, 2), (1, "nan")], "val_loss": [(0, 3), (1, 1)]},
        {},
    ),
    "beside settings": (
        {"lr": 0.1, "history": {"loss": [0.9, 0.6, 0.5]}},
        {"history/loss": LOSS},
        {"lr": 0.1},
    ),
    "with a missing value": (
        {"loss": ["n/a", 0.7], "val_loss": [1.0, 0.8]},
        {"loss": [(1, 0.7)], "val_loss": [(0, 1.0), (1, 0.8)]},
        {},
    ),
    "among many settings": (
        {"epochs": 3, "lr": 0.1, "name": "a", "train_losses": [0.9, 0.6, 0.5]},
        {"train_losses": LOSS},
        {"epochs": 3, "lr": 0.1, "name": "a"},
    ),
    "with steps of its own in each split": (
        {"train": {"steps": [1, 2], "loss": [4, 3]}, "val": {"steps": [2], "loss": [5]}},
        {"train/loss": [(1, 4), (2, 3)], "val/loss": [(2, 5)]},
        {},
    ),
    "beside lists that are no history": (
        {"sizes": [8, 4], "config": {"loss": [1, 2]}, "log": {"loss": [0.9, 0.6, 0.5]}},
        {"log/loss": LOSS},
        {"sizes": [8, 4], "loss": [1, 2]},
    ),
    "under its epochs": (
        {"epoch": [10, 20], "train": {"loss": [4, 3]}, "val": [{"acc": 1}, {"acc": 2}]},
        {"train/loss": [(10, 4), (20, 3)], "val/acc": [(10, 1), (20, 2)]},
        {},
    ),
    "of a score alone": (
        {"lr": 0.1, "history": {"acc": [0.5, 0.6]}},
        {"history/acc": [(0, 0.5), (1, 0.6)]},
        {"lr": 0.1},
    ),
    "in a list of one": ([{"loss": [0.9, 0.6, 0.5]}], {"loss": LOSS}, {}),
    "for each fold": (
        {"folds": [{"loss": [0.9, 0.6, 0.5]}, {"loss": [2, 1]}]},
        {"folds/0/loss": LOSS, "folds/1/loss": [(0, 2), (1, 1)]},
        {},
    ),
    "of pairs": ({"loss": [[10, 0.9], [20, 0.5]]}, {"loss": [(10, 0.9), (20, 0.5)]}, {}),
    "of lists of one": ({"loss": [[0.9], [0.6], [0.5]]}, {"loss": LOSS}, {}),
    "of printed tensors": ({"loss": ["tensor(0.9)", "tensor(0.6)", 0.5]}, {"loss": LOSS}, {}),
    "of validation alone": ({"val": ROWS, "train": []}, {"val/loss": LOSS}, {"train": []}),
    "rows beside a result": ({"epochs": ROWS, "best": 0.5}, {"loss": LOSS}, {"best": 0.5}),
    "rows for each split": (
        {"train": ROWS, "val": ROWS[2:]},
        {"train/loss": LOSS, "val/loss": LOSS[2:]},
        {},
    ),
}


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("indent", [None, 2])
@pytest.mark.parametrize("above", ["", "// written by train.py\n", "/* run 7 */\n```json\n"])
def test_a_history_gives_its_points(tmp_path, saved, shown, shape, indent, above):
    document, points, config = SHAPES[shape]
    path = saved(above + json.dumps(document, indent=indent), "run/history.json")
    (found,) = steplog.load(tmp_path)
    for run in (found, steplog.load_run(path)):
        assert (shown(run), {*run.keys}, run.config, run.damage) == (points, {*points}, config, [])


@pytest.mark.parametrize("name", ["metrics.json", "metrics.jsonl"])
def test_a_result_with_a_list_for_each_class_is_no_history(saved, shown, name):
    assert shown(saved('{"loss": 0.3, "class_acc": [0.9, 0.6]}', name)) == {"loss": [(0, 0.3)]}


def test_settings_that_are_named_after_a_loss_are_no_history(tmp_path, saved):
    saved('{"lr": 0.1, "reward_range": [-1, 1], "model": {"aux_loss": [1, 0.4]}}', "a/b.json")
    saved('{"lr": 0.1, "name": "a", "loss": [1, 0.4]}', "a/config.json")
    assert len(steplog.load(tmp_path)) == 0


def test_a_shorter_list_is_reported(saved):
    run = steplog.load_run(saved(json.dumps({"loss": [3, 2, 1], "val_loss": [2]})))
    assert "field 'val_loss': it has 1 of 3 values" in run.damage[0]


def test_the_first_line_of_a_log_with_a_list_is_a_row(saved, shown):
    run = steplog.load_run(saved('{"epoch": 4, "loss": 0.5, "class_accuracy": [0.1, 0.2]}\n'))
    assert (shown(run), run.objects("class_accuracy")) == ({"loss": [(4, 0.5)]}, {4: [0.1, 0.2]})
