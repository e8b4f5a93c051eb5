import importlib
import os
import pickle
import signal
import subprocess
import sys

import lightning.pytorch as pl
import pytest
import torch
from support import lines, points

import steplog
from steplog.integrations.lightning import SteplogLogger

pytestmark = pytest.mark.filterwarnings("ignore:.*(workers|LeafSpec|before the epoch ended)")
QUIET = {"enable_progress_bar": False, "enable_model_summary": False, "log_every_n_steps": 1}


def module(package=pl, *, mark=0.0, optimizers=1, stop=None):
    class Model(package.LightningModule):
        def __init__(self, lr=0.1):
            super().__init__()
            self.save_hyperparameters({"lr": lr})
            self.layers = torch.nn.ModuleList(torch.nn.Linear(1, 1) for _ in range(optimizers))
            self.automatic_optimization = optimizers == 1

        def training_step(self, batch, index):
            if stop and self.current_epoch * 5 + index == stop[0]:
                stop[1]()
            loss = sum(layer(batch).square().mean() for layer in self.layers)
            self.log_dict({"loss": loss, "mark": mark})
            if not self.automatic_optimization:
                self.manual_backward(loss)
                for optimizer in self.optimizers():
                    optimizer.step()
                    optimizer.zero_grad()
            return loss

        def validation_step(self, batch, index):
            self.log("val_mark", mark, on_step=True, on_epoch=True)
            self.log("accuracy", 0.5)

        def test_step(self, batch, index):
            self.log("test_mark", mark)

        def configure_optimizers(self):
            return [torch.optim.SGD(layer.parameters(), 0.1) for layer in self.layers]

    return Model()


def data(batches):
    return torch.utils.data.DataLoader(torch.ones(batches, 1))


def logger_in(folder, **arguments):
    return SteplogLogger(folder, system=False, **arguments)


def fit(logger, model, epochs, *, package=pl, ckpt=None, val=2, every=None, **options):
    saving = package.callbacks.ModelCheckpoint(
        save_top_k=-1, save_last=True, every_n_train_steps=every, filename="{step}"
    )
    trainer = package.Trainer(
        logger=logger, max_epochs=epochs, callbacks=[saving], **QUIET, **options
    )
    trainer.fit(model, data(5), data(val), ckpt_path=ckpt)
    return trainer


def marks(first, second):
    return list(enumerate([0.0] * first + [1.0] * second))


@pytest.mark.parametrize("name", ["lightning.pytorch", "pytorch_lightning"])
def test_fit_then_test_is_one_finished_run(tmp_path, name, warnings):
    package = importlib.import_module(name)
    model = module(package)
    trainer = fit(logger_in(tmp_path, name="a", tags=["t"]), model, 2, package=package)
    assert steplog.load_run(tmp_path / "a").state == "finished"
    trainer.test(model, data(1), ckpt_path=tmp_path / "a/checkpoints/step=5.ckpt", verbose=False)
    (run,) = steplog.load(tmp_path)
    assert (run.name, run.state, run.config, run.tags) == ("a", "finished", {"lr": 0.1}, ["t"])
    assert points(run.dir, "mark") == marks(10, 0)
    assert points(run.dir, "accuracy") == [(4, 0.5), (9, 0.5)]
    assert (run.summary["test_mark"], warnings()) == (0.0, [])
    assert lines(run.dir, "events.jsonl")[1]["total_steps"] == 10


@pytest.mark.parametrize(
    ("optimizers", "every", "saved", "kept"),
    [(1, None, 5, 5), (1, 3, 3, 3), (1, 5, 5, 5), (2, None, 10, 5), (2, 4, 4, 2)],
)
def test_a_restore_continues_the_run_and_rewinds_it(tmp_path, optimizers, every, saved, kept):
    first = fit(logger_in(tmp_path), module(optimizers=optimizers), 4, every=every)
    folder = tmp_path / first.logger.name
    checkpoint = folder / f"checkpoints/step={saved}.ckpt"
    model = module(mark=1.0, optimizers=optimizers)
    second = fit(logger_in(tmp_path), model, 2, ckpt=checkpoint, every=every)
    assert [run.dir for run in steplog.load(tmp_path)] == [folder]
    assert points(folder, "mark") == marks(kept, 10 - kept)
    assert len(points(folder, "mark", raw=True)) == 30 - kept
    assert second.checkpoint_callback.dirpath == str(folder / "checkpoints")
    assert not (tmp_path / "checkpoints").exists()


def test_the_same_command_starts_and_then_continues(tmp_path):
    for mark, epochs in ((0.0, 1), (1.0, 2)):
        fit(logger_in(tmp_path, name="a"), module(mark=mark), epochs, ckpt="last")
    assert [run.name for run in steplog.load(tmp_path)] == ["a"]
    assert points(tmp_path / "a", "mark") == marks(5, 5)


@pytest.mark.parametrize("batches", [2, 12])
def test_per_batch_validation_damages_nothing_and_is_not_damaged(tmp_path, batches):
    fit(logger_in(tmp_path, name="a"), module(), 3, val=batches)
    checkpoint = tmp_path / "a/checkpoints/step=5.ckpt"
    fit(logger_in(tmp_path, name="a"), module(mark=1.0), 3, ckpt=checkpoint, val=batches)
    assert points(tmp_path / "a", "mark") == marks(5, 10)
    assert points(tmp_path / "a", "val_mark_step") == marks(batches, 2 * batches)
    assert points(tmp_path / "a", "val_mark_epoch") == [(4, 0.0), (9, 1.0), (14, 1.0)]


