import math
import pickle
import random
import re
import time
from argparse import Namespace
from datetime import datetime
from pathlib import Path

import numpy as np
import psutil
import pytest
import torch
from stores import scalars
from support import Collector, lines, points, python, strict_json

import steplog
from steplog import compat

RESOURCES = {"mem/system_rss_gb", "mem/system_used_gb", "mem/system_total_gb", "mem/cpu_percent"}


@pytest.fixture
def logger(tmp_path):
    with compat.MetricsLogger(tmp_path, "sweep", slug="calm-heron", suffix="wide") as logger:
        yield logger


def own(logger):
    line = lines(logger.run_dir)[-1]
    return {k: v for k, v in line.items() if k not in {"timestamp", "elapsed", *RESOURCES}}


def test_the_folder_and_the_attributes(logger, tmp_path):
    assert re.fullmatch(r"sweep_\d{8}_\d{6}_wide_calm-heron", logger.run_dir.name)
    assert logger.path == logger.metrics_path == logger.run_dir / "metrics.jsonl"
    assert list(tmp_path.iterdir()) == [logger.run_dir]


def test_each_call_adds_one_line_at_once_and_nothing_else_does(logger, capsys):
    assert lines(logger.run_dir) == []
    logger.log_train(5, epoch=1, loss=0.5, **{"a/b": 1})
    assert own(logger) == {"type": "train", "step": 5, "epoch": 1, "loss": 0.5, "a/b": 1}
    logger.log_val(5, loss=0.6)
    assert own(logger) == {"type": "val", "step": 5, "loss": 0.6}
    logger.log({"step": 7, "epoch": 2}, step=1, epoch=0, record_type="probe")
    assert own(logger) == {"type": "probe", "step": 7, "epoch": 2}
    logger.log({"x": 1}, include_resources=False)
    logger.write_config_json(a=1)
    logger.close()
    logger.close()
    first, _, _, last = lines(logger.run_dir)
    assert list(last) == ["type", "x", "timestamp", "elapsed"]
    assert 0 < first["mem/system_rss_gb"] < first["mem/system_total_gb"]
    assert set(first) >= RESOURCES
    assert abs((datetime.now() - datetime.fromisoformat(first["timestamp"])).total_seconds()) < 60
    assert capsys.readouterr() == ("", "")


def test_config_records_are_flat_and_config_json_is_the_users(tmp_path, monkeypatch):
    monkeypatch.setenv("PAWN_GIT_HASH", "abc")
    monkeypatch.setenv("PAWN_GIT_TAG", "v1")
    git = {"git_hash": "abc", "git_tag": "v1"}
    assert compat.get_git_info() == compat._get_git_info() == git
    with compat.MetricsLogger(tmp_path) as logger:
        logger.log_config(model={"width": 8}, loss="mse", api_key="abc", type="t")
        fields = {"model": {"width": 8}, "loss": "mse", "api_key": "[redacted]", "user/type": "t"}
        origin = {"slug": logger.slug, "hostname": own(logger)["hostname"], **git}
        assert own(logger) == {"type": "config", **fields, **origin}
        path = logger.write_config_json(lr=1, out=Path("x"))
        logger.log_config(config={"seed": 1})
        assert own(logger) == {"type": "config", "config": {"seed": 1}, **origin}
    assert strict_json(path.read_text()) == {"lr": 1, "out": "x", "slug": logger.slug, **git}
    assert path.read_text().startswith('{\n  "lr"')
    assert steplog.load_run(logger.run_dir).config == fields | {"config": {"seed": 1}}


def test_without_git_both_are_null(tmp_path):
    script = "from steplog.compat import get_git_info; print(*get_git_info().values())"
    assert python(script, tmp_path, env={"PATH": ""}).stdout == "None None\n"


def test_nan_anywhere_arrays_and_unknown_objects_give_strict_json(logger):
    logger.log_train(
        torch.tensor(1),
        loss=torch.tensor([math.nan]),
        many=torch.tensor([1.0, math.nan]),
        pair=(math.inf, 2),
        array=np.eye(2, dtype=int),
        nested={"a": np.float32(0.5), "b": -math.inf},
        path=Path("a/b"),
        dtype=torch.float16,
        type="mine",
    )
    assert own(logger) == {
        "type": "train",
        "step": 1,
        "loss": None,
        "many": [1.0, None],
        "pair": [None, 2],
        "array": [[1, 0], [0, 1]],
        "nested": {"a": 0.5, "b": None},
        "path": "a/b",
        "dtype": "torch.float16",
        "user/type": "mine",
        "_nonfinite": {"loss": "nan", "nested/b": "-inf"},
    }
    assert points(logger.run_dir, "nested/b") == [(1, -math.inf)]


