"""Sparse inputs and sparse weights as a PyTorch user trains them. `rows` takes only the first."""

from itertools import pairwise
from typing import Any

import numpy as np

from experiments.peers import import_torch, torch_device


def embedding_bag(X: Any, y: np.ndarray, units: int, epochs: int, rows: int | None = None) -> None:
    """A first layer with sparse gradients and SparseAdam, in batches of 200."""
    torch, place, (X, y) = import_torch(), torch_device(), (X[:rows], y[:rows].astype(np.int64))
    bag = torch.nn.EmbeddingBag(X.shape[1], units, mode="sum", sparse=True, device=place)
    torch.nn.init.xavier_uniform_(bag.weight)
    bias = torch.zeros(units, requires_grad=True, device=place)
    last = torch.nn.Linear(units, int(y.max()) + 1, device=place)
    optimizers = (
        torch.optim.SparseAdam(bag.parameters()),
        torch.optim.Adam([bias, *last.parameters()], fused=True),
    )
    for _ in range(epochs):
        for batch in np.array_split(np.random.permutation(len(y)), range(200, len(y), 200)):
            part = X[batch]
            *entries, labels = (
                torch.as_tensor(array, device=place)
                for array in (part.indices, part.indptr[:-1], part.data, y[batch])
            )
            outputs = last(torch.relu(bag(*entries) + bias))
            torch.nn.functional.cross_entropy(outputs, labels).backward()
            for optimizer in optimizers:
                optimizer.step()
                optimizer.zero_grad()
    last.cpu()  # which waits for a GPU


def masked(
    X: np.ndarray,
    y: np.ndarray,
    hidden: tuple[int, ...],
    batch: int,
    density: float,
    rows: int | None = None,
) -> None:
    """One epoch of dense layers with fused Adam, and a mask on the weights after each step."""
    torch, place = import_torch(), torch_device()
    inputs, labels = (torch.as_tensor(a[:rows], device=place) for a in (X, y.astype(np.int64)))
    layers = [torch.nn.Linear(*ends) for ends in pairwise((X.shape[1], *hidden, int(y.max()) + 1))]
    modules = [module for layer in layers for module in (layer, torch.nn.ReLU())]
    network = torch.nn.Sequential(*modules[:-1]).to(place)
    masks = [(torch.rand_like(layer.weight) < density).float() for layer in layers[:-1]]
    adam = torch.optim.Adam(network.parameters(), fused=True)
    for taken in torch.randperm(len(inputs), device=place).split(batch):
        adam.zero_grad()
        outputs = network(inputs.index_select(0, taken))
        torch.nn.functional.cross_entropy(outputs, labels.index_select(0, taken)).backward()
        adam.step()
        for layer, mask in zip(layers, masks, strict=False):
            layer.weight.data.mul_(mask)
    network.cpu()
