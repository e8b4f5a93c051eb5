"""A loop under Accelerate, with averages between log calls and over ranks, and throughput.

The same script runs with `python` and with `torchrun --nproc-per-node=2`.
"""

import argparse

import torch
from accelerate import Accelerator
from torch import nn

import steplog
from steplog.integrations.accelerate import SteplogTracker

BATCH = 64


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--dir", default="runs")
    parser.add_argument("--steps", type=int, default=1000)
    args = parser.parse_args()

    tracker = SteplogTracker(args.dir, name="product", progress="auto", total_steps=args.steps)
    accelerator = Accelerator(log_with=tracker, cpu=not torch.cuda.is_available())
    accelerator.init_trackers("product", config=vars(args))
    torch.manual_seed(accelerator.process_index)
    model = nn.Sequential(nn.Linear(2, 64), nn.GELU(), nn.Linear(64, 1))
    model, optimizer = accelerator.prepare(model, torch.optim.Adam(model.parameters(), 0.01))

    mean, throughput = steplog.Mean(), steplog.Throughput(devices=accelerator.num_processes)
    for step in range(1, args.steps + 1):
        x = torch.randn(BATCH, 2, device=accelerator.device)
        loss = nn.functional.mse_loss(model(x), x.prod(dim=1, keepdim=True))
        optimizer.zero_grad()
        accelerator.backward(loss)
        optimizer.step()
        mean.update(loss)
        rates = throughput.update(samples=BATCH * accelerator.num_processes)
        if step % 10 == 0:
            accelerator.log(steplog.reduce({"loss": mean}) | rates, step=step)
    accelerator.end_training()


if __name__ == "__main__":
    main()
