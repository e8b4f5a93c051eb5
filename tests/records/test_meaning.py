import pytest

import steplog
from steplog.records.meaning import by_importance, meaning_of, split_named


@pytest.mark.parametrize(
    ("key", "goal"),
    [
        *((key, "min") for key in ("loss", "train/BoxLoss", "eval_wer", "val/logloss")),
        *((key, "max") for key in ("val_acc", "metrics/mAP50(B)", "rollout/ep_rew_mean")),
        *((key, None) for key in ("lr", "loss_scale", "grad_norm", "accumulation", "loss_time")),
    ],
)
def test_a_goal_is_guessed_only_where_the_name_is_clear(key, goal):
    assert meaning_of(key).goal == goal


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
    assert {
        meaning_of(key).metric for key in ("loss", "train/loss", "eval_loss", "val_loss_epoch")
    } == {"loss"}
    keys = ["epoch", "lr", "val/acc", "loss_box", "loss", "val/loss"]
    assert by_importance(keys) == ["val/loss", "loss", "loss_box", "val/acc", "lr", "epoch"]


@pytest.mark.parametrize(
    ("split", "keys"),
    [
        ("train", "loss training_loss interval value_loss latest devices"),
        ("val", "val/loss evaluation/loss meanValLoss valMSE valloss dev_f1 val2/acc"),
        ("test", "testing_acc Loss/test testacc"),
    ],
)
def test_a_split_is_read_from_whole_words_in_any_spelling(split, keys):
    assert {key: meaning_of(key).split for key in keys.split()} == dict.fromkeys(
        keys.split(), split
    )


@pytest.mark.parametrize(
    ("role", "keys"),
    [
        ("loss", "loss mse val/nll lossG loss1 cross_entropy elbo cost memory_loss power_loss"),
        ("loss", "loss_gpu0 scale1/loss"),
        ("score", "gpu0/acc acc1 val/mae metrics/mAP50(B) perf/accuracy entropy objective/kl"),
        ("reward", "reward rollout/ep_rew_mean charts/episodic_return meanreward"),
        ("rate", "lr lr/pg0 x/lr0 train/learning_rate"),
        ("gradient", "grad_norm gnorm watch/grad_norm/loss_head"),
        ("counter", "epoch train/epoch global_step tokens_seen total_timesteps"),
        ("timing", "data_time loss_time eval_samples_per_second mem/peak tok/s eta wps"),
        (None, "loss_scale reward_std accumulation momentum_step"),
    ],
)
def test_each_name_has_one_role(role, keys):
    assert {key: meaning_of(key).role for key in keys.split()} == dict.fromkeys(keys.split(), role)


def test_only_a_whole_word_names_a_split():
    words = ("Training", " eval ", "testing", "val_loss", "value")
    assert [split_named(word) for word in words] == ["train", "val", "test", None, None]
