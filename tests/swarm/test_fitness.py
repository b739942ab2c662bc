import gc
import pickle
import tracemalloc
from dataclasses import replace

import numpy as np
import pytest
import scipy.optimize
import scipy.sparse
from hypothesis import given
from hypothesis import strategies as st

import clnn
from clnn.runtime import device as devices
from clnn.runtime.buffer import Local
from clnn.runtime.device import SCRATCH_BYTES
from clnn.swarm import fitness_plans
from clnn.swarm.fitness_plans import Job, choose_variant, plan
from experiments.peers import using_pyswarms
from tests.helpers import described, needs
from tests.network.cases import network_of
from tests.reference import swarm as reference
from tests.reference.mlp import Case

VARIANTS = list(fitness_plans.VARIANTS)[1:]


def job_of(sizes, particles, rows):
    case = Case("float32", "logistic", "logistic", "squared_error")
    return Job(network_of(case, sizes), False, particles, rows)


def problem(sizes, rows, particles, seed=0):
    random = np.random.default_rng(seed)
    return (
        random.normal(size=(rows, sizes[0])),
        random.random((rows, sizes[-1])),
        random.uniform(-1, 1, (particles, reference.length(sizes))),
    )


def check(sizes, X, Y, positions, device, variant, dtype="float32", **options):
    fitness = clnn.SwarmFitness(sizes, X, Y, device=device, variant=variant, dtype=dtype, **options)
    dense = X.toarray() if scipy.sparse.issparse(X) else X
    expected = reference.fitness(sizes, dense, Y, positions, **options)
    np.testing.assert_allclose(
        fitness(positions), expected, rtol=2e-5 if dtype == "float32" else 1e-12
    )


@pytest.mark.parametrize("variant", ["auto", *VARIANTS])
@pytest.mark.parametrize(
    ("sizes", "rows", "particles"),
    [
        ((1, 1), 1, 1),
        ((9, 15, 6, 1), 1031, 7),
        ((9, 15, 6, 1), 5000, 1),
        ((3, 7, 13, 5), 33, 67),
        ((2, *[3] * 12, 2), 65, 3),
        ((32, 17, 29, 32), 300, 2),
        ((70, 67, 3), 131, 2),
    ],
)
def test_shapes(device, variant, sizes, rows, particles):
    check(sizes, *problem(sizes, rows, particles), device, variant)


@pytest.mark.parametrize("variant", VARIANTS)
@pytest.mark.parametrize(
    ("activation", "output", "loss", "dtype"),
    [
        ("tanh", "softmax", "log_loss", "float32"),
        ("relu", "identity", "squared_error", "float32"),
        ("softsign", "logistic", "log_loss", "float32"),
        ("gelu", "silu", "squared_error", "float32"),
        ("logistic", "tanh", "squared_error", "float64"),
    ],
)
def test_activations_losses_and_sample_weights(device, variant, activation, output, loss, dtype):
    needs(dtype)
    sizes = (5, 9, 4, 3)
    options = {"activation": activation, "output_activation": output, "loss": loss}
    weights = np.arange(77) % 4
    check(sizes, *problem(sizes, 77, 5), device, variant, dtype, sample_weight=weights, **options)


@pytest.mark.parametrize("variant", VARIANTS)
def test_sparse_samples(device, variant):
    X, Y, positions = problem((11, 4, 2), 90, 3)
    check((11, 4, 2), scipy.sparse.coo_array(X * (X > 0.5)), Y, positions, device, variant)


@pytest.mark.parametrize("variant", VARIANTS)
@given(
    sizes=st.lists(st.integers(1, 16), min_size=2, max_size=5),
    rows=st.integers(1, 200),
    particles=st.integers(1, 20),
)
def test_any_network(device, variant, sizes, rows, particles):
    check(sizes, *problem(sizes, rows, particles), device, variant)


@pytest.mark.parametrize("variant", VARIANTS)
def test_work_cut_into_slices_and_small_scratch(device, variant, monkeypatch, launches):
    monkeypatch.setattr(fitness_plans, "SLICE_SECONDS", 1e-9)
    monkeypatch.setattr(devices, "SCRATCH_BYTES", 20_000)
    check((4, 9, 2), *problem((4, 9, 2), 2500, 5), replace(device, compute_units=2), variant)
    assert len(launches) > 3


