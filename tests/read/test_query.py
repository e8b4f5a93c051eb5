import pytest

import steplog


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("runs")
    for name, lr, loss, state, more in (
        ("small", 1e-4, 2.0, "finished", {"net": {"width": 8, "act": "gelu tanh"}, "ema": True}),
        (
            "medium",
            1e-3,
            0.5,
            "failed",
            {"net": {"width": 16}, "head": {"act": None}, "loss": "ce"},
        ),
        ("large", "1e-2", float("nan"), "preempted", {"dims": [1, 2], "id": 2**60 + 1}),
    ):
        run = steplog.init(folder, name=name, config={"lr": lr, **more}, tags=[name[0], "all"])
        run.log({"loss": loss, "val/acc": len(name)})
        run.close(state=state)
    return steplog.load(folder)


@pytest.mark.parametrize(
    ("where", "names"),
    [
        ("lr>=1e-3", "large medium"),
        ("lr >= 1e-3 state=failed", "medium"),
        ("lr=0.001", "medium"),
        ("lr<1 and ema=true", "small"),
        ("state=failed,preempted", "large medium"),
        ("tag=s", "small"),
        ("tag!=s tag=all", "large medium"),
        ("net.width<10", "small"),
        ("width!=8", "large medium"),
        ("net/act='gelu tanh'", "small"),
        ("head.act=null", "medium"),
        ("ema=true", "small"),
        ("dims=2", "large"),
        ("dims=[1,2]", "large"),
        (f"id={2**60}", ""),
        ("loss=ce", "medium"),
        ("metric/loss<1", "medium"),
        ("metric/loss=nan", "large"),
        ("val/acc>5", "medium"),
        ("MED", "medium"),
        ("name~*l name!~x", "small"),
        ("name=__import__('os')", ""),
        ("", "large medium small"),
    ],
)
def test_a_filter(runs, where, names):
    assert [run.name for run in runs.filter(where)] == names.split()


@pytest.mark.parametrize(
    ("where", "message"),
    [
        ("widht=8", "did you mean 'net/width'"),
        ("state=runing", "did you mean 'running'"),
        ("lr>fast", "needs a number"),
        ("lr=>1", "is no filter"),
        ("lr=1 or lr=2", "has no 'or'"),
        ("ema=ture", "true or false"),
        ("=1", "is no filter"),
        ("name='a", "no closing quotation"),
        ("act=x", "could be"),
    ],
)
def test_a_mistake_is_named(runs, where, message):
    with pytest.raises(steplog.SteplogError, match=message):
        runs.filter(where)
