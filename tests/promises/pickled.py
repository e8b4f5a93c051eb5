"""Pickles what users' programs hold, with the steplog of a release. test_pickles.py runs it."""

import pickle
import shutil
from pathlib import Path

import steplog
from steplog import compat, sinks, testing


def keep(**objects):
    for name, value in objects.items():
        Path(f"{name}.pickle").write_bytes(pickle.dumps(value))


(mean := steplog.Mean()).update(2.0, weight=3)
throughput = steplog.Throughput(warmup=1)
for _ in range(3):
    throughput.update(samples=8)
keep(
    mean=mean,
    throughput=throughput,
    histogram=steplog.Histogram(counts=[1, 2], edges=[0, 1, 2]),
    table=steplog.Table([[1, "a"]], ["n", "word"]),
    text=steplog.Text("hello"),
    image=steplog.Image([[0.0, 1.0]], "tiny"),
    error=steplog.SteplogError("broken"),
    params=compat.DLLoggerParams(json_file="own.json"),
    new_sinks=[sinks.TensorBoardSink(), sinks.DLLoggerSink(), testing.MemorySink()],
    service_sinks=[
        sinks.WandBSink(project="p"),
        sinks.MLflowSink(experiment="e"),
        sinks.WebhookSink("http://127.0.0.1:9/hook"),
    ],
    other_rank=steplog.init("runs", rank=1),
)

memory = testing.MemorySink()
with steplog.init("runs", name="nan", config={"lr": 0.1}, sinks=[memory], progress=None) as run:
    for step in range(2000):
        run.log({"loss": 1.0 if step < 1000 else float("nan")})
    run.alert("hot")
    keep(run=run)

Path("runs/keras.csv").write_text("epoch,loss\n0,0.9\n1,0.5\n")
Path("runs/lines.jsonl").write_text('{"step": 1, "loss": 0.9}\n{"step": 2, "loss": 0.5}\n')
Path("runs/rows.json").write_text('[{"step": 1, "loss": 0.9}, {"step": 2, "loss": 0.5}]')
Path("runs/history.json").write_text('{"loss": [0.9, 0.5]}')
Path("runs/trainer").mkdir()
Path("runs/trainer/trainer_state.json").write_text('{"log_history": [{"step": 1, "loss": 0.9}]}')
with steplog.init("both", name="a", sinks=["tensorboard", "dllogger"], progress=None) as run:
    run.log({"loss": 1.0})
shutil.copytree(run.dir / "tensorboard", "runs/events")
shutil.copy(run.dir / "dllogger.json", "runs")
runs = steplog.load("runs")
for view in runs:
    view.history()
view = runs["nan"]
keep(runs=runs, point=view.last("loss"), alerts=view.alerts)
keep(findings=view.findings())
keep(records=[record for record in memory.records if isinstance(record, sinks.EndRecord)])
for name, call in [("no_key", lambda: view.series("los")), ("filter", lambda: runs.filter("a<b"))]:
    try:
        call()
    except steplog.SteplogError as error:
        keep(**{name: error})
