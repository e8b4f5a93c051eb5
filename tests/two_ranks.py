"""A fit, a restore and a test on two ranks, in the working folder. As a script, it uses `ddp`."""

import lightning.pytorch as pl
import torch

import steplog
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


class Steps(steplog.Sink):
    def open(self, run_info):
        self.file = open("steps.txt", "a")  # noqa: SIM115 - it stays open, and cannot be pickled

    def write(self, records):
        for record in records:
            if "epochs" in getattr(record, "values", ()):
                print(record.step, file=self.file, flush=True)


def trainer(strategy, epochs):
    return pl.Trainer(
        accelerator="cpu",
        devices=2,
        strategy=strategy(),
        max_epochs=epochs,
        log_every_n_steps=1,
        logger=SteplogLogger(ranks="all", system=False, sinks=[Steps()]),
        enable_progress_bar=False,
        callbacks=pl.callbacks.ModelCheckpoint(save_top_k=-1, filename="{step}"),
    )


def train(strategy, *, launcher_opens_the_run):
    data = torch.utils.data.DataLoader(torch.ones(4, 1))
    first, model = trainer(strategy, 3), Model()
    (first.logger.run if launcher_opens_the_run else first.logger).watch(model, every=1)
    first.fit(model, data)
    second, model = trainer(strategy, 2), Model()
    second.logger.watch(model, every=2)
    second.fit(model, data, ckpt_path=f"runs/{first.logger.name}/checkpoints/step=2.ckpt")
    second.test(Model(), data)


if __name__ == "__main__":
    train(lambda: "ddp", launcher_opens_the_run=False)
