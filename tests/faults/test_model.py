"""Any mix of values, rewinds, restarts and crashes reads back as plain dicts say."""

import os
import tempfile

import numpy as np
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from support import lines

import steplog

INT64 = st.integers(-(2**63), 2**63 - 1)
VALUES = st.one_of(  # what is logged, and what it reads back as
    st.floats().map(lambda x: (x, x)),
    INT64.map(lambda n: (n, n)),
    st.integers(2**63, 2**200).map(lambda n: (n, float(n))),
    st.booleans().map(lambda b: (b, int(b))),
    st.floats(width=16).map(lambda x: (np.float16(x), x)),
    st.floats(width=32).map(lambda x: (torch.tensor([x]), x)),
    INT64.map(lambda n: (torch.tensor(n), n)),
    st.text(max_size=5).map(lambda s: (s, s)),
    st.text(max_size=5).map(lambda s: (steplog.Text(s), steplog.Text(s))),
    st.sampled_from([(None, None), (object(), None), ([1], None)]),
)
KEYS = st.sampled_from(["a", "b", 'q"\n,', "é/ü"])
STEPS = st.integers(0, 8)
LOG = st.tuples(st.sampled_from(["train", "train", "val"]), STEPS, st.dictionaries(KEYS, VALUES))
OTHER = st.tuples(st.sampled_from(["rewind", "restart", "crash"]), STEPS, st.none())


def expected(actions):
    series, since_restart = {}, None
    for kind, step, values in actions:
        if kind == "rewind":
            since_restart = None
            series = {k: {s: v for s, v in p.items() if s <= step} for k, p in series.items()}
        elif values is None:
            since_restart = set()
        for key, (_, value) in (values or {}).items():
            if value is None:
                continue
            found = series.setdefault(key if kind == "train" else f"val/{key}", {})
            if kind == "train" and since_restart is not None and key not in since_restart:
                since_restart.add(key)
                for later in [s for s in found if s >= step]:
                    del found[later]
            found[step] = value
    return series


def play(folder, actions):
    options = {"name": "r", "resume": True, "progress": None, "system": False}
    run = steplog.init(folder, **options)
    for kind, step, values in actions:
        if kind == "rewind":
            run.rewind(step)
        elif values is not None:
            run.log({key: value for key, (value, _) in values.items()}, step, kind=kind)
        else:
            if kind == "crash":  # in the middle of writing one more record
                run.log({"lost": 1.0})
            run.close()
            if kind == "crash":
                journal = run.dir / "metrics.jsonl"
                os.truncate(journal, journal.stat().st_size - 1 - 9 * step)
            run = steplog.init(folder, **options)
    run.close()
    return steplog.load_run(run.dir)


@given(st.lists(st.one_of(LOG, LOG, OTHER), max_size=25))
@settings(max_examples=100)
def test_a_run_reads_back_as_the_model_says(actions):
    model = expected(actions)
    with tempfile.TemporaryDirectory() as folder:
        run = play(folder, actions)
        assert set(run.keys) == set(model)
        lines(run.dir)  # strict JSON
        for key, found in model.items():
            series = run.series(key)
            kind = float if series["value"].dtype.is_float() else int
            numbers = sorted((s, kind(v)) for s, v in found.items() if isinstance(v, int | float))
            assert repr(series.select("step", "value").rows()) == repr(numbers)
            assert run.objects(key) == {s: v for s, v in found.items() if s not in dict(numbers)}
            last = run.summary.get(key)
            assert repr(None if last is None else kind(last)) == repr(
                numbers[-1][1] if numbers else None
            )
