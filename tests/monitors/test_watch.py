import copy
import gc
import io
import math

import numpy as np
import pytest
import torch
from support import points
from torch.optim import optimizer as optimizers

import steplog
from steplog.monitors.model import BINS, measure_tensor, read_row


def network():
    torch.manual_seed(0)
    return torch.nn.Sequential(torch.nn.Linear(4, 8), torch.nn.Dropout(), torch.nn.Linear(8, 1))


def train(run, model, steps=5, passes=1):
    optimizer = torch.optim.SGD(model.parameters(), 0.1, momentum=0.9, nesterov=True, foreach=True)
    norms = []
    for step in range(steps):
        for _ in range(passes):
            model(torch.randn(16, 4)).square().mean().backward()
        norms.append(torch.nn.utils.get_total_norm([p.grad for p in model.parameters()]).item())
        optimizer.step()
        optimizer.zero_grad()
        run.log({"x": 0}, step=10 + step)
    return norms


@pytest.mark.parametrize("compiled", [False, True])
def test_it_measures_what_the_optimizer_sees_and_changes_nothing(start, compiled):
    results = []
    for watched in (False, True):
        run, model = start(strict=True), network()
        model = torch.compile(model, backend="aot_eager", fullgraph=True) if compiled else model
        if watched:
            run.watch(model, every=2)
        norms = train(run, model, passes=3)
        results.append([*model.parameters(), torch.get_rng_state()])
    run.close()
    assert all(map(torch.equal, *results))
    steps, values = zip(*points(run.dir, "watch/grad_norm"), strict=True)
    assert (steps, values) == ((10, 12, 14), pytest.approx(norms[::2]))
    assert sum(steplog.load_run(run.dir).objects("watch/gradients/0.weight")[12].counts) == 32


@pytest.mark.parametrize("fused", [False, True])
def test_a_scaled_gradient_is_measured_unscaled(start, fused):
    run, model, scaler = start(), torch.nn.Linear(1, 1, bias=False), torch.amp.GradScaler("cpu")
    run.watch(model)
    scaler.scale(model(torch.tensor([3.0])).sum()).backward()
    scaler.step(torch.optim.Adam(model.parameters(), fused=fused))
    run.close()
    assert points(run.dir, "watch/grad_norm") == [(0, 3.0)]


@pytest.mark.parametrize("scaled", [False, True])
def test_accumulated_gradients_are_measured_only_when_the_optimizer_gets_them(start, scaled):
    run, model = start(strict=True), torch.nn.Linear(1, 1, bias=False)
    optimizer = torch.optim.SGD(model.parameters(), 0.1)
    scaler = torch.amp.GradScaler("cpu", enabled=scaled)
    run.watch(model, every=1)
    for batch in range(12):
        slope = math.inf if scaled and batch == 0 else 3.0  # so the scaler skips the first step
        scaler.scale(model(torch.tensor([slope])).sum() / 4).backward()
        if batch % 4 == 3:
            scaler.step(optimizer)
            scaler.update()
            optimizer.zero_grad()
        run.log({}, batch)
    run.close()
    assert points(run.dir, "watch/grad_norm") == [(3, 3), (7, 3), (11, 3)][scaled:]


@pytest.fixture
def no_earlier_training():
    gc.collect()


@pytest.mark.usefixtures("no_earlier_training")
@pytest.mark.parametrize("cause", ["GradScaler", "copies"])
def test_gradients_that_cannot_be_trusted_are_left_out(start, warnings, cause):
    run, model = start(), torch.nn.Linear(1, 1, bias=False)
    scaler = torch.amp.GradScaler("cpu", enabled=cause == "GradScaler")
    optimizer = torch.optim.SGD([model.weight.detach().clone()], 0.1) if cause == "copies" else None
    run.watch(model)
    scaler.scale(model(torch.ones(1)).sum()).backward()
    run.close()
    del optimizer
    keys = steplog.load_run(run.dir).keys
    assert ("watch/param_norm" in keys, [key for key in keys if "grad" in key]) == (True, [])
    assert [cause in text for text in warnings()] == [True]


@pytest.mark.usefixtures("no_earlier_training")
def test_after_a_step_that_was_not_seen_it_measures_backward_passes(start):
    run, model = start(strict=True), torch.nn.Linear(1, 1, bias=False)
    optimizer = torch.optim.SGD(model.parameters(), 0.1)
    step = torch.compile(optimizer.step, backend="eager")
    run.watch(model, every=1)
    for batch in range(3):
        model(torch.tensor([float(batch)])).sum().backward()
        step()
        optimizer.zero_grad()
        run.log({}, batch)
    assert points(run.dir, "watch/grad_norm")[-2:] == [(1, 1), (2, 2)]


