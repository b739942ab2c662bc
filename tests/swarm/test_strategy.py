"""Evolution strategies against a float64 reference that forms every member's weights."""

import json
import pickle
from dataclasses import replace
from functools import partial
from itertools import pairwise

import numpy as np
import pytest
import scipy.sparse
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import rankdata
from sklearn.base import clone
from sklearn.datasets import load_digits, load_iris, make_classification
from sklearn.metrics import balanced_accuracy_score, f1_score, log_loss

import clnn
from clnn.cli import main
from clnn.runtime.device import with_family
from clnn.swarm.fitness import to_position
from tests.helpers import blobs, flat, needs
from tests.reference import swarm as reference
from tests.reference.mlp import uniform

X, y = blobs(rows=300, features=4)


def strategy(kind=clnn.MLPClassifier, **parameters):
    defaults = {"hidden_layer_sizes": 5, "activation": "tanh", "solver": "es", "max_iter": 6}
    return kind(**defaults | {"random_state": 0} | parameters)


def arrays_of(model):
    return model.__clnn_trained__().state.extras["strategy"][:, 0]


def reference_step(model, sizes, arrays, costs_of, seed, step, alpha, bound):
    """Return the mean and Adam's moments one step on."""
    changes, scales, penalised, row = [], [], [], 0
    for a, b in pairwise(sizes):
        counters = np.arange(row * model.pairs, (row + a + 1 + b) * model.pairs)
        signs = np.where(uniform(seed, np.array([step]), counters) < 0.5, 1, -1).reshape(
            -1, model.pairs
        )
        changes.append(
            np.einsum("ki,ji->ikj", signs[: a + 1], signs[a + 1 :]).reshape(model.pairs, -1)
        )
        scales += [np.sqrt(2 / (a + b))] * (a + 1) * b
        penalised += [1] * a * b + [0] * b
        row += a + 1 + b
    (mean, m, v), signs, noise = arrays, np.hstack(changes), model.noise * np.array(scales)
    costs = np.array([costs_of(mean + side * noise * signs) for side in (1, -1)])
    gains = -np.diff(rankdata(costs).reshape(2, -1), axis=0)[0] / (4 * model.pairs)
    worth = gains @ gains / (gains @ (costs[0] - costs[1]) / 2) if gains.any() else 0
    g = gains @ signs / model.pairs + alpha * noise * worth * mean * penalised
    m, v, t = 0.9 * m + 0.1 * g, 0.999 * v + 0.001 * g * g, step + 1
    rate = 0.05 / np.sqrt(1 + t / 300) * np.sqrt(1 - 0.999**t) / (1 - 0.9**t) * np.array(scales)
    return (mean - rate * m / (np.sqrt(v) + 1e-8)).clip(-bound, bound), m, v


