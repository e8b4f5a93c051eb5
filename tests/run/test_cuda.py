import contextlib

import pytest
import torch
from support import points

import steplog

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="no CUDA device")


@contextlib.contextmanager
def no_sync():
    torch.cuda.set_sync_debug_mode("error")
    try:
        yield
    finally:
        torch.cuda.set_sync_debug_mode("default")


def test_log_and_mean_do_not_synchronise(start):
    run, mean = start(defer=True, strict=True), steplog.Mean()
    value = torch.zeros((), device="cuda")
    with no_sync():
        for _ in range(100):
            mean.update(value.bfloat16())
            mean.update(value.expand(2), value.expand(2) >= 0)
            run.log({"x": value, "n": value.long(), "mean": mean})
            value += 1
        assert run.flush()
    for key in ("x", "n", "mean"):
        assert points(run.dir, key) == [(step, step) for step in range(100)]


def test_log_returns_ahead_of_a_long_kernel(start):
    run, value = start(defer=True, strict=True), torch.ones((), device="cuda")
    run.log({"x": value + 0})  # loads the kernels and pins memory, which can wait for the device
    assert run.flush()
    torch.cuda._sleep(4_000_000_000)
    for step in range(1, 51):
        run.log({"x": value + step})
    run.log({"x": 52.0})
    assert not torch.cuda.current_stream().query()
    assert run.flush()
    assert points(run.dir, "x") == [(step, step + 1) for step in range(52)]


def test_watch_does_not_synchronise(start):
    run, model = start(defer=True, strict=True), torch.nn.Linear(4, 1).cuda()
    optimizer, batch = torch.optim.SGD(model.parameters(), 0.1), torch.ones(4, device="cuda")
    run.watch(model, every=1)
    with no_sync():
        model(batch).sum().backward()
        optimizer.step()
        run.log({})
    run.close()
    assert points(run.dir, "watch/grad_norm/weight") == [(0, 2.0)]
