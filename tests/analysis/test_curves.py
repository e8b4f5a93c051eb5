"""What is said of a loss's shape, over many draws of its noise."""

import math
import random

import polars as pl
import pytest

from steplog.analysis.detect.causes import curve_notes
from steplog.analysis.detect.curve import Curve
from steplog.analysis.scan import roles_of

SEEDS = range(20)


def base(step):
    return 0.3 + 2 * math.exp(-step / 200)


def loss(added=lambda step: 0, sigma=0.02, seed=0):
    rng = random.Random(seed)
    return [base(step) + rng.gauss(0, sigma) + added(step) for step in range(1000)]


def notes(columns):
    curves = {
        key: Curve.of(key, pl.Series(range(len(values))), pl.Series(values, dtype=pl.Float64))
        for key, values in columns.items()
    }
    roles = roles_of(list(columns), lambda key: "min" if "loss" in key else None)
    return curve_notes(roles, curves.__getitem__, None, [])


def said(columns):
    return [(note.kind, note.step) for note in notes(columns)]


@pytest.mark.parametrize(
    ("sigma", "times", "step"), [(0.05, 3, 800), (0.1, 10, 800), (0.02, 3, 3), (0.02, 20, 1)]
)
def test_a_plain_spike_is_found_at_modest_noise_and_in_the_first_points(sigma, times, step):
    for seed in SEEDS:
        values = loss(sigma=sigma, seed=seed)
        values[step] = times * base(step)
        assert said({"loss": values}) == [("spike", step)]


@pytest.mark.parametrize(("jump", "expected"), [(0.6, [("spike", 700)]), (0.1, [])])
def test_a_small_share_of_the_level_counts_far_out_of_the_noise(jump, expected):
    rng = random.Random(0)
    values = [2.5 + 8 * math.exp(-step / 60) + rng.gauss(0, 0.01) for step in range(1000)]
    values[700] += jump
    assert said({"loss": values}) == expected


def test_a_noisy_start_is_no_spike():
    for seed in range(100):
        rng = random.Random(seed)
        assert said({"loss": [base(50 * n) * rng.lognormvariate(0, 0.5) for n in range(20)]}) == []


@pytest.mark.parametrize(
    ("added", "peak", "back"),
    [
        (lambda s: max(0, 1000 - abs(s - 600) * 10), "to 1,000 at step 600", 199),
        (lambda s: (s - 500) / 10 * (500 <= s < 700), "at step 699", 199),
        (lambda s: max(0, min(s - 500, 60 - (s - 500) / 2)) / 20, "at step 540", None),
    ],
    ids=["peak", "ramp", "moderate"],
)
def test_a_gradual_blow_up_that_recovers_is_one_spike(added, peak, back):
    for seed in SEEDS:
        (note,) = notes({"loss": loss(added, sigma=0.005, seed=seed)})
        assert note.kind == "spike"
        assert 500 < note.step <= 503
        assert peak in note.text
        assert (f"was back {back} steps later" if back else "was back") in note.text


def test_waves_are_no_spikes():
    for seed in SEEDS:
        assert said({"loss": loss(lambda s: 0.3 * math.sin(s / 25) + 0.3, seed=seed)}) == []


@pytest.mark.parametrize("key", ["reward", "rewards/chosen", "val/mean_return"])
def test_a_loss_that_fell_steadily_is_judged_beside_a_reward(key):
    reward = {key: list(range(1000))}
    assert said({"loss": loss(lambda s: 4 * (s == 500))} | reward) == [("spike", 500)]
    assert said({"loss": loss(lambda s: max(0, s - 600) / 5)} | reward) == [("divergence", 601)]


@pytest.mark.parametrize(
    "values",
    [
        [math.exp(-step / 25) + 0.05 + step / 1000 for step in range(1000)],
        loss(lambda s: 4 * (s == 500) - 1),
    ],
    ids=["grows with the values it predicts", "crosses zero"],
)
def test_a_loss_that_wanders_is_excused_only_by_a_reward(values):
    assert said({"loss": values})
    assert said({"loss": values, "reward": list(range(1000))}) == []


def test_value_names_a_critic_only_beside_a_policy():
    spiked = loss(lambda s: 4 * (s == 500))
    assert said({"loss/value": spiked}) == [("spike", 500)]
    assert said({"loss/value": spiked, "loss/policy": loss()}) == []


def test_a_run_with_only_a_validation_loss_has_spikes():
    assert said({"val/loss": loss(lambda s: 4 * (s == 500))}) == [("spike", 500)]


@pytest.mark.parametrize("jump", [0.5, 30])
def test_an_abrupt_divergence_begins_at_its_jump(jump):
    for seed in range(60):
        values = loss(lambda s: jump * (s >= 600), sigma=0.03, seed=seed)
        assert said({"loss": values}) == [("divergence", 600)]


@pytest.mark.parametrize(
    ("values", "ending"),
    [
        ([2, 1, 0.5, 50, 5000], "to 5,000 by step 4"),
        ([10.0 ** (3 * step) for step in range(100)], "to 1e+297 by step 99"),
        ([1.0] * 50 + [1e200] + [1.0] * 50, "to 1e+200 (1e+200 times as high)"),
    ],
)
def test_a_message_gives_the_value_that_was_logged(values, ending):
    (note,) = notes({"loss": values})
    assert ending in note.text


def test_a_restart_excuses_a_rise_only_if_the_loss_falls_again():
    rate = [1 - step % 500 / 500 for step in range(1000)]
    falls = loss(lambda s: 1.5 * rate[s] * (s >= 500))
    stays = loss(lambda s: 1.5 * (s >= 500))
    assert said({"loss": falls, "lr": rate}) == []
    assert said({"loss": stays[:600], "lr": rate[:600]}) == []
    assert said({"loss": stays, "lr": rate}) == [("divergence", 500)]
