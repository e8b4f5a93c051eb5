import weakref

import jax.numpy as jnp
import numpy as np
import pytest
import torch
from support import points

import steplog


@pytest.mark.parametrize("make", [float, np.float16, torch.tensor, jnp.asarray])
def test_logging_takes_the_weighted_average_and_empties_it(start, make):
    run, mean = start(strict=True), steplog.Mean()
    mean.update(make(1.0), 3)
    mean.update(make(5.0))
    run.log({"x": mean})
    run.log({"x": mean})
    mean.update(make(7.0))
    run.log({"x": mean})
    assert points(run.dir, "x") == [(0, 2.0), (2, 7.0)]


def test_a_long_sum_of_bfloat16_stays_exact():
    mean = steplog.Mean()
    for _ in range(1000):
        mean.update(torch.ones((), dtype=torch.bfloat16))
    assert mean.pop() == 1


def test_it_keeps_neither_the_tensor_nor_its_graph():
    mean, weight = steplog.Mean(), torch.ones(2, dtype=torch.float64, requires_grad=True)
    loss = weight * 2
    mean.update(loss)
    loss.data += 1
    gone = weakref.ref(loss)
    del loss
    assert (gone(), mean.value.grad_fn, mean.value.item(), mean.weight) == (None, None, 2, 2)


def test_it_never_reads_a_tensor():
    mean = steplog.Mean()
    mean.update(torch.ones((), device="meta"), torch.ones((), device="meta"))  # these hold no data
    assert mean.pop().is_meta


@pytest.mark.parametrize(
    ("values", "weights"),
    [
        (torch.tensor, torch.tensor),
        (torch.tensor, np.array),
        (np.array, torch.tensor),
        (np.array, np.array),
        (jnp.asarray, jnp.asarray),
        (jnp.asarray, np.array),
    ],
)
@pytest.mark.filterwarnings("error")
def test_weights_are_broadcast_and_a_weight_of_0_masks(values, weights):
    mean = steplog.Mean()
    mean.update(values([[1.0, 3.0, np.inf], [5.0, 7.0, np.nan]]), weights([True, True, False]))
    assert (float(mean.value), float(mean.weight)) == (4, 4)
    mean.update(10.0, weights([1, 1]))
    for zero in (0, weights(0)):
        mean.update(values(np.nan), zero)
    assert (float(mean.weight), float(mean.pop())) == (6, 6)


def test_a_mask_is_never_read():
    mean = steplog.Mean()
    mean.update(torch.ones(3, device="meta"), torch.ones(3, dtype=torch.bool, device="meta"))
    assert mean.pop().is_meta
