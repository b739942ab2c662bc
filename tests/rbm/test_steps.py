"""The machines' kernels, in both families, against a float64 reference given the same draws."""

from dataclasses import replace

import numpy as np
import pytest
import scipy.sparse
import scipy.stats
from hypothesis import assume, given
from hypothesis import strategies as st

import clnn
from clnn.rbm import machine as rbm
from clnn.rbm import solver
from clnn.rbm import steps as rbm_steps
from clnn.rbm import steps_cpu as rbm_plans
from clnn.rbm.machine import Machine, Rule, Weights
from clnn.runtime import device as devices
from clnn.runtime import phases
from clnn.runtime.device import with_family
from clnn.runtime.keeping import DeviceState
from clnn.runtime.knobs import KNOBS, Knob
from clnn.training.state import Progress, Rules, TrainingState
from tests.helpers import assert_close, described, needs, needs_lanes
from tests.reference import rbm as reference

RULES = {
    "pcd": {},
    "cd": {"persistent": False},
    "pcd-3 with decay": {"steps": 3, "decay": 0.1},
    "cd-2 with momentum": {"persistent": False, "steps": 2, "momentum": 0.8, "decay": 0.05},
}


def case(inputs, units, rows, density=0.3, seed=0):
    random = np.random.default_rng(seed)
    shapes = (units, inputs), units, inputs
    scales = 1 / np.sqrt(max(inputs, units)), 1, 1
    weights = Weights(
        *(random.normal(0, s, shape) for s, shape in zip(scales, shapes, strict=True))
    )
    return weights, random.random((rows, inputs)) * (random.random((rows, inputs)) < density)


def start_of(weights, chain, seed, draws=0):
    return TrainingState(
        [weights._asdict()], [], {"chain": chain}, Progress(steps=draws, seed=seed)
    )


def config_of(start, rule, epochs, gaussian=False):
    shape = start.tensors[0]["components"].shape
    return solver.Job(shape, lambda _: start, gaussian, rule, Rules(epochs), False, False, "")


def expected_training(weights, X, rule, gaussian, seed, epochs):
    chain = np.random.default_rng(seed).integers(2, size=(rule.batch, len(weights.hidden))) * 1.0
    start = start_of(weights, chain, seed, draws=6)
    draws, errors = reference.Draws(seed, 6), []
    state = weights, [0 * array for array in weights], chain
    for _ in range(epochs):
        state = reference.epoch(*state, X, rule, gaussian, draws)
        restored = reference.down(state[0], reference.up(state[0], X), gaussian)
        errors.append(((restored - X) ** 2).mean())
    return start, state, errors, draws.closest


def check_training(device, weights, X, rule, dtype, gaussian=False, epochs=2, form=np.asarray):
    needs(dtype)
    # Rounding may decide a draw that falls on its threshold, so take a seed that has none.
    for seed in range(2**32 - 1, 2**32 - 200, -1):
        start, state, errors, closest = expected_training(weights, X, rule, gaussian, seed, epochs)
        if closest > 30 * np.finfo(dtype).eps:
            break
    config = config_of(start, rule, epochs, gaussian)
    (result,) = solver.train(device, form(X.astype(dtype)), [config])
    for actual, expected in zip(result.tensors[0].values(), state[0], strict=True):
        assert_close(actual, expected, dtype, 40)
    for actual, expected in zip(
        result.slots[0][0].values() if result.slots else (), state[1], strict=False
    ):
        np.testing.assert_allclose(actual, expected, atol=40 * np.finfo(dtype).eps)
    assert len(result.slots) == bool(rule.momentum)
    if rule.persistent:
        np.testing.assert_array_equal(result.extras["chain"], state[2])
    np.testing.assert_allclose(
        result.curves["loss"], errors, rtol=1e3 * np.finfo(dtype).eps, atol=1e-7
    )


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("gaussian", [False, True])
@pytest.mark.parametrize("rule", RULES)
def test_one_update(device, rule, gaussian, dtype):
    rule = Rule(13, 0.1, **RULES[rule])
    check_training(device, *case(70, 37, 13), rule, dtype, gaussian, epochs=1)


