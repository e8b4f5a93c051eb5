import pytest

import steplog
from steplog.records.meaning import by_importance, guess_goal, metric_of


@pytest.mark.parametrize(
    ("key", "goal"),
    [
        *((key, "min") for key in ("loss", "train/BoxLoss", "eval_wer", "val/logloss")),
        *((key, "max") for key in ("val_acc", "metrics/mAP50(B)", "rollout/ep_rew_mean")),
        *((key, None) for key in ("lr", "loss_scale", "grad_norm", "accumulation", "loss_time")),
    ],
)
def test_a_goal_is_guessed_only_where_the_name_is_clear(key, goal):
    assert guess_goal(key) == goal


def test_define_wins_over_the_name_and_the_best_value_is_finite(start):
    run = start()
    run.define("loss", goal="max")
    for value in (1.0, 3.0, float("inf"), 3.0, float("nan")):
        run.log({"loss": value, "lr": value})
    view = steplog.load_run(run.dir)
    assert (view.best("loss"), view.best("lr"), view.best("lr", "min")) == ((1, 3), None, (0, 1))
    for goal in ("maximum", "last"):
        with pytest.raises(ValueError, match="'min' or 'max'"):
            view.best("loss", goal)


def test_splits_of_one_metric_belong_together_and_losses_come_first():
    assert {metric_of(key) for key in ("loss", "train/loss", "eval_loss", "val_loss_epoch")} == {
        "loss"
    }
    keys = ["epoch", "lr", "val/acc", "loss_box", "loss", "val/loss"]
    assert by_importance(keys) == ["val/loss", "loss", "loss_box", "val/acc", "lr", "epoch"]
