"""The columnar parser must give exactly what the sinks' decoder gives."""

import random
import tempfile
from pathlib import Path

import orjson
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import steplog
from steplog.journal.feed import Feed, StoredJournal
from steplog.read.formats.journal import bulk
from steplog.sinks import MetricRecord

KEYS = ["loss", "n", "flag", "^a.*$", "*", "a,b", 'q"', "val/loss", "epoch", "_0", "seq", ""]
ODD = [None, 1, 2.5, True, 2**63 + 1, -(2**63), "1", 'a":null', "x,y", [1], {"a": 1}, {"a": None}]
TIMES = {"timestamp": "2026-03-01T12:00:00.123456+00:00", "elapsed": 1.5}


def line(rng, step, keys, oddness):
    fields = {"type": rng.choice(["train"] * 5 + ["val"]), "step": step}
    for key in keys:
        usual = step if key == "n" else step % 2 == 0 if key == "flag" else rng.random()
        fields[key] = rng.choice(ODD) if rng.random() < oddness else usual
    if rng.random() < oddness:
        fields[rng.choice(KEYS)] = rng.choice(ODD)
    if rng.random() < 3 * oddness:
        key = rng.choice(keys)
        fields |= {key: None, "_nonfinite": {key: rng.choice(["nan", "inf", "-inf"])}}
    fields |= TIMES
    if rng.random() < oddness / 3:
        fields[rng.choice(["type", "step", *TIMES])] = rng.choice(ODD)
    text = orjson.dumps(fields)
    if rng.random() < oddness / 10:
        cut = rng.randrange(len(text))
        text = rng.choice([text[:cut], text[:cut] + b"\xff" + text[cut:], b"", text + b"\r", b"[]"])
    return text + b"\n"


def comparable(value):
    return repr(float(value)) if isinstance(value, int | float) else value


@given(
    st.integers(),
    st.lists(st.sampled_from(KEYS), min_size=1, unique=True),
    st.sampled_from([0, 0.002, 0.02, 0.3]),
)
@settings(max_examples=60)
def test_any_journal_reads_as_the_decoder_reads_it(seed, keys, oddness):
    rng = random.Random(seed)
    content = b"".join(line(rng, step, keys, oddness) for step in range(400))
    with tempfile.TemporaryDirectory() as name:
        folder, expected, damaged = Path(name), {}, []
        (folder / "metrics.jsonl").write_bytes(content)
        (folder / "events.jsonl").write_text('{"type":"start","format":1}\n')
        feed = Feed(StoredJournal(folder), on_damage=lambda *fault: damaged.append(fault))
        for record in feed.all():
            for key, value in record.values.items() if isinstance(record, MetricRecord) else ():
                if isinstance(value, int | float):
                    expected.setdefault(key, []).append((record.step, value))
        for _ in ("parsed", "cached"):
            run = steplog.load_run(folder)
            found = {key: run.series(key, raw=True) for key in run.keys}
            assert {key for key, rows in found.items() if rows.height} == set(expected)
            for key, points in expected.items():
                rows = found[key].select("step", "value").rows()
                assert [(s, comparable(v)) for s, v in rows] == [
                    (s, comparable(v)) for s, v in points
                ]
                whole = all(isinstance(v, int) and v < 2**63 for _, v in points)
                assert found[key]["value"].dtype.is_integer() == whole
            assert len(run.damage) == min(len(damaged), 100)


@pytest.mark.parametrize("value", [1.5, 7, True, float("nan"), None])
def test_ordinary_lines_take_the_bulk_path(start, value):
    run = start()
    for step in range(500):
        run.log({"loss": 0.5, "x": value}, step)
        run.log({"loss": 0.5}, step, kind="val")
    parsed = bulk.parse((run.dir / "metrics.jsonl").read_bytes())
    assert (parsed.rest, sum(index.height for index, _ in parsed.tables)) == ([], 1000)
