"""Small, awkward cases that between them launch every kernel of the GPU family."""

from dataclasses import replace

import numpy as np
import pytest
import scipy.sparse

import clnn
from clnn.network.backprop import Rates
from clnn.network.backprop_ranks import SharedLearning
from clnn.network.device_network import DeviceNetwork
from clnn.network.optimizers import Settings
from clnn.parallel.ranks import RankGroup
from clnn.runtime.queue import Queue
from clnn.runtime.samples import Samples
from tests.helpers import ROOT, blobs, flat
from tests.network.cases import described_by, parameters_of
from tests.reference.mlp import Case

X, Y = blobs(37, 5)
X = (X * (np.abs(X) > 0.5)).astype(np.float32)
SPARSE = scipy.sparse.csr_array(X)


def matrix(rows, columns, density, seed=0):
    return scipy.sparse.random(rows, columns, density, "csr", np.float32, random_state=seed)


def products(device):
    a, b = matrix(35, 19, 1).toarray(), matrix(19, 33, 1).toarray()
    yield clnn.matmul(a, b, device=device)
    yield clnn.matmul(b.T, a.T, device=device)
    yield clnn.matmul(a, b, device=device, variant="naive")
    yield clnn.matmul(matrix(3, 530, 1).toarray(), matrix(530, 5, 1).toarray(), device=device)
    yield clnn.matmul(matrix(6, 530, 1).toarray(), matrix(530, 5, 1).toarray(), device=device)
    yield clnn.matmul(a, b[:, 0], device=device)
    yield clnn.matmul(clnn.to_device(a > 0.5, device=device), b, bias=b[0], relu=True).get()


def backprop(device):
    small = {"hidden_layer_sizes": (6, 3), "max_iter": 1, "random_state": 0, "device": device}
    for variant, rows in (("fused", 37), ("gemm", 37), ("sample", 20), ("neuron", 3)):
        model = clnn.MLPClassifier(batch_size=min(17, rows), dropout=0.2, variant=variant, **small)
        yield flat(model.fit(X[:rows], Y[:rows], 1 + Y[:rows]))
    yield model.predict_proba(SPARSE)
    stops = small | {
        "max_iter": 3,
        "early_stopping": True,
        "validation_fraction": 0.4,
        "batch_size": 6,
    }
    yield clnn.MLPRegressor(**stops).fit(X[:20], Y[:20]).validation_scores_
    for variant in ("fused", "gemm"):  # an activation whose slope is stored
        model = clnn.MLPClassifier(activation="gelu", solver="adamw", variant=variant, **small)
        yield flat(model.fit(X[:20], Y[:20]))
    wide = small | {"hidden_layer_sizes": (35, 3), "device": replace(device, local_memory=2048)}
    yield flat(clnn.MLPClassifier(batch_size=3, **wide).fit(X[:5], Y[:5]))  # too large to be fused
    # Products that are cut, both ways, and a layer too wide for the narrow ones' kernel.
    cut = small | {"variant": "gemm", "batch_size": 5, "device": replace(device, compute_units=3)}
    long = matrix(5, 260, 1).toarray()
    yield flat(clnn.MLPClassifier(**cut | {"hidden_layer_sizes": (3, 513)}).fit(long, Y[:5]))
    yield flat(clnn.MLPClassifier(**cut).fit(np.hstack([long, long]), Y[:5]))
    many, labels = blobs(270, 2)  # enough for a gradient in parts, and for a batch in chunks
    for variant in ("gemm", "fused"):
        yield flat(clnn.MLPRegressor(solver="rprop", variant=variant, **small).fit(many, labels))


def sparse_layers(device):
    small = {"max_iter": 2, "batch_size": 9, "random_state": 0, "device": device}
    for rule in ("set", "rigl"):
        model = clnn.MLPClassifier((7, 6), connections=3, rewire=rule, **small)
        yield flat(model.fit(X[:12], Y[:12]))
    wide = matrix(12, 260, 0.02)
    yield flat(clnn.MLPClassifier(3, **small | {"max_iter": 1}).fit(wide, Y[:12]))
    yield clnn.BernoulliRBM(3, n_iter=0, random_state=0, device=device).fit(wide).transform(wide)


def stacks(device):
    small = {"max_iter": 1, "batch_size": 9, "dropout": 0.2, "device": device}
    for hidden, limits in ((4, device), ((3, 513), replace(device, compute_units=3))):
        models = [
            clnn.MLPClassifier(hidden, random_state=n, **small | {"device": limits}) for n in (0, 1)
        ]
        yield from map(flat, clnn.fit_many(models, X[:9], Y[:9]))
    table = np.column_stack([np.where(X[:, 0], X[:, 0], np.nan), Y, X[:, 1] > 0])[:16]
    options = {"n_estimators": 2, "hidden_layer_sizes": 3, "categorical_features": [1, 2]}
    yield clnn.TabularClassifier(0, **options, **small).fit(table, Y[:16]).predict_proba(table)


