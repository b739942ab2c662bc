from dataclasses import replace

import numpy as np
import pytest
import scipy.sparse
from sklearn.exceptions import NotFittedError

import clnn
from tests.helpers import blobs, flat

X, Y = blobs()


def with_value(value, array=X):
    changed = array.astype(float)
    changed.flat[5] = value
    return changed


def refuses(message):
    return pytest.raises(ValueError, match=message, check=lambda e: isinstance(e, clnn.ClnnError))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"X": with_value(np.nan)}, "X contains NaN"),
        ({"X": with_value(-np.inf)}, "X contains infinity"),
        ({"X": with_value(1e300)}, "too large for dtype"),
        ({"X": scipy.sparse.csr_array(with_value(np.nan))}, "X contains NaN"),
        ({"X": X[:, 0]}, "Expected 2D array"),
        ({"X": X[:0], "y": Y[:0]}, "0 sample"),
        ({"y": Y[1:]}, "inconsistent numbers of samples"),
        ({"y": with_value(np.nan, Y)}, "y contains NaN"),
        ({"y": X[:, 0]}, "use MLPRegressor"),
        ({"y": np.column_stack([Y, Y])}, "only 0 and 1"),
        ({"y": 2 * (X[:, :2] > 0)}, "only 0 and 1, not 2"),
        ({"X": [[None, 1]] * len(Y)}, "X contains NaN"),
        ({"sample_weight": np.ones(3)}, r"shape \(3,\)"),
        ({"sample_weight": with_value(-1, Y)}, "negative in row 5"),
        ({"sample_weight": 0 * Y}, "at least one non-zero"),
        ({"X_val": X}, "given together"),
        ({"X_val": X[:, 1:], "y_val": Y}, "In X_val.*6 features"),
        ({"X_val": with_value(np.nan), "y_val": Y}, "In X_val.*NaN"),
        ({"X_val": X, "y_val": Y + 1}, "In X_val.*classes not in"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_data_leaves_the_model_as_it_was(arguments, message):
    model = clnn.MLPClassifier(3, max_iter=1).fit(X[:, :2], Y % 2)
    before = model.predict_proba(X[:, :2])
    with refuses(message):
        model.fit(**{"X": X, "y": Y} | arguments)
    np.testing.assert_array_equal(model.predict_proba(X[:, :2]), before)


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"hidden_layer_sizes": (4, 0)}, "hidden_layer_sizes must be > 0"),
        ({"hidden_layer_sizes": (2.5,)}, "whole numbers"),
        ({"hidden_layer_sizes": (10**6, 10**6)}, "The network needs"),
        ({"activation": "swish"}, "'activation' parameter"),
        ({"solver": "newton"}, "'solver' parameter"),
        ({"variant": "cpu"}, "'variant' parameter"),
        ({"dropout": 1}, "'dropout' parameter"),
        ({"learning_rate_init": np.nan}, "'learning_rate_init' parameter"),
        ({"dtype": np.int32}, "float32 or float64"),
        ({"dropout": 0.1, "solver": "lbfgs"}, "dropout makes the loss random"),
        ({"class_weight": {"0": 2}}, r"class_weight names \['0'\]"),
        ({"class_weight": {0: -2}}, "must not be negative"),
        ({"early_stopping": True, "validation_fraction": 0.001}, "too small"),
        ({"device": "abacus"}, "matches no device"),
    ],
    ids=str,
)
def test_bad_parameters(parameters, message):
    model = clnn.MLPClassifier(**parameters)
    with refuses(message):
        model.fit(X, Y)
    with pytest.raises(NotFittedError):
        model.predict(X)


def test_float64_needs_fp64():
    with refuses("no float64"):
        clnn.MLPClassifier(dtype="float64", device=replace(clnn.get_device(), fp64=False)).fit(X, Y)


def test_going_on_with_other_classes_or_shapes():
    with refuses("classes must be passed"):
        clnn.MLPClassifier().partial_fit(X, Y)
    with refuses("needs all the data"):
        clnn.MLPClassifier(class_weight="balanced").partial_fit(X, Y, classes=Y)
    model = clnn.MLPClassifier(3, warm_start=True, max_iter=1).fit(X, Y)
    with refuses("same classes"):
        model.fit(X, Y % 2)
    with refuses("classes not in"):
        model.partial_fit(X, Y + 1)
    with refuses(r"\(7, 3, 3\) units and cannot go on with \(7, 4, 3\)"):
        model.set_params(hidden_layer_sizes=4).fit(X, Y)
    model.coefs_[0] = model.coefs_[0][1:]
    with refuses("coefs_ has shapes"):
        model.predict(X)


def test_bad_regression_targets():
    with refuses("y >= 0"):
        clnn.MLPRegressor("poisson").fit(X, -Y)
    with refuses("y must hold numbers"):
        clnn.MLPRegressor().fit(X, np.array(list("abc"))[Y])
    with refuses("y has 2 columns"):
        clnn.MLPRegressor().partial_fit(X, Y).partial_fit(X, X[:, :2])


def test_a_sparse_index_out_of_range_never_reaches_a_kernel():
    broken = scipy.sparse.csr_array(X)
    broken.indices[-1] = 10**6
    with refuses("indices must be < 7"):
        clnn.MLPClassifier().fit(broken, Y)


@pytest.mark.parametrize("variant", ["fused", "gemm", "sample", "neuron"])
def test_divergence_says_what_to_do(device, variant):
    model = clnn.MLPRegressor(
        hidden_layer_sizes=5,
        solver="sgd",
        warm_start=True,
        max_iter=2,
        device=device,
        variant=variant,
    )
    before = flat(model.set_params(random_state=0, batch_size=8).fit(X[:40], Y[:40]))
    with refuses(r"diverged in epoch 1.*Scale.*lower learning_rate_init"):
        model.set_params(learning_rate_init=1e6).fit(1e4 * X[:40], 1e8 * Y[:40])
    np.testing.assert_array_equal(flat(model), before)


def test_lbfgs_on_targets_beyond_float32():
    with refuses("diverged"):
        clnn.MLPRegressor(solver="lbfgs").fit(X, 1e30 * Y)


def test_an_overflowing_prediction_is_no_answer():
    model = clnn.MLPClassifier(max_iter=1).fit(X, Y)
    model.coefs_[0] *= 1e10
    with refuses("row 1 of X overflow"):
        model.predict([X[0], np.full(7, 1e38)])


def test_parameters_changed_after_a_fit():
    model = clnn.MLPClassifier(loss="squared_error", warm_start=True, learning_rate_init=0.02).fit(
        X, Y
    )
    before = model.predict_proba(X)
    np.testing.assert_array_equal(model.set_params(loss="log_loss").predict_proba(X), before)
    assert model.fit(X, Y).n_iter_ > 10  # the best squared error is no mark for the log loss
    with refuses("trained with scaling=None"):
        model.set_params(scaling="minmax").fit(X, Y)
    scaled = clnn.MLPRegressor(scaling="standard", warm_start=True, max_iter=1).fit(X, Y)
    with refuses("scaled for identity outputs"):
        scaled.set_params(loss="poisson").fit(X, Y)
    with refuses("X contains NaN"):
        scaled.predict([[None] * 7])


def test_an_overflowing_validation_loss_is_named():
    with refuses("validation loss is not finite"):
        clnn.MLPRegressor().fit(X, Y, X_val=X, y_val=1e30 * Y)