def test_a_renamed_run_is_found_by_its_id(tmp_path):
    fit(logger_in(tmp_path, name="a"), module(), 2)
    folder = (tmp_path / "a").rename(tmp_path / "b")
    fit(logger_in(tmp_path), module(mark=1.0), 2, ckpt=folder / "checkpoints/step=5.ckpt")
    assert points(folder, "mark") == marks(5, 5)


def test_another_name_or_folder_branches_off(tmp_path, warnings):
    fit(logger_in(tmp_path, name="a"), module(), 2)
    checkpoint = tmp_path / "a/checkpoints/step=5.ckpt"
    for parent, name in ((tmp_path, "b"), (tmp_path / "other", "a")):
        fit(logger_in(parent, name=name), module(mark=1.0), 2, ckpt=checkpoint)
        assert points(parent / name, "mark") == marks(5, 5)[5:]
    assert points(tmp_path / "a", "mark") == marks(10, 0)
    assert ["is not continued" in text for text in warnings()] == [True]


def test_one_logger_for_three_folds_makes_three_runs(tmp_path):
    logger = logger_in(tmp_path, name="fold")
    for _ in range(3):
        fit(logger, module(), 1)
    assert [run.name for run in steplog.load(tmp_path)] == ["fold", "fold-2", "fold-3"]


def test_a_later_test_leaves_a_failed_run_failed_and_whole(tmp_path):
    with pytest.raises(ZeroDivisionError):
        fit(logger_in(tmp_path, name="a"), module(stop=(8, lambda: 1 / 0)), 2)
    trainer = pl.Trainer(logger=logger_in(tmp_path), **QUIET)
    trainer.test(module(), data(1), ckpt_path=tmp_path / "a/checkpoints/last.ckpt", verbose=False)
    (run,) = steplog.load(tmp_path)
    assert run.state == "failed"
    assert "ZeroDivisionError" in run.attempts[-1].traceback
    assert (points(run.dir, "mark"), points(run.dir, "test_mark")) == (marks(8, 0), [(5, 0.0)])


@pytest.mark.parametrize(
    ("number", "state"), [(signal.SIGINT, "interrupted"), (signal.SIGTERM, "preempted")]
)
def test_a_signal_gives_its_state(tmp_path, number, state):
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(SystemExit):
            fit(
                logger_in(tmp_path, name="a"),
                module(stop=(2, lambda: signal.raise_signal(number))),
                1,
            )
    finally:
        signal.signal(signal.SIGINT, before)
    assert steplog.load_run(tmp_path / "a").state == state


def test_watch_sees_the_gradients_of_a_closure(tmp_path):
    logger, model = logger_in(tmp_path, name="a"), module()
    logger.run.watch(model, every=2)
    fit(logger, model, 1)
    assert [step for step, _ in points(tmp_path / "a", "watch/grad_norm")] == [0, 2, 4]


def test_fabric(tmp_path):
    from lightning.fabric import Fabric

    fabric = Fabric(accelerator="cpu", loggers=logger_in(tmp_path, name="a"))
    fabric.logger.log_hyperparams({"lr": 0.1})
    fabric.log("loss", torch.tensor(2.0))
    fabric.log_dict({"loss": 1.0}, step=5)
    fabric.logger.finalize("success")
    run = steplog.load_run(fabric.logger.root_dir + "/a")
    assert (run.state, run.config) == ("finished", {"lr": 0.1})
    assert points(run.dir, "loss") == [(0, 2.0), (5, 1.0)]


def test_making_one_writes_nothing_and_checks_its_arguments(tmp_path):
    assert pickle.loads(pickle.dumps(logger_in(tmp_path, name="a"))).name == "a"
    assert list(tmp_path.iterdir()) == []
    with pytest.raises(TypeError, match="project"):
        logger_in(tmp_path, project="x")


SCRIPT = """
import sys, torch, lightning.pytorch as pl
from steplog.integrations.lightning import SteplogLogger

class Model(pl.LightningModule):
    def __init__(self):
        super().__init__()
        self.layer = torch.nn.Linear(1, 1)
    def training_step(self, batch, index):
        self.log("epochs", float(self.trainer.max_epochs))
        return self.layer(batch).sum()
    def test_step(self, batch, index):
        self.log("test_x", 1.0, sync_dist=True)
    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), 0.1)

def trainer(epochs):
    return pl.Trainer(
        accelerator="cpu", devices=2, strategy=sys.argv[1], max_epochs=epochs, log_every_n_steps=1,
        logger=SteplogLogger(ranks="all", system=False), enable_progress_bar=False,
        callbacks=pl.callbacks.ModelCheckpoint(save_top_k=-1, filename="{step}"),
    )

if __name__ == "__main__":
    data = torch.utils.data.DataLoader(torch.ones(4, 1))
    first = trainer(3)
    first.fit(Model(), data)
    second = trainer(2)
    second.fit(Model(), data, ckpt_path=f"runs/{first.logger.name}/checkpoints/step=2.ckpt")
    second.test(Model(), data)
"""


@pytest.mark.parametrize("strategy", ["ddp", "ddp_spawn"])
def test_two_ranks_fit_restore_and_test_in_one_run(tmp_path, strategy):
    (tmp_path / "train.py").write_text(SCRIPT)
    environment = os.environ | {"MASTER_ADDR": "127.0.0.1", "OMP_NUM_THREADS": "1"}
    subprocess.run(
        [sys.executable, "train.py", strategy], cwd=tmp_path, env=environment, check=True
    )
    (run,) = steplog.load(tmp_path / "runs")
    assert [attempt.state for attempt in run.attempts] == ["finished"] * 3
    for rank in (0, 1):
        assert points(run.dir, "epochs", rank=rank) == [(0, 3), (1, 3), (2, 2), (3, 2)]
    assert run.summary["test_x"] == 1