def ranks(device):
    many, labels = (array.astype(np.float32) for array in blobs(270, 2))
    case = Case("float32", "tanh", "identity", "squared_error", solver="sgd")
    layers, start = described_by(case, ([np.full((2, 1), 0.5)], [np.zeros(1)]))
    with Queue(device) as queue:
        network = DeviceNetwork(queue, layers, [start], 1)
        samples = Samples(many, labels[:, None], offset=0)
        learning = SharedLearning(network, samples, 270, Settings(0.1), "gemm", RankGroup())
        yield learning.enqueue(np.arange(270, dtype=np.int32), Rates(0.1, 0.1)).loss
        yield flat(parameters_of(network.layout.views(queue.read(network.state))))


def swarms(device):
    positions = np.random.default_rng(0).normal(size=(3, 39))
    for variant in ("vector", "private", "local", "gemm"):
        options = {"device": device, "variant": variant}
        yield clnn.SwarmFitness((5, 4, 3), SPARSE, np.eye(3)[Y], **options)(positions)
        counted = clnn.SwarmFitness((5, 4, 3), X, Y, objective="f1", **options)
        yield from (counted(positions), counted.outputs(positions))
    wide = clnn.SwarmFitness((5, 18, 3), X, np.eye(3)[Y], device=device)
    yield wide(np.random.default_rng(0).normal(size=(2, wide.n_weights)))
    options = {"swarm_size": 3, "max_iter": 2, "random_state": 0, "neighborhood": "ring"}
    yield flat(clnn.MLPClassifier(2, solver="pso", device=device, **options).fit(X, Y))
    for objective in (None, "f1"):
        model = clnn.MLPClassifier(2, solver="es", objective=objective, max_iter=1, batch_size=40)
        yield model.set_params(random_state=0, device=device).fit(X[:70], Y[:70]).loss_


def boltzmann(device):
    options = {"batch_size": 20, "n_iter": 1, "momentum": 0.5, "random_state": 0, "device": device}
    machine = clnn.BernoulliRBM(7, **options).fit(bits := scipy.sparse.csr_array(X > 0))
    yield from (machine.components_, machine.reconstruct(bits), machine.score_samples(bits))
    machine = clnn.GaussianRBM(3, persistent=False, **options).fit(X)
    yield from (machine.components_, machine.score_samples(X))
    options |= {
        "batch_size": 3,
        "device": replace(device, compute_units=3),
    }  # products that are cut
    for units, inputs in ((2, 260), (260, 2)):
        yield clnn.BernoulliRBM(units, **options).fit(matrix(3, inputs, 1).toarray()).components_


def sparse(device):
    a, b = (
        scipy.sparse.vstack([matrix(8, 40, 0.3), matrix(1, 40, 1)], "csr"),
        matrix(40, 300, 0.08, 1),
    )
    yield clnn.sparse.transpose(b, device=device).toarray()
    rows = np.split(np.arange(b.nnz), b.indptr[1:-1])
    backwards = np.concatenate([row[::-1] for row in rows])
    unsorted = scipy.sparse.csr_array((b.data[backwards], b.indices[backwards], b.indptr), b.shape)
    unsorted.indices, unsorted.indptr = unsorted.indices.astype("i8"), unsorted.indptr.astype("i8")
    for variant in ("auto", "hash", "dense"):
        yield clnn.sparse.matmul(a, unsorted, device=device, variant=variant).toarray()
    yield clnn.sparse.matmul(matrix(70, 40, 0.05), b, device=device).toarray()  # short rows
    yield clnn.sparse.matmul(a, b, device=device, bias=-0.3, relu=True).toarray()
    yield clnn.sparse.matmul(a, b, device=device, bias=0.3, relu=True).toarray()
    for pair in ((a, b), (a, b.toarray()), (a.toarray(), b.toarray())):
        yield clnn.sparse.matmul(*pair, device=device, mask=matrix(9, 300, 0.05)).toarray()
    yield clnn.sparse.matmul(a, b, device=device, top_k=5).toarray()
    yield clnn.sparse.matmul(a, b, device=device, threshold=0.5).toarray()
    yield clnn.sparse.plan(a, unsorted, device=device)(a, unsorted).toarray()
    tropical = {"semiring": (np.minimum, np.add), "device": device}
    yield clnn.sparse.matmul(a, b, **tropical, mask=matrix(9, 300, 0.05)).toarray()
    yield clnn.sparse.matmul(a, np.ones(40, "f"), **tropical)
    for dense in (b[:, :35].toarray(), np.asfortranarray(b[:, :3].toarray()), np.ones(40, "f")):
        yield clnn.sparse.matmul(a, dense, device=device)
    yield clnn.sparse.matmul(b, np.ones(300, "f"), device=device)  # several parts, with carries
    there = clnn.to_device(a, device=device)
    yield from ((2 * there + there).toarray().get(), there.diagonal(1).get())


