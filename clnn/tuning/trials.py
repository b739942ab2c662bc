"""For each knob, small pieces of work that it governs. A threshold has some on either side."""

from collections.abc import Callable
from functools import cache, partial
from typing import Any

import numpy as np
import scipy.sparse

from clnn.dense.matmul import matmul
from clnn.models.mlp_regressor import MLPRegressor
from clnn.runtime.device import Device
from clnn.sparse import transpose
from clnn.sparse_network.network import SparseNetwork
from clnn.swarm.swarm_fitness import SwarmFitness

# Given a device, it makes a call that does the work there and returns the answer.
Trial = Callable[[Device], Callable[[], np.ndarray]]


@cache
def _random(*shape: int) -> np.ndarray:
    return np.random.default_rng(shape).standard_normal(shape, np.float32)


def _scale(device: Device) -> int:
    """Estimate how many times more rows a larger device needs to be kept busy."""
    if device.kind != "cpu":
        return 16
    return min(16, max(1, device.compute_units // 2))


def _rows(device: Device, count: int) -> int:
    """Choose the number of rows. Kernels that are forced on a CPU are slow there, and get fewer."""
    is_forced = device.kind == "cpu" and device.family == "gpu"
    return count // 8 if is_forced else count * _scale(device)


def _product(rows: int, depth: int, columns: int, device: Device) -> Callable[[], np.ndarray]:
    a, b = _random(_rows(device, rows), depth), _random(depth, columns)
    return partial(matmul, a, b, device=device)


def _backprop(sizes: tuple[int, ...], batch: int, rows: int, device: Device) -> Any:
    count = max(batch, _rows(device, rows))
    X, Y = _random(count, sizes[0]), _random(count, sizes[-1])
    model = MLPRegressor(
        hidden_layer_sizes=sizes[1:-1],
        activation="tanh",
        solver="sgd",
        batch_size=batch,
        max_iter=2,
        random_state=0,
        device=device,
    )
    return lambda: np.concatenate([coef.ravel() for coef in model.fit(X, Y).coefs_])


def _fitness(sizes: tuple[int, ...], rows: int, device: Device) -> Callable[[], np.ndarray]:
    count = _rows(device, rows)
    fitness = SwarmFitness(
        sizes, _random(count, sizes[0]), _random(count, sizes[-1]), device=device
    )
    return partial(fitness, _random(32, fitness.n_weights) / np.float32(4))


@cache
def _scattered(rows: int, each: int) -> Any:
    columns = np.sort(np.random.default_rng(0).integers(rows, size=(rows, each), dtype=np.int32))
    pointers = np.arange(rows + 1, dtype=np.int32) * each
    return scipy.sparse.csr_array((_random(rows * each), columns.ravel(), pointers), (rows, rows))


def _transpose(rows: int, device: Device) -> Callable[[], np.ndarray]:
    matrix = _scattered(min(_rows(device, rows), 2**20), 16)
    return lambda: transpose(matrix, device=device).data


def _layers(width: int, rows: int, device: Device) -> Callable[[], np.ndarray]:
    network = SparseNetwork([_scattered(width, 32) / 4] * 16, 0.01, cap=1, device=device)
    samples = _random(_rows(device, rows), width)
    return lambda: network.forward(samples).sum(axis=1)


_PRODUCTS = partial(_product, 1024, 1024, 1024), partial(_product, 512, 2500, 700)
_LARGE_NETWORK = partial(_backprop, (784, 256, 128, 10), 1024, 2048)
_SMALL_BATCHES = tuple(
    partial(_backprop, sizes, batch, 4096)
    for sizes, batch in (((21, 16, 8, 3), 32), ((64, 100, 10), 64), ((64, 128, 64, 10), 128))
)
_NARROW_SWARM = partial(_fitness, (9, 15, 6, 1), 16384)

TRIALS: dict[str, tuple[Trial, ...]] = {
    "cpu.product_tile": _PRODUCTS,
    "cpu.packed_bytes": _PRODUCTS,
    "cpu.slab_bytes": _PRODUCTS,
    "cpu.launch_flops": _SMALL_BATCHES,
    "cpu.team_rows": (_LARGE_NETWORK,),
    "cpu.fitness_tile": (_NARROW_SWARM, partial(_fitness, (9, 100, 1), 4096)),
    "cpu.wide_layer": tuple(partial(_fitness, (n, n, 1), 2**24 // n**2) for n in (64, 128, 256)),
    "cpu.layer_vectors": (partial(_layers, 1024, 1024), partial(_layers, 4096, 256)),
    "cpu.bin_bytes": (partial(_transpose, 2**18),),
    "gpu.product_tile": _PRODUCTS,
    "gpu.network_tile": (_LARGE_NETWORK, partial(_backprop, (784, 256, 128, 10), 128, 512)),
    "gpu.group_size": (_NARROW_SWARM, _SMALL_BATCHES[0], partial(_transpose, 2**16)),
    "gpu.launch_flops": _SMALL_BATCHES,
    "gpu.wide_layer": tuple(partial(_fitness, (9, n, n, 1), 4096) for n in (20, 40, 80)),
}
