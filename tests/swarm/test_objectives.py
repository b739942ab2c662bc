"""Objectives other than the loss, against scikit-learn's metrics of float64 outputs."""

import pickle
from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics

import clnn
from clnn.swarm import fitness_plans, outputs
from clnn.swarm.fitness import from_position
from tests.helpers import blobs
from tests.network.cases import parameters_of
from tests.reference import mlp as reference

VARIANTS = list(fitness_plans.VARIANTS)[1:]
NAMES = ["error_rate", "balanced_error_rate", "f1"]


def problem(sizes, rows, particles, output="logistic", seed=0):
    """Inputs, class numbers, weights, positions and their outputs."""
    random = np.random.default_rng(seed)
    X, count = random.normal(size=(rows, sizes[0])), max(2, sizes[-1])
    y = np.append(np.arange(count), random.choice(count, rows, p=random.dirichlet([2] * count)))
    positions = random.normal(size=(particles, sum((a + 1) * b for a, b in pairwise(sizes))))
    case = reference.Case("float64", "logistic", output, "squared_error")
    each = [reference.predict(case, *parameters_of(from_position(p, sizes)), X) for p in positions]
    return X, y[:rows], random.uniform(0, 3, rows), positions, np.array(each)


def cost(name, y, predicted, weights=None):
    if name == "f1":
        average = "binary" if y.ndim == 1 and len(np.unique(y)) == 2 else "macro"
        return 1 - metrics.f1_score(y, predicted, average=average, sample_weight=weights)
    score = metrics.accuracy_score if name == "error_rate" else metrics.balanced_accuracy_score
    return 1 - score(y, predicted, sample_weight=weights)


def chosen(each):
    return each.argmax(axis=2) if each.shape[2] > 1 else (each[..., 0] > 0.5).astype(int)


@pytest.mark.parametrize("variant", VARIANTS)
@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("sizes", [(4, 7, 1), (4, 6, 5)])
def test_named_objectives(device, variant, name, sizes):
    X, y, weights, positions, each = problem(sizes, 1031, 5)
    options = {"objective": name, "sample_weight": weights, "device": device, "variant": variant}
    fitness = clnn.SwarmFitness(sizes, X, y, **options)
    expected = [cost(name, y, own, weights) for own in chosen(each)]
    np.testing.assert_allclose(fitness(positions), expected, atol=1e-5)
    assert fitness(positions[0] * np.nan) == np.inf


@given(st.sampled_from(NAMES), st.integers(1, 3), st.integers(3, 300), st.integers(1, 9))
def test_any_shape(name, width, rows, particles):
    X, y, _, positions, each = problem((3, 4, width), rows, particles, seed=rows)
    fitness = clnn.SwarmFitness(
        (3, 4, width), X, np.eye(width)[y] if width > 1 else y, objective=name
    )
    expected = [cost(name, y, own) for own in chosen(each)]
    np.testing.assert_allclose(pickle.loads(pickle.dumps(fitness))(positions), expected, atol=1e-5)


@pytest.mark.parametrize("name", ["error_rate", "f1"])
def test_multilabel(device, name):
    X, _, _, positions, each = problem((4, 6, 5), 200, 3)
    Y = (each[0] > 0.5) ^ (np.random.default_rng(0).random((200, 5)) < 0.1)
    fitness = clnn.SwarmFitness((4, 6, 5), X, Y, objective=name, device=device)
    np.testing.assert_allclose(
        fitness(positions), [cost(name, Y, o > 0.5) for o in each], atol=1e-5
    )


@pytest.mark.parametrize("variant", VARIANTS)
def test_outputs_and_a_function_in_bounded_groups(device, variant, monkeypatch):
    X, y, _, positions, each = problem((4, 6, 3), 333, 7, "softmax")
    monkeypatch.setattr(outputs, "GROUP_BYTES", 3 * each[0].size * 4)
    groups = []

    def missed(targets, found):
        groups.append(len(found))
        return 1 - found[:, np.arange(len(targets)), targets].mean(axis=1)

    options = {"output_activation": "softmax", "device": device, "variant": variant}
    fitness = clnn.SwarmFitness((4, 6, 3), X, y, objective=missed, **options)
    costs = fitness(positions)
    assert groups == [3, 3, 1]
    np.testing.assert_allclose(costs, missed(y, each), atol=1e-6)
    np.testing.assert_allclose(fitness.outputs(positions), each, atol=1e-5)
    np.testing.assert_allclose(fitness.outputs(positions[2]), each[2], atol=1e-5)


