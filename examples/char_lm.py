"""Train a small character-level language model on Python's own standard library.

NumPy only, and nothing is downloaded. It tries three learning rates, then reads the runs back.
"""

import argparse
import sysconfig
from dataclasses import dataclass
from pathlib import Path

import numpy as np

import steplog

ALPHABET = "\n" + "".join(map(chr, range(32, 127)))


@dataclass
class Config:
    lr: float
    steps: int
    batch_size: int = 128
    context: int = 8
    embedding: int = 16
    hidden: int = 256
    seed: int = 0


def load_text(size=2_000_000):
    """The library's top-level modules as character ids. Every tenth file is held out."""
    train, val = [], []
    for number, path in enumerate(sorted(Path(sysconfig.get_path("stdlib")).glob("*.py"))):
        text = path.read_text(errors="ignore")
        (val if number % 10 == 0 else train).extend(i for i in map(ALPHABET.find, text) if i >= 0)
        if len(train) > size:
            break
    return np.array(train), np.array(val)


def draw(text, count, context, rng):
    """Random windows of text, and the character that follows each."""
    windows = text[rng.integers(0, len(text) - context, count)[:, None] + np.arange(context + 1)]
    return windows[:, :-1], windows[:, -1]


class Model:
    """Embeddings, one hidden layer, and a softmax over the next character."""

    def __init__(self, config, rng):
        inputs, hidden = config.context * config.embedding, config.hidden
        weights = {
            "embed": rng.normal(0, 1, (len(ALPHABET), config.embedding)),
            "w1": rng.normal(0, inputs**-0.5, (inputs, hidden)),
            "b1": np.zeros(hidden),
            "w2": rng.normal(0, 0.01, (hidden, len(ALPHABET))),
            "b2": np.zeros(len(ALPHABET)),
        }
        self.weights = {name: value.astype(np.float32) for name, value in weights.items()}

    def forward(self, x):
        w = self.weights
        inputs = w["embed"][x].reshape(len(x), -1)
        hidden = np.maximum(inputs @ w["w1"] + w["b1"], 0)
        logits = hidden @ w["w2"] + w["b2"]
        logits -= logits.max(axis=1, keepdims=True)
        return inputs, hidden, logits - np.log(np.exp(logits).sum(axis=1, keepdims=True))

    def loss_and_gradients(self, x, y):
        w, rows = self.weights, np.arange(len(y))
        inputs, hidden, log_probs = self.forward(x)
        d_logits = np.exp(log_probs)
        d_logits[rows, y] -= 1
        d_logits /= len(y)
        d_hidden = (d_logits @ w["w2"].T) * (hidden > 0)
        d_embed = np.zeros_like(w["embed"])
        np.add.at(d_embed, x, (d_hidden @ w["w1"].T).reshape(*x.shape, -1))
        gradients = {"embed": d_embed, "w1": inputs.T @ d_hidden, "b1": d_hidden.sum(axis=0)}
        gradients |= {"w2": hidden.T @ d_logits, "b2": d_logits.sum(axis=0)}
        return -log_probs[rows, y].mean(), gradients

    def write(self, context, rng, length=200):
        ids = [ALPHABET.find(c) for c in "\ndef ".rjust(context)]
        for _ in range(length):
            log_probs = self.forward(np.array([ids[-context:]]))[2][0]
            ids.append(int(np.argmax(log_probs / 0.7 + rng.gumbel(size=len(ALPHABET)))))
        return "".join(ALPHABET[i] for i in ids).strip()


class Adam:
    def __init__(self, weights):
        self.weights, self.count = weights, 0
        self.moments = {name: np.zeros((2, *w.shape), w.dtype) for name, w in weights.items()}

    def step(self, gradients, lr):
        self.count += 1
        scale = lr * (1 - 0.99**self.count) ** 0.5 / (1 - 0.9**self.count)
        for name, gradient in gradients.items():
            mean, square = self.moments[name]
            # The small constants keep a dead unit's moments out of the slow denormal range.
            mean += 0.1 * (gradient + 1e-20 - mean)
            square += 0.01 * (gradient * gradient + 1e-20 - square)
            self.weights[name] -= scale * mean / (np.sqrt(square) + 1e-8)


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


def train(config, train_text, val_text, folder):
    rng = np.random.default_rng(config.seed)
    model = Model(config, rng)
    optimizer = Adam(model.weights)
    val_batch = draw(val_text, 4096, config.context, rng)

    with steplog.init(
        folder,
        name=f"lr-{config.lr:g}",
        config=config,
        total_steps=config.steps,
        sinks=["tensorboard"],
    ) as run:
        for step in range(1, config.steps + 1):
            lr = config.lr * min(step / 100, 1 - (step - 1) / config.steps)
            batch = draw(train_text, config.batch_size, config.context, rng)
            loss, gradients = model.loss_and_gradients(*batch)
            optimizer.step(gradients, lr)
            grad_norm = np.sqrt(sum(np.vdot(g, g) for g in gradients.values()))
            run.log({"loss": loss, "lr": lr, "grad_norm": grad_norm}, step=step)
            if step % 500 == 0 or step == config.steps:
                sample = steplog.Text(model.write(config.context, rng))
                run.log({**evaluate(model, *val_batch), "sample": sample}, step=step, kind="val")
    return run.name


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--dir", default="runs/char-lm")
    parser.add_argument("--steps", type=int, default=4000)
    parser.add_argument("--lr", type=float, nargs="+", default=[0.0003, 0.01, 0.1])
    args = parser.parse_args()

    texts = load_text()
    names = [train(Config(lr, args.steps), *texts, args.dir) for lr in args.lr]

    runs = steplog.load(args.dir)
    table = runs.table().select("name", "state", "config/lr", "loss", "val/loss", "val/accuracy")
    table = table.filter(table["name"].is_in(names)).sort("val/loss")
    print(table)
    best = runs[table["name"][0]]
    print(f"\nWritten by {best.name}:\n\n{best.objects('val/sample')[args.steps].text}")


if __name__ == "__main__":
    main()
