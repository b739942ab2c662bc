import pickle

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.datasets import load_digits
from sklearn.exceptions import NotFittedError

import clnn
from clnn.rbm import solver as contrastive
from clnn.runtime.queue import Queue
from experiments.patterns import stored_and_damaged
from tests.reference import rbm as reference

DIGITS, Y = load_digits(return_X_y=True)
X = DIGITS / 16


def machines(stack):
    return [(m.components_, m.intercept_hidden_, m.intercept_visible_) for m in stack.rbms_]


def small(visible="bernoulli", **parameters):
    return clnn.RBMStack((20, 70, 5), visible=visible, n_iter=2, random_state=0, **parameters)


@pytest.mark.parametrize("visible", ["bernoulli", "gaussian"])
def test_each_layer_is_a_machine_trained_on_the_one_below(device, visible, same_rounding):
    rows = X[:203].astype("f")
    stack = small(visible, momentum=0.3, device=device).fit(rows)
    for rbm in stack.rbms_:
        alone = clone(rbm).fit(rows)
        np.testing.assert_array_equal(rbm.components_, alone.components_)
        rows = alone.transform(rows)
    np.testing.assert_array_equal(stack.transform(X[:203].astype("f")), rows)


@pytest.mark.parametrize("visible", ["bernoulli", "gaussian"])
def test_reconstruct_runs_up_and_down(device, visible):
    data = X[:99, 2:6]
    stack, gaussian = small(visible, device=device).fit(data), visible == "gaussian"
    shift, scale = (data.mean(0), data.std(0)) if gaussian else (0, 1)
    rows = (data - shift) / scale
    for machine in machines(stack):
        rows = reference.up(machine, rows)
    for number, machine in reversed(list(enumerate(machines(stack)))):
        rows = reference.down(machine, rows, gaussian and not number)
    np.testing.assert_allclose(stack.reconstruct(data), rows * scale + shift, atol=1e-6)


def test_activations_never_come_to_the_host(device, monkeypatch):
    sizes = []
    for name in ("read_later", "share", "write"):
        original = getattr(Queue, name)

        def noted(queue, *arguments, original=original):
            sizes.append(arguments[-1].size)
            return original(queue, *arguments)

        monkeypatch.setattr(Queue, name, noted)
    clnn.RBMStack((30, 30), n_iter=1, batch_size=64, device=device).fit(X)
    assert [size for size in sizes if size >= 30 * len(X)] == [X.size]


def test_six_layers_restore_damaged_patterns():
    stored, (damaged,) = stored_and_damaged(20, 100, 0.1, 1, seed=0)
    assert (damaged != stored).sum(axis=1).tolist() == [10] * 20
    stack = clnn.RBMStack((90, 80, 70, 60, 50, 40), n_iter=1200, random_state=0).fit(stored)
    assert (stack.reconstruct(damaged).round() == stored).mean() >= 0.99


def test_auto_epochs():
    for rows, epochs in ((1797, 10), (100, 40)):
        stack = clnn.RBMStack(2, batch_size=1).fit(X[:rows, :3])
        assert stack.rbms_[0].n_iter_ == epochs


@pytest.mark.parametrize("visible", ["bernoulli", "gaussian"])
def test_the_classifier_starts_from_the_stack(visible, tmp_path):
    stack = small(visible).fit(X)
    still = stack.to_classifier(solver="sgd", learning_rate_init=1e-30, max_iter=1)
    model = clone(still).fit(X, Y)
    for layer, (components, hidden, _) in enumerate(machines(stack)):
        np.testing.assert_array_equal(model.coefs_[layer], components.T)
        np.testing.assert_array_equal(model.intercepts_[layer], hidden)
    sums = stack.transform(X) @ model.coefs_[-1] + model.intercepts_[-1]
    expected = np.exp(sums) / np.exp(sums).sum(axis=1, keepdims=True)
    np.testing.assert_allclose(model.predict_proba(X), expected, atol=1e-5)
    clnn.save(model, tmp_path / "model.clnn")
    np.testing.assert_equal(
        clnn.load(tmp_path / "model.clnn").initial_weights, still.initial_weights
    )


def test_pretraining_helps_a_deep_logistic_network():
    stack = clnn.RBMStack((64,) * 4, random_state=0).fit(X[:1400])
    model = stack.to_classifier(max_iter=30, batch_size=50)
    cold = clone(model).set_params(initial_weights=None)
    warm, cold = (m.fit(X[:1400], Y[:1400]).score(X[1400:], Y[1400:]) for m in (model, cold))
    assert warm > 0.8 > cold


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ([(np.zeros((64, 4)), np.zeros(4))], r"\(64, 4\).*\(64, 3\)"),
        ([np.zeros((64, 3))], r"initial_weights\[0\] must be a pair"),
        ([(np.full((64, 3), np.nan), np.zeros(3))], "finite"),
    ],
)
def test_bad_initial_weights(given, message):
    with pytest.raises(ValueError, match=message):
        clnn.MLPRegressor(hidden_layer_sizes=3, initial_weights=given).fit(X, Y)


@pytest.mark.parametrize("visible", ["bernoulli", "gaussian"])
def test_save_load_and_pickle(visible, tmp_path):
    stack = small(visible, momentum=0.5).fit(X[:50])
    clnn.save(stack, tmp_path / "stack.clnn")
    for copy in (clnn.load(tmp_path / "stack.clnn"), pickle.loads(pickle.dumps(stack))):
        assert copy.get_params() == stack.get_params()
        assert [m.error_curve_ for m in copy.rbms_] == [m.error_curve_ for m in stack.rbms_]
        np.testing.assert_array_equal(copy.reconstruct(X), stack.reconstruct(X))


def test_bad_stacks():
    for sizes, message in (((), "at least one layer"), ((4, 0), "layer_sizes must be > 0")):
        with pytest.raises(ValueError, match=message):
            clnn.RBMStack(sizes).fit(X)
    with pytest.raises(NotFittedError):
        clnn.RBMStack().to_classifier()
    stack = small().fit(X[:20])
    del stack.rbms_[1]
    with pytest.raises(ValueError, match="do not stack"):
        stack.transform(X)


def test_ctrl_c_keeps_the_finished_layers(monkeypatch):
    whole = small().fit(X[:50])

    def interrupted(*arguments):
        raise KeyboardInterrupt

    monkeypatch.setattr(contrastive, "next_layer", interrupted)
    with pytest.warns(UserWarning, match="interrupted by user, in layer 2"):
        stack = small().fit(X[:50])
    assert [rbm.n_iter_ for rbm in stack.rbms_] == [2, 0, 0]
    np.testing.assert_equal(machines(stack)[0], machines(whole)[0])
