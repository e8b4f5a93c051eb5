"""Train a small character-level language model on Python's own standard library.

NumPy only, and nothing is downloaded. After a kill, the same command goes on from its checkpoint.
"""

import argparse
import pickle

import numpy as np
from char_model import ALPHABET, Adam, Model, draw, load_text

import steplog


def evaluate(model, x, y):
    log_probs = model.forward(x)[2]
    guesses = log_probs.argmax(axis=1)
    embed = model.weights["embed"] / np.linalg.norm(model.weights["embed"], axis=1, keepdims=True)
    examples = [
        ["".join(ALPHABET[i] for i in window), ALPHABET[actual], ALPHABET[guess]]
        for window, actual, guess in zip(x[:8], y, guesses, strict=False)
    ]
    return {
        "loss": -log_probs[np.arange(len(y)), y].mean(),
        "accuracy": (guesses == y).mean(),
        "weights": steplog.Histogram(model.weights["w1"]),
        "similarity": steplog.Image(embed @ embed.T, caption="cosines between characters"),
        "predictions": steplog.Table(examples, columns=["context", "next", "guess"]),
    }


def train(config, folder, name):
    train_text, val_text = load_text()
    val_batch = draw(val_text, 4096, config.context, np.random.default_rng(0))
    rng = np.random.default_rng(config.seed)
    model = Model(config, rng)
    optimizer, done = Adam(model.weights), 0

    with steplog.init(
        folder,
        name=name,
        config=config,
        resume=True,
        total_steps=config.steps,
        sinks=["tensorboard"],
    ) as run:
        checkpoint = run.dir / "checkpoint.pkl"
        if checkpoint.exists():
            model, optimizer, rng, done = pickle.loads(checkpoint.read_bytes())
            run.rewind(done)

        for step in range(done + 1, config.steps + 1):
            lr = config.lr * min(step / config.warmup, 1 - (step - 1) / config.steps)
            lr *= config.growth ** (step / config.steps)
            batch = draw(train_text, config.batch_size, config.context, rng)
            loss, gradients = model.loss_and_gradients(*batch)
            optimizer.step(gradients, lr)
            grad_norm = np.sqrt(sum(np.vdot(g, g) for g in gradients.values()))
            run.log({"loss": loss, "lr": lr, "grad_norm": grad_norm}, step=step)
            if step % 250 == 0 or step == config.steps:
                sample = steplog.Text(model.write(config.context, rng))
                run.log({**evaluate(model, *val_batch), "sample": sample}, step=step, kind="val")
                partial = checkpoint.with_suffix(".partial")
                partial.write_bytes(pickle.dumps((model, optimizer, rng, step)))
                partial.replace(checkpoint)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--dir", default="runs")
    parser.add_argument("--name", help="by default, the learning rate")
    parser.add_argument("--lr", type=float, default=0.01)
    parser.add_argument("--growth", type=float, default=1.0, help="of the rate, over the run")
    sizes = {"steps": 3000, "warmup": 100, "batch_size": 128, "context": 8, "embedding": 16}
    for option, default in (sizes | {"hidden": 256, "seed": 0}).items():
        parser.add_argument(f"--{option.replace('_', '-')}", type=int, default=default)
    config = parser.parse_args()
    folder, name = vars(config).pop("dir"), vars(config).pop("name")
    train(config, folder, name or f"lr-{config.lr:g}")


if __name__ == "__main__":
    main()
