"""Conjugate gradients and shortest paths, with every vector on the device."""

import numpy as np
import scipy.sparse
from scipy.sparse.csgraph import dijkstra

import clnn

side, random = 100, np.random.default_rng(0)
line = scipy.sparse.diags([-1, 2.01, -1], [-1, 0, 1], (side, side), dtype=np.float32)
grid = scipy.sparse.csr_array(scipy.sparse.kronsum(line, line))

A, b = clnn.to_device(grid), clnn.to_device(random.random(side**2, np.float32))
plus_multiple = clnn.fuse(lambda y, factor, x: y + factor * x)
x, residual, direction = 0 * b, b.copy(), b.copy()
size = start = residual @ residual
while size > 1e-10 * start:  # This one truth value is all that comes back in a step.
    image = A @ direction
    step = size / (direction @ image)
    plus_multiple(x, step, direction, out=x)
    plus_multiple(residual, -step, image, out=residual)
    size, before = residual @ residual, size
    plus_multiple(residual, size / before, direction, out=direction)
print(f"Largest error in A @ x: {abs(A @ x - b).max():.0e}")

# Entry [i, j] is the length of the road from j to i. A stored zero lets each point keep its own.
roads = grid.tocoo()
roads.data = np.where(roads.row == roads.col, 0, random.uniform(1, 9, roads.nnz)).astype(np.float32)
graph, known = clnn.to_device(roads), clnn.to_device(np.full(side**2, np.inf, np.float32))
known[0] = 0
while ((offered := clnn.sparse.matmul(graph, known, semiring=(np.minimum, np.add))) < known).any():
    known = offered
difference = np.abs(known.get() - dijkstra(roads.T.tocsr(), indices=0)).max()
print(f"The longest path is {known.max():.0f}. Largest difference from SciPy: {difference:.0e}")