@pytest.mark.parametrize("rule", RULES)
@pytest.mark.parametrize(
    ("inputs", "units", "rows", "batch", "density"),
    [
        (1, 1, 1, 1, 1),
        (5, 3, 4, 9, 0.5),
        (64, 64, 65, 64, 0.1),
        (65, 129, 151, 70, 1),
        (200, 20, 23, 7, 0),
        (70, 131, 9, 1, 0.5),
    ],
)
def test_awkward_shapes_and_short_batches(device, inputs, units, rows, batch, density, rule):
    rule = Rule(batch, 0.05, **RULES[rule])
    check_training(device, *case(inputs, units, rows, density), rule, "float64")


@pytest.mark.parametrize("total", [2, 3, 5, 16, 17, 70])
def test_a_shuffle_gives_each_row_each_place_and_neighbour_alike(total):
    orders = np.array(
        [rbm_steps.shuffled(total, rbm_steps.key_after(1, 2 * n)) for n in range(1500)]
    )
    assert (np.sort(orders) == np.arange(total)).all()
    places = np.array([np.bincount(column, minlength=total) for column in orders.T])
    assert scipy.stats.chisquare(places.ravel()).pvalue > 1e-4
    gaps = np.bincount((np.diff(orders) % total).ravel())[1:]
    assert gaps.max() < 1.15 * gaps.mean()


@pytest.mark.parametrize("form", [np.asarray, scipy.sparse.csr_array])
def test_shuffled_rows(device, form):
    weights, X = case(70, 9, 50)
    rule, X = Rule(8, 0.1), X.astype("f")
    state = start = start_of(weights, np.zeros((8, 9)), 3)
    for _ in range(2):
        order = rbm_steps.shuffled(50, rbm_steps.key_after(3, state.progress.steps))
        state = replace(state, progress=replace(state.progress, epochs=0))
        (state,) = solver.train(device, X[order], [config_of(state, rule, 1)])
    (shuffled,) = solver.train(device, form(X), [config_of(start, rule, 2)._replace(shuffle=True)])
    np.testing.assert_equal(shuffled.tensors, state.tensors)


def test_sparse_rows(device):
    rule = Rule(8, 0.1)
    check_training(device, *case(150, 9, 21, 0.05), rule, "float32", form=scipy.sparse.csr_array)


@given(
    shape=st.tuples(st.integers(1, 140), st.integers(1, 80), st.integers(1, 40)),
    batch=st.integers(1, 45),
    density=st.sampled_from([0.05, 0.6, 1]),
    rule=st.sampled_from(list(RULES)),
    gaussian=st.booleans(),
    family=st.sampled_from(["cpu", "gpu"]),
)
def test_any_shape(shape, batch, density, rule, gaussian, family):
    assume(shape[2] <= 8 * batch)
    device, rule = with_family(clnn.get_device(), family), Rule(batch, 0.01, **RULES[rule])
    check_training(device, *case(*shape, density), rule, "float32", gaussian, epochs=1)


