"""The data, model and optimizer of `char_lm.py`, in NumPy."""

import sysconfig
from pathlib import Path

import numpy as np

ALPHABET = "\n" + "".join(map(chr, range(32, 127)))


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
