"""A Lightning fit that can be killed and started again with the same command, on one or more ranks.

The model learns a noisy sine wave.
"""

import argparse

import lightning.pytorch as pl
import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

from steplog.integrations.lightning import SteplogLogger, SteplogProgress


class Regressor(pl.LightningModule):
    def __init__(self, width=64, lr=0.01):
        super().__init__()
        self.save_hyperparameters()
        self.net = nn.Sequential(nn.Linear(1, width), nn.Tanh(), nn.Linear(width, 1))

    def loss(self, batch):
        return nn.functional.mse_loss(self.net(batch[0]), batch[1])

    def training_step(self, batch, index):
        loss = self.loss(batch)
        self.log("train/loss", loss, prog_bar=True)
        return loss

    def validation_step(self, batch, index):
        self.log("val/loss", self.loss(batch), prog_bar=True, sync_dist=True)

    def configure_optimizers(self):
        return torch.optim.Adam(self.parameters(), self.hparams.lr)


def wave(count):
    x = 6 * torch.rand(count, 1) - 3
    return DataLoader(TensorDataset(x, x.sin() + 0.1 * torch.randn_like(x)), batch_size=32)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--dir", default="runs")
    parser.add_argument("--epochs", type=int, default=20)
    parser.add_argument("--devices", type=int, default=1)
    args = parser.parse_args()

    pl.seed_everything(0)
    trainer = pl.Trainer(
        logger=SteplogLogger(args.dir, name="wave", resume=True, sinks=["tensorboard"]),
        callbacks=[SteplogProgress(), pl.callbacks.ModelCheckpoint(save_last=True)],
        max_epochs=args.epochs,
        devices=args.devices,
        log_every_n_steps=5,
    )
    trainer.fit(Regressor(), wave(3200), wave(320), ckpt_path="last")


if __name__ == "__main__":
    main()