def test_the_folder_is_a_run_that_reads_and_syncs(logger):
    logger.log_config(loss="mse")
    for value in (3.0, 2.0):
        logger.log({"loss": value, "list": [1]})
        steplog.sync(logger.run_dir, ["tensorboard"])
    logger.log_val(1, loss=2.5)
    logger.close()
    run = steplog.load_run(logger.run_dir)
    assert (run.state, run.summary["val/loss"], "mem/cpu_percent" in run.keys) == (
        "finished",
        2.5,
        True,
    )
    assert points(run.dir, "loss") == scalars(run.dir / "tensorboard", "loss") == [(0, 3), (1, 2)]


def test_seeded_runs_share_no_folder_and_keep_their_random_state(tmp_path):
    slugs, folders = set(), set()
    for _ in range(5):
        random.seed(0)
        before = random.getstate()
        slugs.add(compat.random_slug())
        with compat.MetricsLogger(tmp_path, slug="same-slug") as logger:
            folders.add(logger.run_dir.name)
        assert random.getstate() == before
    assert (len(slugs) > 1, len(folders)) == (True, 5)
    assert all(re.fullmatch(r"run_\d{8}_\d{6}_same-slug", name) for name in folders)


class StartedCuda:
    """Stands for a `torch.cuda` that is in use, and notes each function that is called."""

    def __init__(self):
        self.called = set()

    def __getattr__(self, name):
        answers = {"is_initialized": True, "device_count": 0, "memory_allocated": 2**30}
        answers |= {"max_memory_allocated": 2 * 2**30, "memory_reserved": 3 * 2**30}
        return lambda *arguments, **options: self.called.add(name) or answers.get(name)


def test_a_cuda_device_adds_its_fields_and_resets_no_counter(tmp_path, monkeypatch):
    monkeypatch.setattr(torch, "cuda", cuda := StartedCuda())
    with compat.MetricsLogger(tmp_path, device="cuda:0") as logger:
        logger.log_train(0)
    memory = {"mem/gpu_peak_gb": 2, "mem/gpu_reserved_gb": 3, "mem/gpu_current_gb": 1}
    assert own(logger) == {"type": "train", "step": 0, **memory}
    assert [name for name in cuda.called if "reset" in name] == []


def test_a_number_is_a_suffix(tmp_path):
    with compat.MetricsLogger(tmp_path, suffix=3, slug="a-b") as logger:
        assert logger.run_dir.name.endswith("_3_a-b")


def test_a_record_of_the_type_config_is_a_config(logger):
    logger.log({"optimizer": Namespace(lr=1, api_key="abc")}, record_type="config")
    assert own(logger)["type"] == "config"
    config = steplog.load_run(logger.run_dir).config
    assert config == {"optimizer": {"lr": 1, "api_key": "[redacted]"}}


def test_a_later_sync_gives_the_whole_config(logger):
    sink = Collector()
    for fields in ({"a": {"x": 1}}, {"b": 2}, {"a": {"y": 3}}):
        logger.log_config(**fields)
        steplog.sync(logger.run_dir, [sink])
    assert [len(record.config) for record in sink.records] == [1, 2, 2]
    assert sink.records[-1].config == {"a": {"x": 1, "y": 3}, "b": 2}


def test_it_writes_on_any_rank_and_pickles(tmp_path, monkeypatch):
    monkeypatch.setenv("RANK", "3")
    with compat.MetricsLogger(tmp_path) as logger:
        logger.log_train(0, x=1)
        pickle.loads(pickle.dumps(logger)).log_train(1, x=1)
    assert len(lines(logger.run_dir)) == 1


def test_nan_in_a_config_is_null(logger):
    fields = {"best": math.nan, "clip": {"at": [np.float32("inf"), 1]}, "word": "nan"}
    logger.log_config(**fields, weights=torch.tensor([math.nan, 2]))
    expected = {"best": None, "clip": {"at": [None, 1]}, "word": "nan"}
    assert own(logger).items() >= (expected | {"weights": [None, 2]}).items()
    assert strict_json(logger.write_config_json(**fields).read_text()).items() >= expected.items()


def test_cpu_percent_is_the_machines_summed_over_cores(tmp_path, monkeypatch):
    idle = psutil.cpu_times()._make([0] * len(psutil.cpu_times()))
    now = [time.monotonic()]
    monkeypatch.setattr(time, "monotonic", lambda: now[0])
    monkeypatch.setattr(psutil, "cpu_times", lambda: idle._replace(user=3 * now[0], idle=now[0]))
    with compat.MetricsLogger(tmp_path) as logger:
        now[0] += 2
        logger.log_train(0)
        monkeypatch.undo()
    assert lines(logger.run_dir)[0]["mem/cpu_percent"] == 75 * psutil.cpu_count()