@pytest.mark.parametrize("rule", RULES)
@pytest.mark.parametrize(("units", "batch"), [(200, 20), (70, 150), (30, 64)])
def test_the_number_of_threads_changes_nothing(units, batch, rule, monkeypatch):
    monkeypatch.setitem(KNOBS, "cpu.launch_flops", Knob(1, ()))
    weights, X = case(190, units, 170)
    start = start_of(weights, np.zeros((batch, units)), 5)
    configs = [config_of(start, Rule(batch, 0.1, **RULES[rule]), 2)]
    results = []
    for threads in (1, 2, 3, 16):
        device = replace(with_family(clnn.get_device(), "cpu"), compute_units=threads)
        (result,) = solver.train(device, X.astype("f"), configs)
        drawn = rbm.infer(
            device,
            DeviceState(),
            [Machine(Weights(**result.tensors[0]))],
            [(0, rbm_steps.gibbs(2))],
            X.astype("f"),
        )
        results.append(
            [*result.tensors[0].values(), result.extras["chain"], result.curves["loss"], drawn]
        )
    for other in results[1:]:
        np.testing.assert_equal(other, results[0])


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("gaussian", [False, True])
@pytest.mark.parametrize("shape", [(1, 1, 1), (67, 130, 7), (129, 33, 300)])
def test_inference(device, shape, gaussian, dtype):
    needs(dtype)
    weights, X = case(*shape, density=1 if gaussian else 0.3)

    def run(*passes, **options):
        route = [(0, steps) for steps in passes]
        return rbm.infer(
            device, DeviceState(), [Machine(weights, gaussian)], route, X.astype(dtype), **options
        )

    hidden = reference.up(weights, X)
    assert_close(run(rbm_steps.TRANSFORM), hidden, dtype, 8)
    restored = reference.down(weights, hidden, gaussian)
    assert_close(run(rbm_steps.TRANSFORM, rbm_steps.DECODE), restored, dtype, 16)

    expected, flips = -reference.free_energy(weights, X, gaussian), None
    if not gaussian:
        flips = np.random.default_rng(1).integers(shape[0], size=len(X), dtype=np.int32)
        other = np.where(np.arange(shape[0]) == flips[:, None], 1 - X, X)
        expected = -shape[0] * np.logaddexp(0, -expected - reference.free_energy(weights, other))
    assert_close(run(rbm_steps.SCORE, flips=flips).ravel(), expected, dtype, 200)

    if dtype == "float64":
        expected = reference.gibbs(weights, X, 3, gaussian, reference.Draws(77))
        assert_close(run(rbm_steps.gibbs(3), seed=77), expected, dtype, 100)


@pytest.mark.parametrize("form", [np.asarray, scipy.sparse.csr_array])
def test_rows_go_through_in_slices(device, form, monkeypatch):
    weights, X = case(30, 20, 100)
    flips = np.arange(100, dtype=np.int32) % 30

    def run(steps, X, **options):
        return rbm.infer(
            device, DeviceState(), [Machine(weights)], [(0, steps)], form(X.astype("f")), **options
        )

    whole = run(rbm_steps.TRANSFORM, X), run(rbm_steps.SCORE, X, flips=flips)
    monkeypatch.setattr(rbm, "_SLICE_BYTES", 30 * 4 * 7)
    monkeypatch.setattr(devices, "SCRATCH_BYTES", 2000)
    sliced = run(rbm_steps.TRANSFORM, X), run(rbm_steps.SCORE, X, flips=flips)
    np.testing.assert_equal(sliced, whole)
    assert len(np.unique(run(rbm_steps.gibbs(1), 0 * X), axis=0)) == len(X)  # no draw is used twice


def test_many_steps_are_cut_into_launches(launches, monkeypatch):
    device, (weights, X) = with_family(clnn.get_device(), "cpu"), case(30, 20, 200)
    arguments = device, DeviceState(), [Machine(weights)], [(0, rbm_steps.gibbs(40))], X.astype("f")
    whole = rbm.infer(*arguments)
    assert len(launches) <= 2
    monkeypatch.setattr(rbm_plans, "SLICE_SECONDS", 1e-9)
    monkeypatch.setattr(phases, "SLICE_SECONDS", 1e-9)
    np.testing.assert_array_equal(rbm.infer(*arguments), whole)
    assert len(launches) > 6


def test_wide_rows_go_through_a_block_at_a_time():
    job = rbm_plans.Job(2**20, 4, np.dtype("f"), rbm_steps.ERROR, 1024)
    assert rbm_plans.plan(described(kind="cpu", compute_units=8, vector_width=8), job).batch == 64


def test_a_small_machine_takes_an_epoch_in_one_launch():
    job = rbm_plans.Job(64, 32, np.dtype("f"), rbm_steps.learning(1, True), 1000, 10)
    device = described(kind="cpu", compute_units=8, vector_width=8)
    assert len(rbm_plans.plan(device, job).stretches) == 1
    wide = rbm_plans.plan(device, replace(job, inputs=784, units=512, batch=64))
    assert [stretch.unit_parts for stretch in wide.stretches] == [8, 8]


@pytest.mark.parametrize("width", [4, 16])
def test_other_vector_widths(width):
    device = with_family(clnn.get_device(), "cpu")
    device = replace(device, vector_width=width, vector_registers=32)
    needs_lanes(device)
    check_training(device, *case(70, 75, 90, 0.5), Rule(67, 0.1), "float32", epochs=1)
