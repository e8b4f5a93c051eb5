import json

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st
from omegaconf import OmegaConf

import steplog


@pytest.fixture
def beside(saved):
    def open_run(text, name="hparams.yaml"):
        saved(text, name)
        return steplog.load_run(saved('{"step": 1, "loss": 2.0}\n', "log.jsonl").parent)

    return open_run


def test_python_tags_are_never_constructed(tmp_path, beside):
    made = tmp_path / "made"
    text = f"a: !!python/object/apply:os.mkdir ['{made}']\nb: !!python/name:torch.nn.ReLU ''\n"
    config = beside(text + "c: !Own {lr: 1e-3, day: 2026-03-01, name: '1e3'}\n").config
    own = {"lr": 0.001, "day": "2026-03-01", "name": "1e3"}
    assert config == {"a": [str(made)], "b": "torch.nn.ReLU", "c": own}
    assert not made.exists()


def test_a_dumped_omegaconf_is_its_values(beside):
    config = {"model": {"depth": 2, "sizes": [1, 2]}}
    assert beside(yaml.dump({"cfg": OmegaConf.create(config)})).config == {"cfg": config}


def test_aliases_and_merges(beside):
    config = beside("a: &a {x: 1, y: 2}\nb: {<<: *a, y: 3}\nc: &c [*c]\n").config
    assert (config["b"], config["c"]) == ({"x": 1, "y": 3}, ["<a reference to itself>"])


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("a: [1\n", "not YAML at line 2"),
        ("- 1\n", "no mapping"),
        ("- " * 5000, "more than 64 deep"),
        ("a: " + "x" * 2**20, "over 1 MiB"),
        (
            "0: &0 [1]\n" + "".join(f"{n + 1}: &{n + 1} [*{n}, *{n}]\n" for n in range(40)),
            "expands",
        ),
    ],
    ids=range(5),
)
def test_a_bad_config_costs_only_itself(beside, text, cause):
    run = beside(text)
    assert (run.config, run.summary) == ({}, {"loss": 2.0})
    assert cause in run.damage[0]


def test_a_deep_config_says_where_it_was_cut(beside):
    assert "<nested more than 32 deep>" in str(beside("a: " + "[" * 70 + "]" * 70).config)


def test_a_config_that_grows_is_read_again(tmp_path, beside):
    run = beside("a: 1\n")
    assert (run.keys, run.config) == (["loss"], {"a": 1})
    with (tmp_path / "hparams.yaml").open("a") as file:
        file.write("b: 2\n")
    run.refresh()
    assert run.config == {"a": 1, "b": 2}


def test_no_secret_reaches_the_cache(tmp_path, saved, monkeypatch):
    monkeypatch.setenv("STEPLOG_CACHE_DIR", str(tmp_path / "cache"))
    saved('{"password": "Zx81kq0PLm3"}', "run/params.json")
    rows = ({"step": n, "loss": 1.0, "config": {"api_key": "Qw72mn5RTy9"}} for n in range(1000))
    run = steplog.load_run(saved("\n".join(map(json.dumps, rows)), "run/log.jsonl").parent)
    assert run.config == {"api_key": "[redacted]", "password": "[redacted]"}
    cached = b"".join(path.read_bytes() for path in (tmp_path / "cache").rglob("*.json"))
    assert b"api_key" in cached
    assert b"Zx81" not in cached
    assert b"Qw72" not in cached


PIECES = [
    *"[]{}:,-?\n 1a'",
    ": ",
    "&a ",
    "*a",
    "<<: ",
    "!!int ",
    "!!float ",
    "!!bool ",
    "0x_",
    "\0",
]
PIECES += ["!!python/object:a.b ", "!!python/object/apply:pathlib.Path ", '"\\U99999999"']


@given(st.lists(st.sampled_from(PIECES), max_size=12).map("".join))
def test_any_text_gives_plain_data_or_a_reason(tmp_path_factory, text):
    folder = tmp_path_factory.mktemp("yaml")
    (folder / "hparams.yaml").write_text(f"a: {text}")
    (folder / "events.out.tfevents.1.host").touch()
    run = steplog.load_run(folder)
    assert json.loads(json.dumps(run.config)) == run.config
    assert bool(run.config) != bool(run.damage)
