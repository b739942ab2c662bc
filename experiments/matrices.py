"""Square float32 CSR matrices with the patterns that the sparse benchmarks need."""

from functools import partial, reduce
from typing import Any

import numpy as np
import scipy.sparse

# These real ones are in the public data.
SUITESPARSE = "Franz6_id1959_aug", "G51", "Pd", "bayer10", "bcsstk13", "cryg2500"


def _from_rows(lengths: np.ndarray, columns: np.ndarray) -> Any:
    pointers = np.hstack([0, lengths.cumsum()]).astype(np.int32)
    values = np.random.default_rng(1).random(len(columns), np.float32) + 0.5
    shape = len(lengths), len(lengths)
    matrix = scipy.sparse.csr_array((values, columns.astype(np.int32), pointers), shape=shape)
    matrix.sum_duplicates()
    return matrix


def scattered(rows: int, per_row: int) -> Any:
    columns = np.random.default_rng(0).integers(rows, size=rows * per_row, dtype=np.int32)
    return _from_rows(np.full(rows, per_row), columns)


def banded(rows: int, per_row: int) -> Any:
    starts = np.clip(np.arange(rows) - per_row // 2, 0, rows - per_row)
    return _from_rows(np.full(rows, per_row), (starts[:, None] + np.arange(per_row)).ravel())


def _popularity(rows: int, exponent: float, random: np.random.Generator) -> np.ndarray:
    """Shares, in random order, under which degrees follow a power law with this exponent."""
    weights = random.permutation(np.arange(1, rows + 1) ** (-1 / (exponent - 1)))
    return np.asarray(weights / weights.sum())


def power_law_rows(rows: int, per_row: int) -> Any:
    """Row lengths follow a power law of exponent 2.2, and columns are uniform."""
    random = np.random.default_rng(0)
    lengths = random.multinomial(rows * per_row, _popularity(rows, 2.2, random))
    return _from_rows(lengths, random.integers(rows, size=rows * per_row, dtype=np.int32))


def power_law_graph(rows: int, per_row: int) -> Any:
    """Chung and Lu's graph, of exponent 2.5: the long rows are the popular columns too."""
    random = np.random.default_rng(0)
    shares = _popularity(rows, 2.5, random)
    lengths = random.multinomial(rows * per_row, shares)
    return _from_rows(lengths, random.choice(rows, rows * per_row, p=shares))


def stencil(side: int) -> Any:
    """Each point of a cube with its 26 neighbours."""
    line = scipy.sparse.diags([1.0] * 3, [-1, 0, 1], (side, side), format="csr")
    cube = scipy.sparse.kron(scipy.sparse.kron(line, line, "csr"), line, "csr")
    return _from_rows(np.diff(cube.indptr), cube.indices)


def laplacian(side: int, axes: int) -> Any:
    """Each point of a grid with its nearest neighbours. This one is float64."""
    line = scipy.sparse.diags([-1.0, 2.0, -1.0], [-1, 0, 1], (side, side), format="csr")
    return reduce(partial(scipy.sparse.kronsum, format="csr"), [line] * axes)


def signed_layer(width: int, per_column: int, seed: int) -> Any:
    """Normal weights at random places, scaled so that ReLU activations keep their size."""
    random = np.random.default_rng(seed)
    rows = np.sort([random.choice(width, per_column, replace=False) for _ in range(width)])
    values = random.normal(0, np.sqrt(2 / per_column), rows.size).astype(np.float32)
    pointers = np.arange(0, rows.size + 1, per_column)
    return scipy.sparse.csc_array((values, rows.ravel(), pointers), (width, width))