def networks(device):
    layers = [matrix(12, 12, 0.3, seed) for seed in range(3)]
    inputs = matrix(140, 12, 0.08)
    for variant, given in (("tiled", inputs), ("tiled", inputs.toarray()), ("csc", inputs[:20])):
        network = clnn.SparseNetwork(layers, -0.3, cap=2, device=device, variant=variant)
        yield network.forward(given).toarray()
    # Several batches, in which most rows die.
    network = clnn.SparseNetwork(
        [np.eye(12)] * 3, -0.3, device=replace(device, global_memory=16 * 6144)
    )
    yield network.forward(matrix(300, 12, 0.01).toarray()).toarray()
    model = clnn.MLPClassifier(4, max_iter=1, random_state=0, device=device).fit(X, Y)
    yield clnn.SparseNetwork.from_mlp(model, 0.5).predict_proba(X)


def formulas(device):
    there = clnn.to_device(matrix(600, 3, 1).toarray(), device=device)
    mixed = clnn.fuse(lambda x, y: np.where(x > y, np.exp(-x) * y**2, (9 * x).astype("i2") // 2))
    yield mixed(there, there[:1]).get()
    yield from (own.get() for own in (there.T.sum(), there.max(axis=0), there[:, 0] @ there[:, 1]))
    flawed = clnn.to_device(np.float32([1, np.nan, np.inf]), device=device)
    found = clnn.fuse(lambda x: np.where(np.isnan(x), x, np.maximum(0, x * x) * np.isfinite(x)))
    assert kinds(found(flawed[:2]).get()).tolist() == [0, 1] and kinds(flawed.max().get()) == 1
    assert np.isnan(flawed).get().tolist() == [False, True, False]
    options = {"activation": lambda z: z / (1 + np.exp(-z)), "max_iter": 1, "random_state": 0}
    model = clnn.MLPRegressor(lambda t, o: np.log(np.cosh(o - t)), 4, **options, device=device)
    yield flat(model.fit(X, 200 * Y))


def kinds(values):
    """Number each value as finite, NaN, or infinite of either sign."""
    values = values.toarray() if hasattr(values, "nnz") else np.asarray(values)
    return 1.0 * np.isnan(values) + 2 * np.isposinf(values) + 3 * np.isneginf(values)


def non_finite(device):
    """NaN and infinity pass through products, and every guard against them holds."""
    a = matrix(6, 7, 1).toarray()
    a[1, 2], a[2, 3], a[3, 0], a[4, 0] = np.nan, np.inf, -np.inf, 0
    with np.errstate(invalid="ignore"):
        square, vector = a @ a.T, a @ a[0]
    stored = scipy.sparse.csr_array(a)
    for result, wanted in (
        (clnn.matmul(a, a.T, device=device), square),
        (clnn.matmul(a, a.T, device=device, relu=True), np.maximum(square, 0)),
        (clnn.matmul(a, a[0], device=device), vector),
        (clnn.sparse.matmul(stored, a[0], device=device), vector),
        (clnn.sparse.matmul(stored, stored.T, device=device), stored @ stored.T),
    ):
        assert np.array_equal(kinds(result), kinds(wanted))
        yield kinds(result)
    for variant in ("vector", "gemm"):
        fitness = clnn.SwarmFitness((5, 4, 3), SPARSE, np.eye(3)[Y], device=device, variant=variant)
        losses = fitness(np.ones((3, 39)) * [[1], [np.nan], [np.inf]])
        assert kinds(losses).tolist() == [0, 2, 2]
    small = {"hidden_layer_sizes": (6, 3), "max_iter": 2, "random_state": 0, "device": device}
    for variant in ("fused", "gemm"):
        with pytest.raises(ValueError, match="diverged"):
            clnn.MLPRegressor(solver="rprop", variant=variant, **small).fit(X * 1e30, Y)
    with pytest.raises(ValueError, match="NaN"):
        clnn.MLPRegressor(**small).fit(clnn.to_device(a, device=device), Y[:6])
    weights, flawed = [np.eye(3) * 1e30] * 2, np.array([[1, np.nan, 0], [np.inf, 0, 0]], "f")
    for variant in ("tiled", "csc"):
        network = clnn.SparseNetwork(weights, 0, device=device, variant=variant)
        assert network.categories(np.array([[0, 0, 0], [1e-30, 0, 0]])).tolist() == [1]
        with pytest.raises(ValueError, match="overflow"):
            network.forward(np.ones((1, 3)))
        for samples in (flawed[:1], flawed[1:], scipy.sparse.csr_array(flawed)):
            with pytest.raises(ValueError, match="NaN"):
                network.forward(samples)


WORK = {
    f.__name__: f
    for f in (
        products,
        backprop,
        sparse_layers,
        stacks,
        ranks,
        swarms,
        boltzmann,
        sparse,
        networks,
        formulas,
        non_finite,
    )
}

_KERNELS = ROOT / "cl_kernels"
_NAMES = (path.relative_to(_KERNELS).as_posix() for path in _KERNELS.rglob("*.cl.mako"))
TEMPLATES = {name.partition(".")[0] for name in _NAMES if "cpu" not in name}
# The first is only ever built, and only for a CPU. The second is timed, and gives no result.
TEMPLATES -= {"runtime/vector_width", "runtime/peak"}
