"""A plain PyTorch loop that can be killed at any moment and started again with the same command.

The model learns to tell three noisy spirals apart.
"""

import argparse

import torch
from torch import nn

import steplog


def spirals(count):
    labels, radius = torch.randint(3, (count,)), torch.rand(count)
    angle = 6 * radius + labels * 2 * torch.pi / 3 + 0.4 * torch.randn(count)
    return radius[:, None] * torch.stack([angle.cos(), angle.sin()], dim=1), labels


@torch.no_grad()
def evaluate(model, points, labels):
    logits = model(points)
    axis = torch.linspace(-1, 1, 96, device=points.device)
    regions = model(torch.cartesian_prod(axis, axis)).softmax(dim=1).T.reshape(3, 96, 96)
    return {
        "loss": nn.functional.cross_entropy(logits, labels),
        "accuracy": (logits.argmax(dim=1) == labels).float().mean(),
        "regions": steplog.Image(regions),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--dir", default="runs")
    parser.add_argument("--steps", type=int, default=5000)
    parser.add_argument("--lr", type=float, default=0.003)
    args = parser.parse_args()

    torch.manual_seed(0)
    device = "cuda" if torch.cuda.is_available() else "cpu"
    layers = [nn.Linear(2, 128), nn.ReLU(), nn.Linear(128, 128), nn.ReLU(), nn.Linear(128, 3)]
    model = nn.Sequential(*layers).to(device)
    optimizer = torch.optim.AdamW(model.parameters(), lr=args.lr)
    val_set = [tensor.to(device) for tensor in spirals(2000)]

    with steplog.init(
        args.dir,
        name="spirals",
        config=args,
        resume=True,
        total_steps=args.steps,
        sinks=["tensorboard"],
    ) as run:
        checkpoint, done = run.dir / "checkpoint.pt", 0
        if checkpoint.exists():
            saved = torch.load(checkpoint)
            model.load_state_dict(saved["model"])
            optimizer.load_state_dict(saved["optimizer"])
            torch.set_rng_state(saved["rng"])
            done = saved["step"]
            run.rewind(done)

        for step in range(done + 1, args.steps + 1):
            points, labels = (tensor.to(device) for tensor in spirals(256))
            loss = nn.functional.cross_entropy(model(points), labels)
            optimizer.zero_grad()
            loss.backward()
            grad_norm = nn.utils.clip_grad_norm_(model.parameters(), 1.0)
            optimizer.step()
            run.log({"loss": loss, "grad_norm": grad_norm}, step=step)

            if step % 250 == 0:
                run.log(evaluate(model, *val_set), step=step, kind="val")
                state = {"model": model.state_dict(), "optimizer": optimizer.state_dict()}
                partial = checkpoint.with_suffix(".partial")
                torch.save({**state, "rng": torch.get_rng_state(), "step": step}, partial)
                partial.replace(checkpoint)


if __name__ == "__main__":
    main()
