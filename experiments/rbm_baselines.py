"""What users would write for a restricted Boltzmann machine without the toolkit."""

import numpy as np

from experiments.peers import import_torch


def torch_epoch(X: np.ndarray, units: int, batch: int, rate: float = 0.1) -> np.ndarray:
    """One epoch of persistent contrastive divergence, in place where it can be. Returns weights."""
    torch = import_torch()
    with torch.inference_mode():
        weights = torch.randn(X.shape[1], units) * 0.01
        hidden, visible = torch.zeros(units), torch.zeros(X.shape[1])
        chain = torch.zeros(batch, units)
        for data in torch.from_numpy(X).split(batch):
            chances = torch.addmm(visible, chain, weights.T).sigmoid_()
            model = torch.rand_like(chances).lt_(chances)  # quicker than torch.bernoulli
            both = torch.cat([data, model])
            up = torch.addmm(hidden, both, weights).sigmoid_()
            chain = torch.rand_like(chain).lt_(up[len(data) :])
            up[: len(data)] *= rate / len(data)
            up[len(data) :] *= -rate / batch
            weights.addmm_(both.T, up)
            hidden += up.sum(0)
            visible += rate * (data.mean(0) - model.mean(0))
    return weights.numpy()
