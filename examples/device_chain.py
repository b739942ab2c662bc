"""Run two layers of a graph network. The matrices go to the device once, and one result returns."""

import numpy as np
import scipy.sparse

import clnn

random, nodes = np.random.default_rng(0), 5000
graph = scipy.sparse.random(nodes, nodes, 10 / nodes, "csr", np.float32, random)
features = random.standard_normal((nodes, 64), np.float32)
weights = [random.standard_normal((64, 64), np.float32) / 8 for _ in range(2)]

links, hidden = clnn.to_device(graph), clnn.to_device(features)
layers = [clnn.to_device(layer) for layer in weights]
with clnn.profile() as profile:
    for layer in layers:
        hidden = clnn.matmul(links @ hidden, layer, relu=True)
    result = hidden.get()
print(profile)

expected = features
for layer in weights:
    expected = np.maximum(graph @ expected @ layer, 0)
print(f"Largest difference from SciPy: {np.abs(result - expected).max():.0e}")
