"""AdamW and the cosine schedule, step by step against their definitions."""

import numpy as np
import pytest

import clnn
from tests.helpers import assert_close, blobs, flat, needs
from tests.reference import mlp as reference

X, Y = blobs(40, 3)
START = [(np.linspace(-1, 1, 12).reshape(3, 4), np.ones(4)), (np.full((4, 1), 0.3), np.zeros(1))]


def model_for(**parameters):
    usual = {"hidden_layer_sizes": 4, "activation": "silu", "initial_weights": START}
    usual |= {"batch_size": 10, "max_iter": 5, "shuffle": False, "dtype": "float64"}
    usual |= {"learning_rate": "cosine", "learning_rate_init": 0.05, "warmup_fraction": 0.2}
    return clnn.MLPRegressor(**usual | {"alpha": 0.3, "momentum": 0} | parameters)


@pytest.mark.parametrize("solver", ["sgd", "adam", "adamw"])
def test_twenty_steps(device, solver):
    needs("float64")
    case = reference.Case("float64", "silu", "identity", "squared_error")
    values = [array for arrays in zip(*START, strict=True) for array in arrays]
    means, squares = [0] * 4, [0] * 4
    shares = [0.25, 0.5, 0.75, 1, *(0.5 + 0.5 * np.cos(np.pi * np.arange(16) / 16))]
    for step, share in enumerate(shares, 1):
        rows, rate = slice((step - 1) % 4 * 10, (step - 1) % 4 * 10 + 10), 0.05 * share
        batch = X[rows], Y[rows, None], np.ones(10), 0 if solver == "adamw" else 0.3
        _, gradients = reference.loss_and_gradient(case, values[:2], values[2:], *batch)
        for n, gradient in enumerate(gradients):
            means[n] = 0.9 * means[n] + 0.1 * gradient
            squares[n] = 0.999 * squares[n] + 0.001 * gradient**2
            adam = (
                np.sqrt(1 - 0.999**step) / (1 - 0.9**step) * means[n] / (squares[n] ** 0.5 + 1e-8)
            )
            decay = 0.3 * values[n] * (solver == "adamw" and n < 2)
            values[n] = values[n] - rate * (decay + (gradient if solver == "sgd" else adam))
    model = model_for(solver=solver, device=device).fit(X, Y)
    assert_close(flat(model), flat([values]), "float64", 1000)


def test_partial_fit_follows_the_cosine_to_its_end_and_no_further():
    model = model_for(dtype="float32")
    for _ in range(5):
        model.partial_fit(X, Y)
    np.testing.assert_array_equal(flat(model), flat(model_for(dtype="float32").fit(X, Y)))
    with pytest.raises(ValueError, match="has fallen to 0"):
        model.partial_fit(X, Y)


@pytest.mark.parametrize("solver", ["rprop", "lbfgs", "pso"])
def test_a_solver_without_a_rate_refuses_it(solver):
    with pytest.raises(ValueError, match="Use adam, adamw, sgd or es"):
        model_for(solver=solver).fit(X, Y)


def test_chunks_of_any_size_each_take_one_call_of_the_cosine():
    model = model_for(dtype="float32", solver="sgd")
    for rows in (40, 40, 10, 40, 10):
        model.partial_fit(X[:rows], Y[:rows])
    with pytest.raises(ValueError, match="has fallen to 0"):
        model.partial_fit(X, Y)


@pytest.mark.parametrize(("validation", "epochs"), [({}, 23), ({"X_val": X, "y_val": Y}, 22)])
def test_patience_is_not_spent_in_the_warm_up(validation, epochs):
    model = model_for(dtype="float32", max_iter=100, tol=100, n_iter_no_change=2)
    assert model.fit(X, Y, **validation).n_iter_ == epochs
