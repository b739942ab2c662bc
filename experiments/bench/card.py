"""A GPU beside its vendor's own libraries, with the operands already in its memory."""

import operator
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np
import scipy.sparse

import clnn
from experiments import matrices
from experiments.baselines import swarm
from experiments.baselines.sparse import CuPy
from experiments.bench.row import Row, speed_ratio
from experiments.data import Unavailable
from experiments.harness.timing import Timing, duration, in_turn
from experiments.peers import import_cupy, import_torch, torch_device

Call = Callable[[], object]


def _timed(calls: Mapping[str, Call]) -> dict[str, Timing]:
    """No peer here leaves threads spinning, so the turns need no pause."""
    return in_turn(calls, 3, 0.05, idle=False, warm_seconds=0.02)


def _torch_on_card() -> Any:
    if torch_device().type != "cuda":
        raise Unavailable("needs a GPU, and a build of PyTorch for it")
    return import_torch()


def _torch_fits(
    X: np.ndarray, y: np.ndarray, sizes: tuple[int, ...], batch: int, epochs: int
) -> dict[str, Call]:
    """Fused Adam in eager mode, and with a whole epoch as one graph. Set-up is not timed."""
    torch = _torch_on_card()
    layers = [m for a, b in pairwise(sizes) for m in (torch.nn.Linear(a, b), torch.nn.ReLU())]
    network = torch.nn.Sequential(*layers[:-1]).cuda()
    adam = torch.optim.Adam(network.parameters(), fused=True, capturable=True)
    inputs, labels, order = (torch.as_tensor(a).cuda() for a in (X, y, np.arange(len(y))))

    def epoch() -> None:
        for rows in order.split(batch):
            adam.zero_grad()
            outputs = network(inputs.index_select(0, rows))
            torch.nn.functional.cross_entropy(outputs, labels.index_select(0, rows)).backward()
            adam.step()

    def fit(run_epoch: Call) -> None:
        for _ in range(epochs):
            torch.randperm(len(order), out=order)
            run_epoch()
        torch.cuda.synchronize()

    with torch.cuda.stream(torch.cuda.Stream()):  # a capture needs a warm-up on another stream
        fit(epoch)
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        epoch()
    return {"PyTorch": partial(fit, epoch), "PyTorch with CUDA graphs": partial(fit, graph.replay)}


def steps() -> Iterator[Row]:
    _torch_on_card()
    random, batches, epochs = np.random.default_rng(0), 100, 5
    for sizes, batch in (
        ((21, 16, 8, 3), 32),
        ((64, 100, 10), 200),
        ((784, 256, 128, 10), 128),
        ((784, 1024, 1024, 10), 256),
        ((784, 2048, 2048, 10), 2048),
    ):
        X = random.standard_normal((batches * batch, sizes[0]), np.float32)
        y = X[:, : sizes[-1]].argmax(1)
        options: Any = {"max_iter": epochs, "n_iter_no_change": epochs, "random_state": 0}
        model = clnn.MLPClassifier(sizes[1:-1], batch_size=batch, **options)
        ours = partial(model.fit, clnn.to_device(X), y)
        timings = _timed({"clnn": ours} | _torch_fits(X, y, sizes, batch, epochs))
        assert model.n_iter_ == epochs and model.score(X[:2000], y[:2000]) > 0.7
        work = f"{batches * epochs} steps of {'-'.join(map(str, sizes))}, batch {batch}"
        yield speed_ratio(work, timings, None, None)


def fitness() -> Iterator[Row]:
    _torch_on_card()
    for sizes, rows, particles in (
        ((9, 15, 6, 1), 30720, 64),
        ((9, 15, 6, 1), 30720, 1024),
        ((9, 150, 1), 30720, 64),
        ((9, *[10] * 10, 1), 30720, 64),
    ):
        X, Y, positions = swarm.problem(sizes, rows, particles)
        objectives: dict[str, swarm.Objective] = {
            variant: clnn.SwarmFitness(sizes, X, Y, variant=variant)
            for variant in ("auto", "private", "local")
        }
        objectives["PyTorch"] = swarm.best_torch(sizes, X, Y, positions)
        calls = {name: partial(objective, positions) for name, objective in objectives.items()}
        for call in calls.values():
            np.testing.assert_allclose(call(), calls["PyTorch"](), rtol=1e-4)
        timings = _timed(calls)
        note = ", ".join(f"{v} {duration(timings[v].median)}" for v in ("private", "local"))
        pair = {"clnn": timings["auto"], "PyTorch": timings["PyTorch"]}
        work = f"Fitness of {particles} particles, {'-'.join(map(str, sizes))}, {rows} samples"
        yield speed_ratio(work, pair, None, None, note)


def _beside_cupy(work: str, ours: Callable[[], Any], theirs: Callable[[], Any]) -> Row:
    finish = import_cupy().cuda.Device().synchronize
    found, expected = ours().get(), theirs().get()
    assert abs(found - expected).max() <= 1e-4 * abs(expected).max(), work
    timings = _timed({"clnn": ours, "CuPy": lambda: (theirs(), finish())})
    return speed_ratio(work, timings, None, None)


def products() -> Iterator[Row]:
    """CuPy calls cuBLAS, in true float32."""
    cupy, random = import_cupy(), np.random.default_rng(0)
    cubes = [(side,) * 3 for side in (512, 1024, 2048, 4096, 8192)]
    for m, depth, n in (*cubes, (1001, 777, 1283), (100000, 16, 16), (8192, 8192, 1)):
        pair = [random.standard_normal(shape, np.float32) for shape in ((m, depth), (depth, n))]
        yield _beside_cupy(
            f"matmul on the device, {m} × {depth} × {n}",
            partial(clnn.matmul, *map(clnn.to_device, pair)),
            partial(operator.matmul, *map(cupy.asarray, pair)),
        )


def sparse() -> Iterator[Row]:
    """CuPy calls cuSPARSE."""
    peer, random = CuPy(), np.random.default_rng(0)
    for pattern, make in (
        ("10⁶ scattered rows of 10", partial(matrices.scattered, 10**6, 10)),
        ("a 27-point stencil on 64³", partial(matrices.stencil, 64)),
        ("100000 power-law rows of 5", partial(matrices.power_law_graph, 100_000, 5)),
    ):
        A = scipy.sparse.csr_array(make())
        ours, theirs = clnn.to_device(A), peer.send(A)
        yield _beside_cupy(
            f"Transpose on the device, {pattern}",
            partial(clnn.sparse.transpose, ours),
            partial(lambda matrix: matrix.T.tocsr(), theirs),
        )
        operands = {"A @ A": (ours, theirs)}
        for name, width in (("A @ x", ()), ("A @ 64 columns", (64,))):
            x = random.random((A.shape[1], *width), np.float32)
            # cuSPARSE's product takes its dense operand by columns.
            operands[name] = clnn.to_device(x), peer.library.asarray(x, order="F")
        for name, (own, other) in operands.items():
            yield _beside_cupy(
                f"{name} on the device, {pattern}",
                partial(operator.matmul, ours, own),
                partial(operator.matmul, theirs, other),
            )
