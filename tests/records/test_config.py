import argparse
import dataclasses
import enum
import functools
import math
from pathlib import Path

import attrs
import numpy as np
import orjson
import pydantic
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from omegaconf import OmegaConf
from support import lines, strict_json

import steplog
from steplog.records.config import capture_config
from steplog.records.redact import Redactor
from steplog.records.warnings import Warnings

TREE = {"lr": 0.1, "model": {"layers": [1, 2]}}


class Model(pydantic.BaseModel):
    lr: float
    model: dict


@pytest.mark.parametrize(
    "config",
    [
        TREE,
        argparse.Namespace(lr=0.1, model=argparse.Namespace(layers=(1, 2))),
        dataclasses.make_dataclass("Config", list(TREE))(**TREE),
        attrs.make_class("Config", list(TREE), slots=True)(**TREE),
        Model(**TREE),
        OmegaConf.create({"lr": 0.1, "model": {"layers": [1, "${oc.decode:'2'}"]}}),
    ],
)
def test_every_kind_of_config_gives_the_same_tree(start, config):
    run = start(config=config, strict=True)
    assert steplog.load_run(run.dir).config == TREE
    assert strict_json((run.dir / "config.json").read_text()) == TREE


def test_unusual_values_are_kept_in_a_stable_form(start):
    pairs = {
        "none": (None, None),
        "path": (Path("/data/x"), "/data/x"),
        "dtype": (torch.bfloat16, "torch.bfloat16"),
        "class": (torch.nn.ReLU, "torch.nn.modules.activation.ReLU"),
        "function": (math.sin, "math.sin"),
        "partial": (functools.partial(dict, lr=0.1), {"_target_": "dict", "lr": 0.1}),
        "object": (object(), "object"),
        "enum": (enum.Enum("Mode", "FAST").FAST, "FAST"),
        "set": ({"b", "a"}, ["a", "b"]),
        "array": (np.array([[1, 2]]), [[1, 2]]),
        "tensor": (torch.tensor([math.nan, 1.0]), ["nan", 1.0]),
        "infinity": (math.inf, "inf"),
        "seed": (2**64 - 1, 2**64 - 1),
        "huge": (2**80, str(2**80)),
        "long": ("x" * 100_000, "x" * 100_000),
        "keys": ({1: 2, None: 3}, {"1": 2, "None": 3}),
        "pydantic secret": (pydantic.SecretStr("hunter2"), None),
    }
    run = start(config={key: given for key, (given, _) in pairs.items()}, strict=True)
    expected = {key: kept for key, (_, kept) in pairs.items()} | {"pydantic secret": "[redacted]"}
    assert steplog.load_run(run.dir).config == expected


def test_omegaconf_values_that_do_not_resolve_keep_their_text(start):
    config = {"a": "???", "b": "${nowhere}", "c": 1, "d": "${c}", "e": ["???"]}
    run = start(config=OmegaConf.create(config), strict=True)
    assert steplog.load_run(run.dir).config == config | {"d": 1}


def test_a_broken_part_costs_only_itself(start, warnings):
    class Unprintable:
        def __str__(self):
            raise RuntimeError("no")

    deep = []
    for _ in range(5000):
        deep = [deep]
    config = {"bad": Unprintable(), "deep": deep, "vast": range(10**12), "lr": 1}
    config["self"] = config
    kept = steplog.load_run(start(config=config).dir).config
    assert kept["lr"] == 1
    assert kept["self"] == "<a reference to itself>"
    assert kept["vast"] == "<over the size limit>"
    (warning,) = warnings()
    assert "bad is unreadable: RuntimeError: no (and 3 more)" in warning


def test_each_config_record_holds_the_whole_merged_config(start, warnings):
    run = start(config={"a": {"x": 1, "y": [1]}, "b": 1})
    run.log_config({"a": {"y": [2]}, "c": 3})
    run.log_config("nonsense")
    first, second = lines(run.dir)
    assert second["config"] == {"a": {"x": 1, "y": [2]}, "b": 1, "c": 3}
    assert list(first)[2:] == ["slug", "hostname", "git_hash", "git_tag", "timestamp", "elapsed"]
    assert "not str" in warnings()[0]


KEYS = st.text(st.characters(), max_size=4) | st.integers() | st.sampled_from(["token", "--secret"])
CONFIGS = st.recursive(
    st.none()
    | st.floats()
    | st.integers()
    | st.binary()
    | st.complex_numbers()
    | st.dates()
    | KEYS,
    lambda inner: st.lists(inner) | st.dictionaries(KEYS, inner) | st.frozensets(KEYS),
    max_leaves=10,
)


@given(st.dictionaries(KEYS, CONFIGS, max_size=4))
def test_any_config_survives_strict_json_unchanged(config):
    captured = capture_config(config, Redactor({}), Warnings(strict=True))
    assert strict_json(orjson.dumps(captured)) == captured
