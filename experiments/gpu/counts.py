"""Count what the GPU family asks of a device: launches, groups, waits and allocations."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse

import clnn
from clnn.dense import matmul_plans
from clnn.network import backprop_gemm_gpu, dense_gpu
from clnn.network.description import Network
from clnn.network.layers.dense import perceptron
from clnn.network.layout import layout_for
from clnn.network.losses import Head
from clnn.network.workload import Workload
from clnn.runtime.device import Device
from clnn.runtime.templates import render
from clnn.runtime.tiles import gpu_tile
from clnn.sparse import times_dense_gpu

SIZES, BATCH = (784, 256, 128, 10), 128
_FLOAT32 = np.dtype(np.float32)


def _random(*shape: int) -> np.ndarray:
    return np.random.default_rng(shape).random(shape, np.float32)


def _sparse(rows: int, columns: int, each: int, seed: int = 0) -> Any:
    indices = np.random.default_rng(seed).integers(columns, size=rows * each, dtype=np.int32)
    arrays = _random(rows * each), indices, np.arange(rows + 1, dtype=np.int32) * each
    matrix = scipy.sparse.csr_array(arrays, (rows, columns))
    matrix.sum_duplicates()
    return matrix


class Step(NamedTuple):
    """The launches of one step of training, and the groups of the first layer's two products."""

    launches: int
    forward_groups: int
    gradient_groups: int


def training_step(device: Device) -> Step:
    model = clnn.MLPClassifier(SIZES[1:-1], batch_size=BATCH, device=device)
    with clnn.profile() as recorded:
        model.partial_fit(_random(BATCH, SIZES[0]), np.arange(BATCH) % 10, classes=range(10))
    forward, *_ = launches = [own for own in recorded.launches if own.program != "training/epochs"]
    tile = gpu_tile(device, _FLOAT32, SIZES[1], SIZES[0] + 1, max_block=4)
    others = dense_gpu.gradient_tiles(device, _workload(device), tile) - tile.groups(
        SIZES[1], SIZES[0] + 1
    )
    gradient = next(launch for launch in launches if launch.kernel == "dense_gradient")
    return Step(
        len(launches), forward.grid // forward.group, gradient.grid // gradient.group - others
    )


def _workload(device: Device) -> Workload:
    head = Head("softmax", "log_loss", True, True)
    network = Network(perceptron(SIZES, "relu"), head, _FLOAT32, "adam")
    return Workload(layout_for(device, network), False, BATCH, BATCH, True)


def network_sources(device: Device) -> list[str]:
    """Render that network's kernels, with the tiles of both a small and a large batch."""
    plan = backprop_gemm_gpu.plan(device, work := _workload(device))
    tiles = {gpu_tile(device, _FLOAT32, SIZES[1], batch, max_block=4) for batch in (BATCH, 2**14)}
    products = (render("network/dense_gpu", **work.parameters(tile=tile)) for tile in tiles)
    return [render(plan.template, **plan.parameters), *products]


def product_source(device: Device) -> str:
    """Render the kernel of a 4096 × 4096 × 4096 product."""
    plan = matmul_plans.plan(device, matmul_plans.Shape(4096, 4096, 4096, _FLOAT32))
    return render(plan.template, **plan.parameters)


def busiest_item(device: Device) -> float:
    """Give the most steps of one work-item over the mean, for a matrix times a vector.

    The matrix has a row of 200000 entries among 100000 rows of 3. A step is an entry, a row's end
    or a carry.
    """
    steps = 200_000 + 1 + 100_000 * 4
    plan = times_dense_gpu.plan(device, steps, 1, _FLOAT32)
    most = max(plan.rounds * plan.span, -(-plan.parts // plan.group_size))
    return most * plan.parts * plan.group_size / steps


def everyday_calls(device: Device) -> dict[str, Callable[[], Any]]:
    a, x, y = _sparse(3000, 3000, 10), _random(3000, 64), np.arange(3000) % 3
    layers = [_sparse(256, 256, 8, seed) for seed in range(120)]
    network = clnn.SparseNetwork(layers, -0.3, cap=32, device=device)
    fitness = clnn.SwarmFitness((9, 64, 1), x[:, :9], y, device=device)
    wide = clnn.SwarmFitness((64, 64, 1), x, y, device=device)
    model = clnn.MLPClassifier(device=device).partial_fit(x, y, classes=range(3))
    machine = clnn.BernoulliRBM(100, n_iter=0, device=device).fit(x)
    return {
        "Dense × dense": partial(clnn.matmul, x, x[:200].T, device=device),
        "Sparse × dense": partial(clnn.sparse.matmul, a, x, device=device),
        "Sparse × sparse": partial(clnn.sparse.matmul, a, a.T, device=device),
        "Transpose": partial(clnn.sparse.transpose, a, device=device),
        "Sparse network": partial(network.forward, _sparse(500, 256, 30)),
        "Swarm fitness": partial(fitness, _random(8, fitness.n_weights)),
        "Swarm fitness by products": partial(wide, _random(8, wide.n_weights)),
        "partial_fit": partial(model.partial_fit, x[:200], y[:200]),
        "predict": partial(model.predict, x),
        "transform": partial(machine.transform, x),
    }


class Repeat(NamedTuple):
    """What a call takes the second time. The `allocations` leave out the arrays of its result."""

    launches: int
    waits: int
    allocations: int


def repeated(call: Callable[[], Any]) -> Repeat:
    call()
    with clnn.profile() as recorded:
        result = call()
    arrays = [result.data, result.indices, result.indptr] if hasattr(result, "nnz") else [result]
    rooms = [room and room() for room in recorded._allocations]
    returned = [
        r for r in rooms if r is not None and any(np.may_share_memory(r, a) for a in arrays)
    ]
    return Repeat(len(recorded.launches), recorded._waits, len(rooms) - len(returned))
