import json
import math

import numpy as np
import pytest
import torch
from support import lines, points, torchrun

import steplog

SCRIPT = """
    import json, math, torch, torch.distributed as dist, steplog
    from torch.distributed.device_mesh import init_device_mesh
    from torch.distributed.tensor import DTensor, Replicate, Shard, distribute_tensor
    from torch.distributed.tensor.debug import CommDebugMode
    from torch.distributed.fsdp import FullyShardedDataParallel

    dist.init_process_group("gloo")
    rank, seen = dist.get_rank(), {}
    values = {"x": torch.tensor(1.0 + 2 * rank), "n": 2**60 + rank, f"only{rank}": rank}
    for op in ("mean", "sum", "min", "max"):
        seen[op] = steplog.reduce(values, weight=1 + 2 * rank, op=op)
    seen["empty"] = steplog.reduce({"x": math.nan if rank else 5.0}, weight=1 - rank)
    seen["nan"] = steplog.reduce({"x": math.nan if rank else 5.0}, op="min")
    mean = steplog.Mean()
    mean.update(torch.full([1 + 2 * rank], 4.0 * rank))
    seen["Mean"] = steplog.reduce({"x": mean})
    seen["group"] = steplog.reduce({"x": rank}, op="sum", group=dist.new_group([1]))
    for name, call in {
        "bad value": lambda: steplog.reduce({"x": "a" if rank else 1}),
        "two ops": lambda: steplog.reduce({"x": 1}, op="max" if rank else "min"),
    }.items():
        try:
            call()
        except Exception as error:
            seen[name] = str(error)

    mesh = init_device_mesh("cpu", (2,))
    parts, copies = (distribute_tensor(torch.ones(2), mesh, [p]) for p in (Shard(0), Replicate()))
    sharded, replicated = parts.sum(), copies.sum()
    DTensor.item = None  # which would wait for a device
    with steplog.init(ranks="all", strict=False) as run:
        run.log({"rank": rank, **({"extra": 1} if rank else {})})
        means = {name: steplog.Mean() for name in ("of_parts", "by_parts", "of_copies")}
        with CommDebugMode() as communication:
            for each in means.values():
                each.update(4.0)
            means["of_parts"].update(parts)
            means["by_parts"].update(torch.ones(2), parts)
            means["of_copies"].update(copies)
            run.log({"sharded": sharded, "whole": 1, "replicated": replicated, **means})
        seen["collectives"] = communication.get_total_counts()
        means["of_parts"].update(3.0)
        run.log({"afterwards": means["of_parts"]})
        torch.manual_seed(0)
        model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(1, 1, bias=False))
        run.watch(model, every=1)
        for step in (5, 6):
            model(torch.tensor([1.0 + 2 * rank])).sum().backward()
            if step == 6:  # before, with no optimizer, the end of the backward pass counts
                torch.optim.SGD(model.parameters(), 0.1).step()
            model.zero_grad()
            run.log({}, step)
        for original in (False, True):
            layers = torch.nn.Sequential(torch.nn.Linear(4, 4), torch.nn.Linear(4, 1))
            layers[0] = FullyShardedDataParallel(
                layers[0], device_id=torch.device("cpu"), use_orig_params=original
            )
            run.watch(layers)
            layers(torch.ones(1, 4)).sum().backward()
            torch.optim.SGD(layers.parameters(), 0.1).step()
            run.log({})
    json.dump(seen, open(f"{rank}.json", "w"))
    dist.barrier()
    dist.destroy_process_group()
"""


@pytest.fixture(scope="module")
def launch(tmp_path_factory):
    folder = tmp_path_factory.mktemp("launch")
    torchrun(SCRIPT, folder)
    (run,) = steplog.load(folder / "runs")
    return run, [json.loads((folder / f"{rank}.json").read_text()) for rank in (0, 1)]


def test_every_rank_gets_the_result_over_the_ranks_that_have_a_key(launch):
    for seen in launch[1]:
        assert [seen[op]["x"] for op in ("mean", "sum", "min", "max")] == [2.5, 4, 1, 3]
        assert (seen["mean"]["only0"], seen["mean"]["only1"]) == (0, 1)
        assert (seen["sum"]["n"], seen["empty"], seen["Mean"]) == (2**61 + 1, {"x": 5}, {"x": 3})
        assert math.isnan(seen["nan"]["x"])
    assert [seen["group"] for seen in launch[1]] == [{"x": 0}, {"x": 1}]


def test_one_ranks_mistake_raises_on_every_rank(launch):
    for seen in launch[1]:
        assert "'x' must be a number, not str" in seen["bad value"]
        assert "different ops" in seen["two ops"]


def test_each_rank_keeps_its_own_records_and_samples(launch):
    run = launch[0]
    assert points(run.dir, "extra", rank=1) == [(0, 1)]
    assert "extra" not in run.keys
    assert lines(run.dir / "ranks/1", "system.jsonl")[0]["process/rss_gb"] > 0


def test_a_sharded_tensor_costs_its_key_and_is_not_gathered(launch):
    run, seen = launch
    assert {"sharded", "of_parts", "by_parts"}.isdisjoint(run.keys)
    kept = [run.summary[key] for key in ("whole", "replicated", "of_copies", "afterwards")]
    assert (kept, [each["collectives"] for each in seen]) == ([1, 2, 2, 3], [0, 0])


@pytest.mark.parametrize("kind", ["watch2", "watch3"])
def test_watch_gives_no_norm_that_a_shard_of_fsdp_is_part_of(launch, kind):
    norms = {key for key in launch[0].keys if key.startswith(f"{kind}/param_norm")}
    assert norms == {f"{kind}/param_norm/1.weight", f"{kind}/param_norm/1.bias"}


def test_watch_sees_the_gradient_that_ddp_reduced(launch):
    for rank in (0, 1):
        assert points(launch[0].dir, "watch/grad_norm/weight", rank=rank) == [(5, 2), (6, 2)]


def test_without_a_group_it_returns_its_own_values_as_plain_numbers():
    values = {"a": torch.tensor([0.5], requires_grad=True), "b": {"c": np.int32(3)}, "none": None}
    result = steplog.reduce(values, weight=torch.tensor(3))
    assert [(k, v, type(v)) for k, v in result.items()] == [("a", 0.5, float), ("b/c", 3, int)]


@pytest.mark.parametrize(
    ("metrics", "options", "message"),
    [
        ({"x": 1}, {"op": "avg"}, "op must be one of"),
        ({"x": 1}, {"weight": -1}, "weight must be"),
        ({"x": 1}, {"weight": math.nan}, "weight must be"),
        ({"x": torch.ones(2)}, {}, "'x' cannot be reduced"),
        (0.5, {}, "takes a mapping"),
    ],
)
def test_its_errors_propagate(metrics, options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        steplog.reduce(metrics, **options)
