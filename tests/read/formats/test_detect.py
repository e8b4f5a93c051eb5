import json

import pytest
from support import python
from tensorboard.summary import Writer

import steplog
from steplog.read.formats import detect

TABLE = "step,loss\n1,2.0\n2,1.0\n"
LINES = '{"step": 1, "loss": 2.0}\n{"step": 2, "loss": 1.0}\n'
NO_RUNS = {
    "train.csv": "id,age,label\n1,30,0\n2,40,1\n",
    "transactions.csv": "step,amount,balance\n1,9.5,100\n2,3.5,90\n",
    "predictions.csv": "epoch,target,prediction,loss\n1,0,1,0.5\n",
    "train.jsonl": '{"prompt": "a", "step": 1, "reward": 1}\n' * 2,
    "texts.jsonl": '{"text": "a", "id": 1}\n' * 2,
    "config.json": json.dumps({"epoch": 3, "lr": 0.1}),
    "eval_results.json": json.dumps({"epoch": 3, "eval_loss": 0.1}, indent=2),
    "detections.json": json.dumps([{"image_id": 1, "bbox": [1, 2], "score": 0.5}] * 2),
    "train.log": "Epoch 1, loss 0.5\nEpoch 2, loss 0.25\n",
    "notes.txt": "epoch, loss and so on\nare logged\n",
    "checkpoint": b"\x80\x02\0\0step,loss\n1,2\n",
    "checkpoint-5/config.json": "{}",
    "empty.csv": "",
}


def names(folder):
    runs = steplog.load(folder)
    assert runs.skipped == {}
    return [run.name for run in runs]


def test_datasets_predictions_and_configs_are_no_runs(tmp_path, saved):
    for name, content in NO_RUNS.items():
        saved(content, f"project/{name}")
    assert names(tmp_path) == []
    saved(LINES, "project/anything.txt")
    assert names(tmp_path) == ["project"]


def test_a_named_file_needs_less(saved, shown):
    path = saved(NO_RUNS["transactions.csv"], "transactions.dat")
    assert shown(path)["amount"] == [(1, 9.5), (2, 3.5)]


@pytest.mark.parametrize(
    ("name", "reason"),
    [("empty.csv", "it is empty"), ("eval_results.json", "it is JSON"), ("train.log", "no header")],
)
def test_a_refusal_gives_the_reason(saved, name, reason):
    with pytest.raises(steplog.SteplogError, match=reason):
        steplog.load_run(saved(NO_RUNS[name], name))


def test_several_logs_are_a_run_each_unless_they_are_one_training(tmp_path, saved):
    for name in ("many/a.csv", "many/b.csv", "many/c.jsonl", "one/log.csv", "one/log.jsonl"):
        saved(TABLE if name.endswith("csv") else LINES, name)
    assert names(tmp_path) == ["many/a.csv", "many/b.csv", "many/c.jsonl", "one"]


@pytest.mark.parametrize(("tag", "runs"), [("loss", ["run"]), ("fid", ["run", "run/log.jsonl"])])
def test_events_stand_for_a_log_with_the_same_series(tmp_path, saved, tag, runs):
    saved(LINES, "run/log.jsonl")
    writer = Writer(str(tmp_path / "run"))
    writer.add_scalar(tag, 2.0, 1)
    writer.close()
    assert names(tmp_path) == runs
    assert steplog.load_run(tmp_path / "run").format == "tensorboard"


def test_a_dataset_of_many_files_is_not_read_through(tmp_path, saved, monkeypatch):
    for number in range(300):
        saved("0 0.5 0.5\n", f"{number}.txt")
    saved(TABLE, "z_metrics.csv")
    opened, sniff = [], detect.sniff
    monkeypatch.setattr(detect, "sniff", lambda path: opened.append(path) or sniff(path))
    assert names(tmp_path) == [tmp_path.name]
    assert len(opened) == detect.MOST_MISSES + 1


def test_finding_runs_imports_no_heavy_library(tmp_path, saved):
    saved(TABLE, "a/metrics.csv")
    saved("a: 1\n", "a/hparams.yaml")
    saved(LINES, "b/log.jsonl")
    saved("", "c/events.out.tfevents.1.host")
    code = """
        import sys
        print(len(steplog.load(".")), {"polars", "yaml", "google.protobuf"} & set(sys.modules))
    """
    assert python(code, tmp_path).stdout == "3 set()\n"