@pytest.mark.parametrize("rows", [1000, 17000, 20000, 33000])
def test_the_private_kernel_does_not_pad_its_last_launch(rows):
    chosen = plan(
        described(kind="cpu", compute_units=2), job_of((9, 15, 6, 1), 64, rows), "private"
    )
    items = sum(launch.groups for launch in chosen.launches(rows, 64)) * chosen.group_size
    assert 64 * rows <= items < 1.05 * 64 * rows


@pytest.mark.parametrize("variant", VARIANTS)
@pytest.mark.parametrize("scale", [10, 100, 1e4])
def test_saturated_units(device, variant, scale):
    X, Y, positions = problem((3, 5, 1), 300, 6)
    check((3, 5, 1), X, Y, positions * scale, device, variant)
    check((3, 5, 1), X * scale, Y, positions, device, variant)


@pytest.mark.parametrize("variant", VARIANTS)
def test_a_lost_particle_is_infinitely_unfit_and_harms_no_other(device, variant):
    X, Y, positions = problem((3, 5, 1), 40, 4)
    fitness = clnn.SwarmFitness((3, 5, 1), X, Y, device=device, variant=variant)
    expected = fitness(positions)
    positions[1, 0] = np.nan
    expected[1] = np.inf
    np.testing.assert_array_equal(fitness(positions), expected)


@pytest.mark.parametrize("sizes", [(3, 20000, 1), (20000, 3, 1), (300, 300, 2), (2, *[2] * 300)])
def test_auto_takes_any_size(device, sizes):
    X, Y, positions = problem(sizes, 9, 2)
    check(sizes, X, Y, positions / 30, device, "auto")


def test_the_papers_variants_refuse_what_they_cannot_hold():
    device = replace(clnn.get_device(), local_memory=32 * 1024)
    X, Y, _ = problem((100, 5000, 1), 2, 0)
    with pytest.raises(ValueError, match=r'"local" needs 1\.984 MiB .* has 32 KiB.*"auto"'):
        clnn.SwarmFitness((100, 5000, 1), X, Y, device=device, variant="local")
    with pytest.raises(ValueError, match=r'"private" needs 39(\.\d+)? KiB .* 16 KiB.*"auto"'):
        clnn.SwarmFitness((100, 5000, 1), X, Y, device=device, variant="private")


@pytest.mark.parametrize(("width", "group"), [(10, 256), (50, 64), (200, 8), (600, 1)])
def test_local_fits_its_group_to_the_device(width, group):
    job = job_of((9, width, 1), 64, 10000)
    chosen = plan(described(), job, "local")
    used = 4 * sum(v.size for v in chosen.arguments.values() if isinstance(v, Local))
    assert (chosen.group_size, used) == (group, 4 * (job.weights + 2 * group * width))


@pytest.mark.parametrize(
    ("kind", "sizes", "variant"),
    [
        ("cpu", (9, 15, 6, 1), "vector"),
        ("cpu", (10000, 8, 1), "vector"),
        ("cpu", (784, 100, 10), "gemm"),
        ("gpu", (9, 15, 6, 1), "vector"),
        ("gpu", (9, *[30] * 5, 1), "local"),
        ("gpu", (9, *[30] * 30, 1), "private"),
        ("gpu", (9, 500, 1), "gemm"),
    ],
)
def test_choice(kind, sizes, variant):
    assert choose_variant(described(kind=kind), job_of(sizes, 64, 10000)) == variant


@pytest.mark.parametrize("kind", ["cpu", "gpu"])
@pytest.mark.parametrize("variant", VARIANTS)
def test_memory_does_not_grow_with_particles_times_samples(kind, variant):
    job = job_of((9, 15, 6, 1), 10**4, 10**8)
    chosen = plan(described(kind=kind), job, variant)
    assert 4 * sum(chosen.scratch) <= SCRATCH_BYTES
    assert chosen.parts <= 256


