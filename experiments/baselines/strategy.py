"""clnn's evolution strategy in eager PyTorch, for a ReLU classifier with one hidden layer."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from experiments.peers import import_torch, torch_device

_NOISE, _RATE, _STEADY_STEPS = 0.25, 0.05, 300


def epochs(
    X: np.ndarray, y: np.ndarray, hidden: int, pairs: int, batch: int, seed: int = 0
) -> Iterator[list[np.ndarray]]:
    """Give both layers after each epoch, each with its biases as a last row."""
    torch, place = import_torch(), torch_device()
    torch.manual_seed(seed)
    inputs, labels = (torch.as_tensor(a, device=place) for a in (X, y.astype(np.int64)))
    shapes = (X.shape[1], hidden), (hidden, int(y.max()) + 1)
    scales = [(2 / sum(shape)) ** 0.5 for shape in shapes]
    layers = [
        torch.empty(a + 1, b, device=place).uniform_(-1, 1) * scale * 3**0.5
        for (a, b), scale in zip(shapes, scales, strict=True)
    ]
    adam, step = torch.optim.Adam([{"params": [layer]} for layer in layers], fused=True), 0
    sides = torch.tensor([1.0, -1.0], device=place)[:, None, None]

    def signs(count: int) -> Any:
        return (
            torch.randint(2, (pairs, count), device=place, dtype=torch.int8).float().mul_(2).sub_(1)
        )

    while True:
        for rows in torch.randperm(len(X), device=place).split(batch):
            (first, second), x = layers, inputs.index_select(0, rows).T
            (b1, a1), (b2, a2) = factors = [(signs(a + 1), signs(b)) for a, b in shapes]
            # The arrays are (side, pair, unit, sample), which is quicker than with the units last.
            along = torch.addmm(b1[:, -1:], b1[:, :-1], x) * (sides * _NOISE * scales[0])
            shared = torch.addmm(first[-1:].T, first[:-1].T, x)
            h = torch.addcmul(shared, a1[:, :, None], along[:, :, None]).relu_()
            along = (b2[:, None, :-1] @ h + b2[:, None, -1:]) * (
                sides[..., None] * _NOISE * scales[1]
            )
            z = (
                (second[:-1].T @ h)
                .add_(second[-1:].T)
                .addcmul_(a2[:, :, None], along)
                .flatten(0, 1)
            )
            wanted = labels.index_select(0, rows).expand(len(z), -1)
            costs = torch.nn.functional.cross_entropy(z, wanted, reduction="none").mean(1)
            places = costs.argsort().argsort().view(2, pairs)
            gains, step = (places[0] - places[1]) / (4 * pairs**2), step + 1
            for group, layer, (b, a), scale in zip(
                adam.param_groups, layers, factors, scales, strict=True
            ):
                layer.grad = b.T @ (a * gains[:, None])
                group["lr"] = _RATE * scale / (1 + step / _STEADY_STEPS) ** 0.5
            adam.step()
        yield [layer.cpu().numpy() for layer in layers]
