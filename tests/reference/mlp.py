"""A multilayer perceptron in plain float64 NumPy. It shares no code with the toolkit."""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit, log_expit, log_softmax, softmax, xlogy
from scipy.stats import norm


@dataclass(frozen=True)
class Case:
    """What kind of network it is. With `labels`, the targets are class numbers."""

    dtype: str
    activation: str
    output: str
    loss: str
    labels: bool = False
    solver: str = "gradient"
    dropout: bool = False
    sparse: bool = False
    parameter: float = 0.0


# Name: the function and its derivative, both of the weighted sum.
ACTIVATIONS = {
    "identity": (lambda z: z, np.ones_like),
    "relu": (lambda z: np.maximum(z, 0), lambda z: 1.0 * (z > 0)),
    "logistic": (expit, lambda z: expit(z) * expit(-z)),
    "tanh": (np.tanh, lambda z: 1 - np.tanh(z) ** 2),
    "softsign": (lambda z: z / (1 + abs(z)), lambda z: (1 + abs(z)) ** -2),
    "leaky_relu": (lambda z: np.maximum(z, 0.01 * z), lambda z: np.where(z > 0, 1, 0.01)),
    "silu": (lambda z: z * expit(z), lambda z: expit(z) * (1 + z * expit(-z))),
    "gelu": (lambda z: z * norm.cdf(z), lambda z: norm.cdf(z) + z * norm.pdf(z)),
}
OUTPUTS = {
    "identity": lambda z: z,
    "exp": np.exp,
    "logistic": expit,
    "softmax": lambda z: softmax(z, 1),
}


def _scramble(x):
    x = (x ^ x >> 16) * np.uint32(0x85EBCA6B)
    x = (x ^ x >> 13) * np.uint32(0xC2B2AE35)
    return x ^ x >> 16


def uniform(key, streams, counters):
    """The kernels' draws. The arrays broadcast."""
    streams, counters, key = streams.astype(np.uint32), counters.astype(np.uint32), np.uint32(key)
    of_stream = _scramble(streams * np.uint32(0x9E3779B9) + _scramble(np.atleast_1d(~key)))
    bits = _scramble(_scramble(counters ^ key) ^ of_stream)
    return (bits >> 8) / 2**24


def dropout_masks(key, rate, positions, sizes):
    depth = len(sizes) - 1
    return [
        (uniform(key, np.arange(width) * depth + layer, positions[:, None]) >= rate) / (1 - rate)
        for layer, width in enumerate(sizes[1:-1])
    ]


def forward(case, coefs, intercepts, x, masks=None):
    """Each layer's inputs and weighted sums."""
    inputs, sums = [x], []
    for layer, (w, b) in enumerate(zip(coefs, intercepts, strict=True)):
        sums.append(inputs[-1] @ w + b)
        if layer + 1 < len(coefs):
            inputs.append(
                ACTIVATIONS[case.activation][0](sums[-1]) * (masks[layer] if masks else 1)
            )
    return inputs, sums


def predict(case, coefs, intercepts, x):
    out = OUTPUTS[case.output](forward(case, coefs, intercepts, x)[1][-1])
    return out / out.sum(1, keepdims=True) if case.labels else out


def loss_and_gradient(case, coefs, intercepts, x, y, weights, alpha, masks=None):
    """scikit-learn's objective. The gradient lists the weights, then the biases."""
    inputs, sums = forward(case, coefs, intercepts, x, masks)
    z = sums[-1]
    t = np.eye(z.shape[1])[y.ravel().astype(int)] if case.labels else y
    out = OUTPUTS[case.output](z)
    delta = out - t
    if case.loss == "squared_error":
        losses = 0.5 * (delta**2).mean(1)
        delta = delta * ACTIVATIONS[case.output][1](z)
    elif case.loss in ("absolute_error", "huber", "quantile"):
        p, size = case.parameter, np.abs(delta)
        losses, slopes = {
            "absolute_error": (size, np.sign(delta)),
            "huber": (np.where(size < p, size**2 / 2, p * size - p**2 / 2), delta.clip(-p, p)),
            "quantile": (np.maximum(-p * delta, (1 - p) * delta), (delta > 0) - p),
        }[case.loss]
        losses, delta = losses.mean(1), slopes * ACTIVATIONS[case.output][1](z) / z.shape[1]
    elif case.loss == "poisson":
        losses = (xlogy(t, t / out) - t + out).sum(1)
    elif case.output == "softmax":
        losses = -(t * log_softmax(z, 1)).sum(1)
    else:
        losses = -(t * log_expit(z) + (1 - t) * log_expit(-z)).sum(1)
    total = weights.sum()
    loss = (weights @ losses + 0.5 * alpha * sum((w**2).sum() for w in coefs)) / total
    delta = delta * weights[:, None]
    for_coefs, for_intercepts = [], []
    for layer in reversed(range(len(coefs))):
        for_coefs.insert(0, (inputs[layer].T @ delta + alpha * coefs[layer]) / total)
        for_intercepts.insert(0, delta.sum(0) / total)
        if layer:
            delta = delta @ coefs[layer].T * ACTIVATIONS[case.activation][1](sums[layer - 1])
            delta *= masks[layer - 1] if masks else 1
    return loss, for_coefs + for_intercepts


def step(solver, settings, rate, value, gradient, first, second):
    """One array's new value and state. Adam's `rate` includes its bias correction."""
    if solver == "sgd":
        first = settings.momentum * first - rate * gradient
        move = settings.momentum * first - rate * gradient if settings.nesterov else first
    elif solver in ("adam", "adamw"):
        value = value * (1 - rate * settings.weight_decay * (value.ndim == 2))
        first = (1 - settings.decay_1) * first + settings.decay_1 * gradient
        second = (1 - settings.decay_2) * second + settings.decay_2 * gradient**2
        move = -rate * first / (np.sqrt(second) + settings.epsilon)
    else:
        trend = np.sign(gradient) * first
        second = np.where(second == 0, rate, second)
        second = np.clip(second * np.select([trend > 0, trend < 0], [1.2, 0.5], 1), 1e-6, 50)
        first = np.sign(gradient) * (trend >= 0)
        move = -first * second
    return value + move, first, second


def train(case, settings, parameters, x, y, weights, orders, batch, rate):
    """The parameters after an epoch for each order, and each epoch's loss. Epoch e has key e."""
    depth = len(parameters[0])
    sizes = [len(w) for w in parameters[0]] + [len(parameters[1][-1])]
    state = [(a.astype(float), 0.0, 0.0) for arrays in parameters for a in arrays]
    losses = []
    for key, order in enumerate(orders):
        losses.append(0.0)
        for start in range(0, len(order), batch):
            rows = order[start : start + batch]
            masks = dropout_masks(key, settings.dropout, start + np.arange(len(rows)), sizes)
            values = [value for value, _, _ in state]
            loss, gradients = loss_and_gradient(
                case,
                values[:depth],
                values[depth:],
                x[rows],
                y[rows],
                weights[rows],
                settings.alpha,
                masks,
            )
            losses[-1] += loss * len(rows) / len(order)
            state = [
                step(case.solver, settings, rate, value, gradient, first, second)
                for (value, first, second), gradient in zip(state, gradients, strict=True)
            ]
    values = [value for value, _, _ in state]
    return (values[:depth], values[depth:]), losses
