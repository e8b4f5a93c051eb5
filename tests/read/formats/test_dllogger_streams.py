import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

import steplog
from steplog.codecs.dllogger import log_line, metadata_line
from steplog.compat import DLLogger


def stream(*records):
    return "".join(log_line(1e9 + n, n, step, data) for n, (step, data) in enumerate(records))


def test_the_drop_in(tmp_path, shown):
    logger = DLLogger(False, False, tmp_path / "dllogger.json")
    logger.log_hyperparams({"opt": {"lr": 0.1}})
    logger.log_metrics({"loss": float("nan")}, 10)
    logger.log_metrics({"loss": 1.0}, 20)
    logger.log_metrics({"score": 0.5})
    logger.finalize("success")
    run = steplog.load_run(tmp_path)
    assert (run.format, run.config) == ("dllogger", {"opt": {"lr": 0.1}})
    assert shown(run) == {"loss": [(10, "nan"), (20, 1.0)], "score": [(20, 0.5)]}


@pytest.mark.parametrize(
    ("given_steps", "steps"),
    [
        ([[0, 5], [0, 10], [1, 5], [1, 10], [2, 5]], [5, 10, 15, 20, 25]),
        ([[0, 0], [0, 1], [1, 0], [1, 1]], [0, 1, 2, 3]),
        ([[0, 5], [0, 10], [1, 15], [1, 20.0]], [5, 10, 15, 20]),
        ([[1, 1, 2], [1, 2, 2], [2, 1, 2]], [1, 2, 3]),
        ([[0, 25, 5], [0, 25, 10], [0], [1, 25, 5]], [25, 26, 27, 50]),
        ([[0, 5], [0], [1, 5], []], [5, 6, 10, 11]),
        ([[3], [4], []], [3, 4, 5]),
        ([7, "avg", "90%"], [7, 8, 9]),
        ([[], [], []], [0, 1, 2]),
    ],
)
def test_steps_rise_and_no_point_is_lost(saved, shown, given_steps, steps):
    path = saved(stream(*((step, {"x": n}) for n, step in enumerate(given_steps))))
    assert shown(path) == {"x": [(step, n) for n, step in enumerate(steps)]}


def test_a_restart_hides_what_it_repeats_and_time_goes_on(saved):
    first = stream(*(([epoch, n], {"loss": 9.0}) for epoch in range(3) for n in (1, 2)))
    path = saved(metadata_line(1e9, 0, "loss", {}) + first)
    run = steplog.load_run(path)
    assert run.step == 6
    with path.open("a") as file:
        file.write(stream(([1, 1], {"loss": 1.0}), ([1, 2], {"loss": 0.5})))
    run.refresh()
    assert run.series("loss").rows() == [(1, 9, 0), (2, 9, 1), (3, 1, 5), (4, 0.5, 6)]
    assert run.damage == []


def test_a_printed_namespace_is_the_config_without_its_secrets(saved):
    text = "Namespace(lr=0.1, password='Zx81kq0PLm3', device=device(type='cuda'))"
    run = steplog.load_run(saved(stream(("PARAMETER", {"Config": [text]}))))
    assert run.config == {"lr": 0.1, "password": "[redacted]", "device": "device(type='cuda')"}


PARTS = st.none() | st.integers() | st.floats() | st.text(max_size=2)
FIELDS = PARTS | st.lists(PARTS, max_size=4) | st.dictionaries(st.text(max_size=1), PARTS)
RECORDS = st.dictionaries(st.sampled_from(["step", "data", "timestamp", "elapsedtime"]), FIELDS)


@given(st.lists(RECORDS, max_size=6), st.integers(0, 30))
def test_no_record_spoils_another(tmp_path_factory, shown, records, torn):
    noise = "".join(f"DLLL {json.dumps({'data': {'x': 1}} | record)}\n" for record in records)
    path, good = tmp_path_factory.mktemp("fuzz") / "log", stream((3, {"mine": 1}))
    path.write_text(good + noise + good[:torn] + good)
    assert shown(path, raw=True)["mine"] == [(3, 1), (3, 1)]


@pytest.mark.parametrize(("stamp", "time"), [("1798175634000.0", 1798175634), ("5e10", None)])
def test_a_timestamp_is_a_date_or_nothing(saved, stamp, time):
    record = {"timestamp": stamp, "type": "LOG", "step": 1, "data": {"loss": 1.0}}
    run = steplog.load_run(saved(f"DLLL {json.dumps(record)}\n"))
    assert run.points("loss")["time"].to_list() == [time]