@pytest.mark.usefixtures("no_earlier_training")
def test_without_an_optimizer_it_measures_backward_passes(start):
    run, model = start(strict=True), torch.nn.Linear(1, 1, bias=False)
    run.watch(model, every=2)
    for step in range(3):
        model.zero_grad()
        model(torch.tensor([float(step)])).sum().backward()
        run.log({}, step)
    assert points(run.dir, "watch/grad_norm") == [(0, 0.0), (2, 2.0)]


@pytest.mark.filterwarnings("error")
def test_a_watched_model_can_be_saved_and_close_removes_every_hook(start):
    run, model = start(), network()
    run.watch(model)
    torch.save(copy.deepcopy(model), io.BytesIO())
    torch.save(model, io.BytesIO())
    run.close()
    assert not any(p._post_accumulate_grad_hooks for p in model.parameters())
    assert not optimizers._global_optimizer_pre_hooks | optimizers._global_optimizer_post_hooks


def test_two_models_have_their_own_series(start):
    run, first, second = start(), network(), network()
    run.watch(first)
    run.watch(second)
    norms = train(run, second, steps=1)
    assert points(run.dir, "watch2/grad_norm") == [(10, pytest.approx(norms[0]))]
    assert "watch/grad_norm" not in steplog.load_run(run.dir).keys


@pytest.mark.parametrize("toggled", [False, True])
def test_each_of_two_optimizers_is_counted_and_measured(start, toggled):
    run, model = start(strict=True), torch.nn.ModuleDict()
    for name in "gd":
        model[name] = torch.nn.Linear(1, 1, bias=False)
    optimizers = {name: torch.optim.SGD(model[name].parameters(), 0.1) for name in model}
    run.watch(model, every=2)
    for step in range(4):
        for name, slope in (("g", 3.0), ("d", 4.0), ("d", 4.0)):
            model.requires_grad_(not toggled)
            model[name].requires_grad_(True)(torch.tensor([slope])).sum().backward()
            model.requires_grad_(not toggled)
            optimizers[name].step()
            optimizers[name].zero_grad()
        run.log({}, step)
    assert points(run.dir, "watch/grad_norm/g.weight") == [(0, 3), (2, 3)]
    assert points(run.dir, "watch/grad_norm/d.weight") == [(step, 4) for step in range(4)]
    assert points(run.dir, "watch/grad_norm") == [(step, 5) for step in range(4)]


def test_a_frozen_layer_is_left_out_and_watching_twice_is_watching_once(start):
    run, model = start(strict=True), network()
    model[0].requires_grad_(False)
    run.watch(model)
    run.watch(model)
    model(torch.ones(4)).sum().backward()
    torch.optim.SGD(model.parameters(), 0.1).step()
    run.close()
    norms = {key for key in steplog.load_run(run.dir).keys if "param_norm/" in key}
    assert norms == {"watch/param_norm/2.weight", "watch/param_norm/2.bias"}


def test_the_histogram_is_numpys(monkeypatch):
    monkeypatch.setattr("steplog.monitors.model._CHUNK", 100)
    values = torch.randn(1000, generator=torch.Generator().manual_seed(0))
    norm, histogram = read_row(measure_tensor(values).tolist())
    counts, edges = np.histogram(values.double().numpy(), BINS)
    assert (list(histogram.counts), histogram.edges) == (counts.tolist(), pytest.approx(edges))
    assert (norm, histogram.sum) == pytest.approx(
        (values.norm().item(), values.sum().item()), rel=1e-5
    )


@pytest.mark.parametrize(
    ("tensor", "norm", "count", "nonfinite"),
    [
        (torch.tensor([1.0, 2.0, math.inf]), math.inf, 2, 1),
        (torch.tensor([math.nan]), math.nan, 0, 1),
        (torch.full([4], 2.0, dtype=torch.bfloat16), 4, 4, 0),
        (torch.tensor([3 + 4j]), 5, 2, 0),
        (torch.tensor([0.0, 3.0]).to_sparse(), 3, 1, 0),
        (torch.ones(0), 0, 0, 0),
    ],
)
def test_unusual_tensors(tensor, norm, count, nonfinite):
    found, histogram = read_row(measure_tensor(tensor).tolist())
    assert found == pytest.approx(norm, nan_ok=True)
    assert (sum(histogram.counts), histogram.nonfinite) == (count, nonfinite)


def test_a_wrong_argument_warns(start, warnings):
    start().watch("model")
    start().watch(network(), every=0)
    assert ["nothing is watched" in text for text in warnings()] == [True, True]


def test_nothing_is_measured_while_a_cuda_graph_is_captured(start, monkeypatch, warnings):
    run, model = start(), network()
    run.watch(model, every=1)
    with monkeypatch.context() as patch:
        patch.setattr("steplog.records.arrays.is_capturing", lambda: True)
        train(run, model, steps=2)
    assert (steplog.load_run(run.dir).keys, "CUDA graph" in warnings()[0]) == (["x"], True)