def check_steps(device, sizes, rows, batches, form=np.asarray, objective=None):
    needs("float64")
    random = np.random.default_rng(0)
    x, Y = random.normal(size=(rows, sizes[0])).clip(0), random.normal(size=(rows, sizes[-1]))
    weights = 1 + np.arange(rows) % 3 / 2
    model = strategy(
        clnn.MLPRegressor, hidden_layer_sizes=sizes[1:-1], pairs=32, alpha=2, objective=objective
    )
    model.set_params(
        batch_size=-(-rows // batches), weight_bounds=0.4, dtype="float64", device=device
    )
    target = Y if sizes[-1] > 1 else Y.ravel()
    model.partial_fit(form(x), target, weights)
    expected, progress = arrays_of(model)[[0, 1, 3]], model.__clnn_trained__().state.progress
    random, count = np.random.default_rng([progress.seed, progress.steps]), progress.steps
    reached = np.floor(np.cumsum(weights) / weights.mean() + 1 - random.uniform(0.001, 0.999))
    order = random.permutation(np.arange(rows).repeat(np.diff(reached, prepend=0).astype(int)))
    for number in range(count):
        own = order[rows * number // count : rows * (number + 1) // count]
        share = 1 / 2 if objective is None else 1

        def costs_of(positions, own=own, share=share):
            given = x[own], Y[own], positions, "tanh", "identity"
            return share * reference.fitness(sizes, *given)

        given = progress.seed, count + number, 2 / weights.sum(), 0.4
        expected = reference_step(model, sizes, expected, costs_of, *given)
    np.testing.assert_allclose(
        arrays_of(model.partial_fit(form(x), target, weights))[[0, 1, 3]], expected, atol=1e-10
    )


def squared_error(targets, outputs, sample_weight):
    return ((outputs - targets) ** 2).mean(axis=2) @ sample_weight / sample_weight.sum()


@pytest.mark.parametrize(
    ("sizes", "rows", "batches", "more"),
    [
        ((1, 1), 1, 1, {}),
        ((35, 19, 7, 3), 200, 3, {}),
        ((9, 33, 2), 70, 1, {"form": scipy.sparse.csr_array}),
        ((5, 6, 2), 131, 2, {"objective": squared_error}),
    ],
)
def test_steps_follow_the_reference(device, sizes, rows, batches, more):
    check_steps(device, sizes, rows, batches, **more)


@given(
    st.lists(st.integers(1, 20), min_size=2, max_size=4),
    st.integers(3, 90),
    st.sampled_from(["cpu", "gpu"]),
)
def test_any_small_network(sizes, rows, family):
    check_steps(with_family(clnn.get_device(), family), tuple(sizes), rows, 2)


def test_the_loss_is_that_of_the_best_mean(device):
    weights = np.arange(len(y)) % 5
    model = strategy(alpha=3, device=device).fit(X, y, weights)
    penalty = 1.5 * sum((coef**2).sum() for coef in model.coefs_) / weights.sum()
    expected = log_loss(y, model.predict_proba(X), sample_weight=weights) + penalty
    assert (
        model.loss_ == pytest.approx(expected, rel=1e-4) and (np.diff(model.loss_curve_) <= 0).all()
    )
    np.testing.assert_array_equal(
        to_position(model.__clnn_fitted__().members[0]), arrays_of(model)[2]
    )


@pytest.mark.parametrize("seed", range(3))
def test_a_rare_class_is_learnt_if_it_has_weight_or_the_objective_wants_it(seed):
    more = {"n_informative": 5, "flip_y": 0, "class_sep": 2, "random_state": 1}
    x, labels = make_classification(3000, 10, weights=[0.99], **more)
    model = partial(clnn.MLPClassifier, 8, solver="es", random_state=seed)
    for aim in ({"class_weight": "balanced"}, {"objective": "balanced_error_rate"}):
        assert balanced_accuracy_score(labels, model(**aim).fit(x, labels).predict(x)) > 0.95
    assert f1_score(labels, model(objective="f1").fit(x, labels).predict(x)) > 0.7


def test_no_batch_has_a_row_without_weight():
    def checked(targets, outputs, sample_weight):
        assert len(targets) == len(X) or (targets == 1).all()
        return squared_error(targets, outputs, sample_weight)

    marked = (np.arange(len(X)) % 100 == 50).astype(float)
    model = strategy(clnn.MLPRegressor, objective=checked, max_iter=30).fit(X, marked, marked)
    np.testing.assert_allclose(model.predict(X[marked > 0]), 1, atol=0.1)


@pytest.mark.parametrize("solver", ["es", "pso", "adam", "sgd"])
def test_a_model_that_a_callback_saves_trains_on_as_any_other(solver, tmp_path):
    strategy(solver=solver, callback=lambda own: clnn.save(own, tmp_path / str(own.n_iter_))).fit(
        X, y
    )
    ours, theirs = clnn.load(tmp_path / "3"), strategy(solver=solver, max_iter=3).fit(X, y)
    np.testing.assert_array_equal(*(flat(own.partial_fit(X, y)) for own in (ours, theirs)))


def mistakes(targets, outputs):
    return (outputs.argmax(axis=2) != targets).mean(axis=1)


@pytest.mark.parametrize("objective", [None, "error_rate", "balanced_error_rate", "f1", mistakes])
def test_the_defaults_learn_every_class(objective):
    for load, hidden in ((load_iris, 12), (load_digits, 32)):
        x, labels = load(return_X_y=True)
        model = clnn.MLPClassifier(
            hidden, solver="es", objective=objective, scaling="standard", random_state=0
        )
        assert model.set_params(max_iter=60).fit(x, labels).score(x, labels) > 0.94
    if objective == "f1":
        assert model.loss_ == pytest.approx(
            1 - f1_score(labels, model.predict(x), average="macro"), abs=1e-3
        )


def test_an_objective_leads_away_from_the_loss():
    model = strategy(
        objective=lambda targets, outputs: mistakes((targets + 1) % 3, outputs), max_iter=99
    )
    assert model.fit(X, y).score(X, (y + 1) % 3) > 0.6


@pytest.mark.parametrize("how", ["warm", "file", "pickle", "checkpoint"])
def test_it_goes_on_as_if_unbroken(how, tmp_path):
    more = {"checkpoint": tmp_path / "m"} if how == "checkpoint" else {"warm_start": True}
    whole, halves = strategy().fit(X, y), strategy(max_iter=3, **more).fit(X, y)
    if how == "file":
        clnn.save(halves, tmp_path / "m")
        halves = clnn.load(tmp_path / "m")
    halves = pickle.loads(pickle.dumps(halves)) if how == "pickle" else halves
    halves = clone(halves).set_params(max_iter=6) if how == "checkpoint" else halves
    np.testing.assert_array_equal(arrays_of(halves.fit(X, y)), arrays_of(whole))
    assert halves.loss_curve_ == whole.loss_curve_


def test_it_starts_from_backprop_and_hands_back_to_it():
    model = strategy(solver="lbfgs", max_iter=30, warm_start=True).fit(X, y)
    polished = model.loss_
    assert model.set_params(solver="es", max_iter=2).fit(X, y).loss_ <= polished * 1.0001
    weights = flat(model)
    model.set_params(solver="adam", learning_rate_init=1e-9, max_iter=1).fit(X, y)
    np.testing.assert_allclose(flat(model), weights, atol=1e-6)


def test_validation_and_a_callback():
    X_val, y_val = X[:90], (y[:90] + 1) % 3
    model = strategy(max_iter=200, n_iter_no_change=5).fit(X, y, X_val=X_val, y_val=y_val)
    assert model.n_iter_ < 200
    assert log_loss(y_val, model.predict_proba(X_val)) == pytest.approx(
        min(model.validation_loss_curve_), rel=1e-4
    )
    frozen = strategy(callback=lambda own: not own.set_params(learning_rate_init=1e-30)).fit(X, y)
    np.testing.assert_array_equal(flat(frozen), flat(strategy(max_iter=1).fit(X, y)))


def test_devices_threads_and_streaming_change_nothing():
    device, (x, labels) = with_family(clnn.get_device(), "cpu"), blobs(3000, 90)
    small, many = replace(device, max_buffer=2**19), replace(device, compute_units=7)
    usual, *others = (
        arrays_of(strategy(max_iter=2, device=own).fit(x, labels))
        for own in (device, small, many, [device, many])
    )
    for other in others:
        np.testing.assert_array_equal(other, usual)


def test_no_member_is_stored_and_nothing_comes_to_the_host(any_memory):
    x, labels = blobs(640, 200)
    with clnn.profile() as profile:
        strategy(hidden_layer_sizes=200, device=any_memory, max_iter=1, pairs=64).fit(x, labels)
    assert (
        max(launch.bytes for launch in profile.launches if launch.kernel == "update") < 128 * 40000
    )
    assert profile._waits <= 3


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"pairs": 0}, "pairs"),
        ({"noise": 0}, "noise"),
        ({"dropout": 0.5}, "dropout"),
        ({"pairs": 10**11}, "A step needs"),
        ({"connections": 2}, "follows gradients"),
    ],
)
def test_bad_parameters(parameters, message):
    with pytest.raises(ValueError, match=message):
        strategy(**parameters).fit(X, y)


def test_a_run_with_no_finite_cost_says_so():
    with pytest.raises(ValueError, match="No network that was tried has a finite loss"):
        strategy(clnn.MLPRegressor).fit(X, np.full(len(X), 1e30))


def test_the_command_line(tmp_path, capsys):
    np.savetxt(tmp_path / "d.csv", np.c_[X, y], delimiter=",", header="a,b,c,d,k", comments="")
    options = "--solver es --hidden 5 --pairs 32 --noise 0.3 --objective f1 --json"
    assert not main(["train", f"{tmp_path}/d.csv", "-o", f"{tmp_path}/m.clnn", *options.split()])
    assert json.loads(capsys.readouterr().out)["test_accuracy"] > 0.6
    assert ((model := clnn.load(tmp_path / "m.clnn")).pairs, model.noise) == (32, 0.3)