def test_calls_keep_no_memory():
    X, Y, positions = problem((3, 5, 1), 40, 4)
    fitness = clnn.SwarmFitness((3, 5, 1), X, Y)
    fitness(positions)
    tracemalloc.start()
    for _ in range(300):
        fitness(positions)
    gc.collect()
    held = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert held < 100_000


def test_the_samples_are_its_own_and_it_pickles():
    X, Y, positions = (a.astype(np.float32) for a in problem((3, 5, 1), 40, 4))
    fitness = clnn.SwarmFitness((3, 5, 1), X, Y.ravel(), activation="tanh")
    before = fitness(positions)
    X[:], Y[:] = 0, 0
    np.testing.assert_array_equal(fitness(positions), before)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(fitness))(positions), before)


def test_one_position_no_position_and_unpacking():
    X, Y, positions = problem((3, 5, 2), 40, 1)
    fitness = clnn.SwarmFitness((3, 5, 2), X, Y, activation="relu", output_activation="identity")
    (first, second), (first_biases, second_biases) = fitness.unpack(positions[0])
    outputs = np.maximum(X @ first + first_biases, 0) @ second + second_biases
    assert fitness(positions[0]) == pytest.approx(((outputs - Y) ** 2).mean(), rel=1e-5)
    assert fitness(positions[:0]).shape == (0,)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"layer_sizes": (3,)}, "two or more"),
        ({"layer_sizes": (3, 0, 1)}, "positive"),
        ({"layer_sizes": (4, 5, 1)}, r"X has shape \(6, 3\)"),
        ({"Y": np.zeros(5)}, r"Y \(5,\)"),
        ({"X": np.full((6, 3), np.nan)}, "NaN"),
        ({"X": np.zeros((0, 3))}, "0 sample"),
        ({"activation": "relu); //"}, "activation must be one of"),
        ({"variant": "fused"}, "variant must be one of"),
        ({"loss": "log_loss", "output_activation": "tanh"}, "needs output_activation"),
        ({"loss": "log_loss", "Y": np.full(6, 2.0)}, "within 0..1"),
        ({"sample_weight": -np.ones(6)}, "(?i)negative"),
    ],
)
def test_bad_arguments(change, message):
    arguments = {"layer_sizes": (3, 5, 1), "X": np.ones((6, 3)), "Y": np.ones(6)} | change
    with pytest.raises(ValueError, match=message) as caught:
        clnn.SwarmFitness(**arguments)
    assert isinstance(caught.value, clnn.ClnnError)


@pytest.mark.parametrize(
    ("positions", "message"),
    [
        (np.ones((2, 25)), "26"),
        (np.ones((26, 4)), "transpose"),
        (np.ones((2, 26), complex), "real"),
    ],
)
def test_bad_positions(positions, message):
    with pytest.raises(ValueError, match=message):
        clnn.SwarmFitness((3, 5, 1), np.ones((6, 3)), np.ones(6))(positions)


@pytest.fixture
def exclusive_or():
    X, Y = np.array([[0, 0], [0, 1], [1, 0], [1, 1]]), np.array([[0], [1], [1], [0]])
    return clnn.SwarmFitness((2, 3, 1), X, Y), lambda p: reference.fitness((2, 3, 1), X, Y, [p])[0]


def test_as_the_objective_of_pyswarms(exclusive_or):
    fitness, exact = exclusive_or
    np.random.seed(0)
    with using_pyswarms() as pyswarms:
        options = {"c1": 1.5, "c2": 1.5, "w": 0.73}
        swarm = pyswarms.single.GlobalBestPSO(40, fitness.n_weights, options)
        error, position = swarm.optimize(fitness, 100, verbose=False)
    assert error < 0.01
    assert error == pytest.approx(exact(position), abs=1e-6)


def test_as_the_objective_of_differential_evolution(exclusive_or):
    fitness, exact = exclusive_or
    result = scipy.optimize.differential_evolution(
        lambda columns: fitness(columns.T),
        [(-10, 10)] * fitness.n_weights,
        vectorized=True,
        updating="deferred",
        maxiter=60,
        seed=0,
    )
    assert result.fun < 0.01
    assert result.fun == pytest.approx(exact(result.x), abs=1e-6)
