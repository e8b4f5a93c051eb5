"""A tiny real model, and real Trainers for it, for the tests of the Lightning drop-ins."""

import contextlib
import io
import os
import pickle
import pty
import termios
import threading

import lightning.pytorch
import preloaded
import pyte
import pytest
import pytorch_lightning
import torch

PACKAGES = {"lightning": lightning.pytorch, "pytorch_lightning": pytorch_lightning}

quiet = pytest.mark.filterwarnings("ignore:::lightning", "ignore:::pytorch_lightning")
"""Lightning's advice on dataloaders and the like."""


class Clock:
    now = 1000.0

    def __call__(self):
        return self.now


class Unsized:
    def __init__(self, length, skipped=()):
        self.length, self.skipped = length, skipped

    def __iter__(self):
        return (None if n in self.skipped else torch.ones(2, 1) for n in range(self.length))


class Sized(Unsized):
    def __len__(self):
        return self.length


class Steps:
    """A batch takes `seconds` on the model's clock. `each(model, batch_idx)` runs in training."""

    def __init__(self, seconds=0.2, metrics=None, each=None, **attributes):
        super().__init__()
        self.layer = torch.nn.Linear(1, 1)
        self.clock, self.seconds, self.each = Clock(), seconds, each
        self.metrics = {"loss": 0.512} if metrics is None else metrics
        self.val_metrics, self.epoch_metrics, self.extras = {}, {}, {}
        vars(self).update(attributes)

    def configure_optimizers(self):
        count = 1 if self.automatic_optimization else 2
        return [torch.optim.SGD(self.parameters(), lr=0.01) for _ in range(count)]

    def training_step(self, batch, batch_idx):
        self.clock.now += self.seconds
        self.log_dict(self.metrics, prog_bar=True)
        if self.each:
            self.each(self, batch_idx)
        loss = self.layer(batch).square().mean()
        if not self.automatic_optimization:
            self.manual_backward(loss)
            for optimizer in self.optimizers():
                optimizer.step()
                optimizer.zero_grad()
        return None if self.extras is None else {"loss": loss, **self.extras}

    def on_train_start(self):
        self.log("synced_at_start", 1.0, sync_dist=True)

    def on_train_epoch_end(self):
        metrics = {name: value + self.current_epoch for name, value in self.epoch_metrics.items()}
        self.log_dict(metrics, prog_bar=True, sync_dist=True)

    def validation_step(self, batch, batch_idx, dataloader_idx=0):
        self.clock.now += self.seconds
        self.log_dict(self.val_metrics, prog_bar=True, batch_size=2, sync_dist=True)

    test_step = validation_step

    def predict_step(self, batch, batch_idx, dataloader_idx=0):
        self.clock.now += self.seconds
        return self.layer(batch)


class Model(Steps, lightning.pytorch.LightningModule):
    pass


class OldModel(Steps, pytorch_lightning.LightningModule):
    pass


MODELS = {"lightning": Model, "pytorch_lightning": OldModel}


def trainer(*callbacks, package="lightning", **options):
    defaults = {
        "accelerator": "cpu",
        "logger": False,
        "enable_checkpointing": False,
        "enable_model_summary": False,
        "enable_progress_bar": bool(callbacks),
        "num_sanity_val_steps": 0,
        "log_every_n_steps": 1,
        "max_epochs": None if "max_steps" in options else 1,
    }
    return PACKAGES[package].Trainer(callbacks=list(callbacks), **defaults | options)


def fit(bar, train, val=None, *, model=None, ckpt_path=None, others=(), **options):
    """Fit with `bar` on the model's clock. A number stands for a loader of that length."""
    model = model or MODELS[options.get("package", "lightning")]()
    bar._clock = model.clock
    train, val = (Sized(data) if isinstance(data, int) else data for data in (train, val))
    fitter = trainer(bar, *others, **options)
    fitter.fit(model, train, val, ckpt_path=ckpt_path)
    return fitter


def spawning():
    """`ddp_spawn`, without the imports in each rank."""
    return lightning.pytorch.strategies.DDPStrategy(start_method=preloaded.START_METHOD)


def print_to(file, model, index):
    preloaded.send_output_to(file)


def keep_a_copy(model, index):
    model.copy = pickle.dumps(model.trainer.progress_bar_callback)


def checkpoint(folder, batches, step):
    """The file that a fit over `batches` an epoch saved at `step`, in mid-epoch."""
    saver = lightning.pytorch.callbacks.ModelCheckpoint(folder, "saved", every_n_train_steps=step)
    options = {"enable_checkpointing": True, "enable_progress_bar": False}
    trainer(saver, max_steps=step, **options).fit(Model(seconds=99), Sized(batches))
    return folder / "saved.ckpt"


def console(encoding):
    return io.TextIOWrapper(io.BytesIO(), encoding, write_through=True)


class Terminal:
    """A real pseudo-terminal, and the screen that its output draws."""

    def __init__(self, columns=100):
        self._ours, theirs = pty.openpty()
        termios.tcsetwinsize(theirs, (24, columns))
        self.file = open(theirs, "w", encoding="utf-8")  # noqa: SIM115 - closed on exit
        self.screen, self.raw = pyte.Screen(columns, 24), b""
        self._reader = threading.Thread(target=self._read, daemon=True)

    def __enter__(self):
        self._reader.start()
        return self

    def __exit__(self, *_):
        self.file.close()
        self._reader.join()
        os.close(self._ours)

    def _read(self):
        stream = pyte.ByteStream(self.screen)
        with contextlib.suppress(OSError):
            while data := os.read(self._ours, 65536):
                stream.feed(data)
                self.raw += data

    @property
    def rows(self):
        return [row.rstrip() for row in self.screen.display if row.strip()]