@pytest.mark.parametrize("objective", ["f1", lambda y, o: (o.argmax(2) != y).mean(1)])
def test_samples_that_stream(device, objective):
    X, y, _, positions, each = problem((40, 6, 3), 3000, 3)
    small = replace(device, max_buffer=2**18, global_memory=2**20)
    fitness = clnn.SwarmFitness((40, 6, 3), X, y, objective=objective, device=small)
    name = "f1" if objective == "f1" else "error_rate"
    np.testing.assert_allclose(
        fitness(positions), [cost(name, y, o) for o in chosen(each)], atol=1e-5
    )
    np.testing.assert_allclose(fitness.outputs(positions), each, atol=1e-5)


def test_class_numbers_give_the_loss_of_their_one_hot_form():
    X, y, _, positions, _ = problem((4, 6, 5), 99, 3)
    numbers, one_hot = (clnn.SwarmFitness((4, 6, 5), X, Y)(positions) for Y in (y, np.eye(5)[y]))
    np.testing.assert_allclose(numbers, one_hot, rtol=1e-6)
    with pytest.raises(ValueError, match="class numbers from 0 to 4, not 5"):
        clnn.SwarmFitness((4, 6, 5), X, y + 1)


def swarm(kind=clnn.MLPClassifier, **options):
    usual = {"hidden_layer_sizes": 5, "solver": "pso", "alpha": 0, "max_iter": 25}
    return kind(random_state=0, **usual | options)


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("name", NAMES)
def test_a_fit_reports_and_validates_by_its_objective(device, name, classes):
    X, y = blobs(2600, classes=classes)
    rows = np.flatnonzero((y != 1) | (np.arange(2600) % 5 == 0))
    train, held = rows[:-300], rows[-300:]
    model = swarm(objective=name, device=device).fit(X[train], y[train])
    assert model.loss_ == pytest.approx(cost(name, y[train], model.predict(X[train])), abs=1e-5)
    assert model.loss_ < model.loss_curve_[0]
    model.fit(X[train], y[train], X_val=X[held], y_val=y[held])
    best = min(model.validation_loss_curve_)
    assert best == pytest.approx(cost(name, y[held], model.predict(X[held])), abs=1e-5)


@pytest.mark.parametrize("name", ["error_rate", "f1"])
def test_giving_particles_up_changes_no_result(name):
    """A function sees every sample of every particle, and counts are exact."""
    X, y = blobs(2048, classes=2)

    def counted(targets, found):
        said = found[..., 0] > 0.5
        wrong, hits = (said != targets).sum(axis=1), (said & (targets == 1)).sum(axis=1)
        return wrong / (len(targets) if name == "error_rate" else 2 * hits + wrong)

    ours, theirs = (swarm(objective=own).fit(X, y) for own in (name, counted))
    np.testing.assert_allclose(ours.loss_curve_, theirs.loss_curve_, atol=1e-6)


def test_a_regressors_function_sees_its_own_units_and_weights():
    X, _ = blobs(200)
    y, weights = 1000 + 50 * X[:, 0], np.arange(200.0)

    def gain(targets, found, sample_weight):
        return np.average(abs(found - targets)[..., 0], 1, sample_weight) - 100

    model = swarm(clnn.MLPRegressor, objective=gain, scaling="standard").fit(X, y, weights)
    error = metrics.mean_absolute_error(y, model.predict(X), sample_weight=weights)
    assert model.loss_ == pytest.approx(error - 100, abs=1e-3)
    model.set_params(early_stopping=True).fit(X, y, weights)
    assert -100 < min(model.validation_loss_curve_) < -50


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"objective": "accuracy"}, "'objective' parameter"),
        ({"objective": "f1", "solver": "adam"}, "needs solver='pso'"),
        ({"objective": "f1", "kind": clnn.MLPRegressor}, "is for classes"),
        ({"objective": lambda y, o: o.mean()}, "a number for each particle"),
        ({"objective": lambda y, o: o[:, 0, 0] * np.nan}, "no particle"),
        ({"objective": lambda y, o: o[:, 0, 0], "class_weight": "balanced"}, "sample_weight"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(ValueError, match=message):
        swarm(**options).fit(*blobs())
