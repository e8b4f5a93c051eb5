"""Small learning problems in NumPy. Each gives a batch's losses and the gradient of its weights."""

import numpy as np


def network(rng, inputs, outputs, hidden=32):
    first = rng.normal(size=(inputs, hidden)) * (2 / inputs) ** 0.5
    second = rng.normal(size=(hidden, outputs)) * 0.5 / hidden**0.5
    return [first, np.zeros(hidden), second, np.zeros(outputs)]


def forward(weights, x):
    """The output, and a function from its gradient to those of the weights and of the input."""
    hidden = np.maximum(x @ weights[0] + weights[1], 0)

    def backward(d_out):
        d_hidden = d_out @ weights[2].T * (hidden > 0)
        grads = [x.T @ d_hidden, d_hidden.sum(0), hidden.T @ d_out, d_out.sum(0)]
        return grads, d_hidden @ weights[0].T

    return hidden @ weights[2] + weights[3], backward


def log_softmax(logits):
    shifted = logits - logits.max(1, keepdims=True)
    return shifted - np.log(np.exp(shifted).sum(1, keepdims=True))


class Supervised:
    """`rows` training examples, and 512 more for validation."""

    def __init__(self, rng, rows):
        x, y = self.examples(rng, rows + 512)
        self.x, self.y, self.held_out = x[:rows], y[:rows], (x[rows:], y[rows:])
        self.weights = network(rng, x.shape[1], self.outputs)

    def step(self, x, y, rng):
        out, backward = forward(self.weights, x)
        values, d_out = self.loss(out, y)
        return values, backward(d_out / len(x))[0]

    def validate(self, part=slice(None)):
        x, y = self.held_out
        return self.loss(forward(self.weights, x[part])[0], y[part])[0]


class Classify(Supervised):
    """Overlapping clusters. Some draws are nearly separable, which gives a heavy-tailed loss."""

    outputs = 6

    def examples(self, rng, rows):
        y = rng.integers(self.outputs, size=rows)
        centres = rng.normal(size=(self.outputs, 16)) * rng.uniform(0.5, 1.0)
        return centres[y] + rng.normal(size=(rows, 16)), y

    def loss(self, out, y):
        logp, rows = log_softmax(out), np.arange(len(y))
        d_out = np.exp(logp)
        d_out[rows, y] -= 1
        return {"loss": -logp[rows, y].mean(), "accuracy": (out.argmax(1) == y).mean()}, d_out


class Language(Classify):
    """The next token of a Markov chain, from the two before it."""

    outputs = 16

    def examples(self, rng, rows):
        size = self.outputs
        logits = 2.5 * rng.normal(size=(1, size, size)) + rng.normal(size=(size, 1, size))
        text = [0, 1]
        for noise in rng.gumbel(size=(rows, size)):
            text.append((logits[text[-2], text[-1]] + noise).argmax())
        hot = np.eye(size)[text]
        return np.hstack([hot[:-2], hot[1:-1]]), np.array(text[2:])


class Regress(Supervised):
    """A smooth function, with noise from Student's t."""

    outputs = 1

    def examples(self, rng, rows):
        x = rng.normal(size=(rows, 8))
        y = np.tanh(x @ rng.normal(size=(8, 4)) / 3) @ rng.normal(size=(4, 1))
        return x, y / y.std() + rng.uniform(0.1, 0.3) * rng.standard_t(8, size=(rows, 1))

    def loss(self, out, y):
        return {"loss": ((out - y) ** 2).mean()}, 2 * (out - y)


class Density(Regress):
    """A Gaussian's negative log-likelihood, which falls below zero."""

    outputs = 2

    def loss(self, out, y):
        error, raw = out[:, :1] - y, out[:, 1:]
        sigma = 0.15 + np.logaddexp(0, raw)
        d_sigma = (1 / sigma - error**2 / sigma**3) / (1 + np.exp(-raw))
        loss = (np.log(sigma) + error**2 / sigma**2 / 2).mean()
        return {"loss": loss}, np.hstack([error / sigma**2, d_sigma])


class Gan:
    """A generator and a discriminator on a ring of clusters, updated together."""

    def __init__(self, rng, rows):
        angle = rng.integers(6, size=rows) * np.pi / 3
        self.x = 2 * np.stack([np.cos(angle), np.sin(angle)], 1) + rng.normal(size=(rows, 2)) / 10
        self.y = np.zeros(rows)
        self.weights = network(rng, 4, 2) + network(rng, 2, 1)

    def step(self, x, y, rng):
        fake, to_generator = forward(self.weights[:4], rng.normal(size=(len(x), 4)))
        (on_real, back_real), (on_fake, back_fake) = (
            forward(self.weights[4:], each) for each in (x, fake)
        )
        real, faked = (1 / (1 + np.exp(-each)) for each in (on_real, on_fake))
        critic = zip(back_real((real - 1) / len(x))[0], back_fake(faked / len(x))[0], strict=True)
        grads = to_generator(back_fake((faked - 1) / len(x))[1])[0] + [a + b for a, b in critic]
        d_loss = np.logaddexp(0, -on_real).mean() + np.logaddexp(0, on_fake).mean()
        return {"g_loss": np.logaddexp(0, -on_fake).mean(), "d_loss": d_loss}, grads


class Bandit:
    """An actor and a critic that learn which of five arms pays in each context."""

    def __init__(self, rng, rows):
        self.x = rng.normal(size=(rows, 8))
        self.y = self.x @ rng.normal(size=(8, 5)) / 3
        self.weights = network(rng, 8, 6)

    def step(self, x, y, rng):
        out, backward = forward(self.weights, x)
        logp, rows = log_softmax(out[:, :5]), np.arange(len(x))
        arm = (logp + rng.gumbel(size=logp.shape)).argmax(1)
        reward = y[rows, arm] + rng.normal(size=len(x)) / 3
        advantage = reward - out[:, 5]
        d_out = np.hstack([np.exp(logp), -np.ones((len(x), 1))])
        d_out[rows, arm] -= 1
        policy, value = -(logp[rows, arm] * advantage).mean(), (advantage**2).mean() / 2
        values = {"loss": policy + value, "policy_loss": policy, "value_loss": value}
        grads = backward(d_out * advantage[:, None] / len(x))[0]
        return values | {"reward": reward.mean()}, grads


SUPERVISED = {"classify": Classify, "language": Language, "regress": Regress, "density": Density}
TASKS = SUPERVISED | {"gan": Gan, "bandit": Bandit}
