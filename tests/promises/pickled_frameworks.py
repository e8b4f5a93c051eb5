"""Leaves the pickles and checkpoints of a release's integrations and drop-ins in this folder.

test_framework_pickles.py runs it, with the steplog of that release.
"""

import pickle
from pathlib import Path

import fits
import trainings

from steplog import Throughput, compat
from steplog.integrations.accelerate import SteplogTracker
from steplog.integrations.lightning import SteplogLogger, SteplogProgress
from steplog.integrations.transformers import SteplogCallback


def keep(**objects):
    for name, value in objects.items():
        Path(f"{name}.pickle").write_bytes(pickle.dumps(value))


def logger(folder, **arguments):
    return SteplogLogger(folder, system=False, **arguments)


print(compat.__file__)

fresh = logger("fresh", name="a", tags=["t"], sinks=["tensorboard"])
fresh.log_hyperparams({"early": True})
fresh.watch(model := fits.Model(), every=2)
keep(fresh=(fresh, model))

keep(fitted=trainings.lightning_fit(logger("fitted"), 0, epochs=1).logger)
keep(trainer=trainings.lightning_fit(logger("trainer"), 0, epochs=1))

logger("restored", name="a").run.close()  # so that the run below becomes a-2
trainings.lightning_fit(logger("restored", name="a"), 0, epochs=3)

held = logger("held", name="a")
trainings.lightning_fit(held, 0, epochs=2, hyperparameters={"held": held})

for cls in (
    SteplogProgress,
    compat.MyTQDMProgressBar,
    compat.ProgressReporter,
    compat.EmojiProgressReporter,
):
    keep(**{f"{cls.__name__}-fresh": (bar := cls())})
    fits.trainer(bar).fit(model := fits.Model(each=fits.keep_a_copy), fits.Sized(1), fits.Sized(1))
    Path(f"{cls.__name__}-drawing.pickle").write_bytes(model.copy)
    keep(**{f"{cls.__name__}-done": bar})

callback = SteplogCallback("transformers/runs", system=False)
trainings.transformers_trainer(Path("transformers"), callback).train()
keep(callback=SteplogCallback("callback", "a", system=False))
used = SteplogCallback("used_callback/runs", system=False)
trainings.transformers_trainer(Path("used_callback"), used, max_steps=2).train()
keep(used_callback=used)

for name in ("accelerate", "tracker"):
    tracker = SteplogTracker(f"{name}/runs", system=False)
    trainings.accelerate_loop(Path(name), tracker, range(5), 0).end_training()
keep(tracker=tracker)

with compat.MetricsLogger("metrics", slug="calm-heron") as metrics:
    metrics.log_train(0, loss=1.0)
    keep(metrics=metrics)
dllogger = compat.DLLogger(stdout=False, verbose=False, json_file="dllogger.json")
dllogger.log_metrics({"x": 1}, 1)
board = {"_target_": "steplog.compat.TensorBoardLogger", "log_dir": "board"}
wandb = compat.WandBLogger(mode="disabled")
keep(
    throughput=Throughput(),
    dllogger=dllogger,
    tb_writer=compat.TBWriter("tb"),
    composite=compat.CompositeLogger({"loggers": {"board": board}}),
    wandb=wandb,
    formatter=compat.TermColorFormatter("%(levelname)s %(message)s", log_colors={"INFO": "red"}),
    functions=[getattr(compat, name) for name in compat.__all__],
    names=compat.__all__,
)
