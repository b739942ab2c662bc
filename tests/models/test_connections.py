"""Networks that are sparse from the start, and their rewiring."""

import pickle
from dataclasses import replace

import numpy as np
import pytest
import scipy.sparse as sp
from sklearn.base import clone

import clnn
from clnn.network.rewiring import Schedule
from clnn.training.judge import Judge
from tests.helpers import assert_close, blobs, flat, needs, press_ctrl_c_at_call
from tests.reference import mlp as reference

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

X, Y = blobs(210, 40)
PATTERN = sp.random(40, 30, 0.2, random_state=0)


def small(**options):
    usual = {"connections": 6, "max_iter": 4, "batch_size": 50, "random_state": 0}
    return clnn.MLPClassifier((30, 21), **usual | options)


def stored(weights):
    return (
        sp.csc_array(
            (np.ones(weights.nnz), weights.indices, weights.indptr), weights.shape
        ).toarray()
        > 0
    )


def assert_same(ours, theirs):
    np.testing.assert_array_equal(flat(ours), flat(theirs))
    for a, b in zip(ours.coefs_[:2], theirs.coefs_[:2], strict=True):
        np.testing.assert_array_equal(a.indices, b.indices)


@pytest.mark.parametrize("count", [1, 6, 25, 99])
def test_each_unit_gets_its_inputs_and_a_scale_to_suit(count):
    model = small(connections=count, max_iter=1, learning_rate_init=1e-12).fit(X, Y)
    for weights in model.coefs_[:2]:
        real = min(count, weights.shape[0])
        assert isinstance(weights, sp.csc_array) and (stored(weights).sum(axis=0) == real).all()
        assert weights.data.std() == pytest.approx(real**-0.5, rel=0.25)
    assert isinstance(model.coefs_[2], np.ndarray)


@pytest.mark.parametrize("solver", ["adam", "lbfgs"])
def test_own_patterns_train_as_the_masked_dense_model(device, solver):
    needs("float64")
    options = {"solver": solver, "dtype": "float64", "device": device, "class_weight": {0: 3}}
    given = [PATTERN, None, np.tri(21, 3, dtype=bool)]
    first = small(connections=given, max_iter=1, **options).fit(X, Y)
    assert (stored(first.coefs_[0]) == (PATTERN.toarray() != 0)).all() and first.coefs_[2].nnz == 60
    start = [
        (sp.csc_array(w).toarray(), b) for w, b in zip(first.coefs_, first.intercepts_, strict=True)
    ]
    options |= {"initial_weights": start, "shuffle": False}
    ours = small(connections=given, **options).fit(X, Y)
    masked = small(connections=None, density=1.0, **options).fit(X, Y)
    assert_close(flat(ours), flat(masked), "float64", 1e4)
    assert_close(ours.predict_proba(X), masked.predict_proba(X), "float64", 1e4)


def test_density_gives_the_same_model_on_the_sparse_kernels(device, monkeypatch, launches):
    model = clnn.MLPClassifier((500, 70), density=0.1, max_iter=10, random_state=0, device=device)
    ours, many = clone(model).fit(X, Y), np.tile(X, (10, 1))
    outputs = ours.predict_proba(many)
    assert ("transpose" if device.family == "cpu" else "sparse_forward") in launches
    monkeypatch.setattr("clnn.network.compression._WEIGHT_DENSITY", 0)
    assert_close(flat(ours), flat(model.fit(X, Y)), "float32", 500)
    assert_close(outputs, model.predict_proba(many), "float32", 500)
    assert [np.count_nonzero(w) for w in ours.coefs_[:2]] == [2000, 3500]
    assert all(type(weights) is np.ndarray for weights in ours.coefs_)


@pytest.mark.parametrize("rule", ["set", "rigl"])
def test_one_rewiring_follows_the_rule(device, rule):
    """At a rate of nearly 0, all that changes a weight is the rewiring before the second batch."""
    needs("float64")
    options = {"device": device, "dtype": "float64", "activation": "tanh", "shuffle": False}
    options |= {"connections": 10, "batch_size": 105, "learning_rate_init": 1e-200, "max_iter": 1}
    before = small(**options).fit(X, Y)
    after = small(**options, rewire=rule, rewire_every=1, rewire_fraction=0.8).fit(X, Y)
    case = reference.Case("float64", "tanh", "softmax", "log_loss", True)
    coefs = [sp.csc_array(weights).toarray() for weights in before.coefs_]
    data = X[105:], Y[105:], np.ones(105)
    gradients = reference.loss_and_gradient(case, coefs, before.intercepts_, *data, 0)[1]
    count = (
        8 if rule == "set" else 2
    )  # two thirds of the way along half a cosine, a quarter is left
    for old, new, gradient in zip(coefs[:2], after.coefs_, gradients, strict=False):
        assert new.has_canonical_format and (stored(new).sum(axis=0) == 10).all()
        stays = abs(old) > np.sort(abs(old), axis=0)[count - 11]
        np.testing.assert_allclose(new.toarray(), old * stays, atol=1e-100)
        grown = stored(new) & ~stays
        assert not (grown & (old != 0)).any()
        if rule == "rigl":
            free = abs(gradient) * (old == 0)
            assert (grown == (free >= np.sort(free, axis=0)[-count])).all()
        else:
            assert grown.any(axis=1).all()


def test_the_schedules():
    assert Schedule("set", 0.3, None, 9).shares(0, 5) == {}
    assert Schedule("set", 0.3, None, 9).shares(5, 5) == {0: 0.3}
    assert Schedule("rigl", 0.3, None, 2).shares(0, 400) == pytest.approx(
        {100: 0.2799, 200: 0.225, 300: 0.15}, abs=1e-4
    )
    assert list(Schedule("rigl", 0.3, None, 2).shares(400, 400)) == [0, 100]


def test_breaks_in_an_epoch_change_nothing_else(device):
    options = {"dropout": 0.3, "device": device}
    plain = small(**options, shuffle=False).fit(X, Y)
    assert_same(
        small(**options, shuffle=False, rewire="rigl", rewire_every=2, rewire_fraction=0).fit(X, Y),
        plain,
    )


@pytest.mark.parametrize("rule", ["set", "rigl"])
def test_rewiring_is_seeded_and_survives_a_checkpoint(device, rule, tmp_path):
    options = {"rewire": rule, "rewire_every": 3, "dropout": 0.1, "early_stopping": True}
    options |= {"connections": [PATTERN, 5], "device": device, "max_iter": 6}
    seen = []
    whole = small(**options, callback=lambda m: seen.append(m.predict_proba(X))).fit(X, Y)
    assert (stored(whole.coefs_[0]) != (PATTERN.toarray() != 0)).any()
    np.testing.assert_array_equal(whole.predict_proba(X), seen[np.argmax(whole.validation_scores_)])
    assert_same(small(**options).fit(X, Y), whole)
    options["checkpoint"] = tmp_path / "checkpoint"
    small(**options, callback=lambda model: model.n_iter_ == 3).fit(X, Y)
    assert_same(small(**options).fit(X, Y), whole)
    with pytest.raises(ValueError, match="made with connections"):
        small(**options | {"connections": [sp.random(40, 30, 0.2, random_state=1), 5]}).fit(X, Y)


def test_rigl_finds_the_inputs_that_matter():
    x = np.random.default_rng(0).normal(size=(2000, 300))
    y, options = x[:, 7] + x[:, 250] > 0, {"connections": 4, "learning_rate_init": 0.01}
    for rule, least, most in ((None, 0, 0.85), ("rigl", 0.95, 1)):
        model = clnn.MLPClassifier(
            8,
            rewire=rule,
            rewire_every=10,
            n_iter_no_change=999,
            max_iter=150,
            random_state=1,
            **options,
        )
        assert least <= model.fit(x, y).score(x, y) <= most


def test_rewiring_above_a_sparse_input(device):
    x = sp.random(210, 900, 0.02, "csr", random_state=0)
    model = small(connections=[None, 6], rewire="rigl", rewire_every=2, device=device)
    assert_close(flat(clone(model).fit(x, Y)), flat(model.fit(x.toarray(), Y)), "float32", 500)


def test_saving_pickling_and_going_on(tmp_path):
    model = small(connections=[PATTERN, 5], rewire="set").fit(X, Y)
    clnn.save(model, tmp_path / "m")
    twins = clnn.load(tmp_path / "m"), pickle.loads(pickle.dumps(model))
    assert_close(
        clnn.SparseNetwork.from_mlp(model).predict_proba(X), model.predict_proba(X), "float32", 50
    )
    assert clnn.SparseNetwork.from_mlp(model, 0.05).predict(X).shape == Y.shape
    model.partial_fit(X, Y)
    for twin in twins:
        assert twin.connections[0].nnz == PATTERN.nnz and twin.connections[1] == 5
        assert_same(twin.partial_fit(X, Y), model)


def test_edits_are_seen_and_checked(device):
    model, twin = small(device=device).fit(X, Y), small(connections=None).fit(X, Y)
    model.predict(X)
    model.coefs_[0].data *= 2
    model.coefs_[1].indices[:6] = [5, 3, 3, 2, 1, 0]
    twin.coefs_, twin.intercepts_ = (
        [sp.csc_array(w).toarray() for w in model.coefs_],
        model.intercepts_,
    )
    assert_close(model.predict_proba(X), twin.predict_proba(X), "float32", 50)
    assert model.partial_fit(X, Y).coefs_[1].nnz == 21 * 6 - 1
    model.coefs_[0].indices[0] = 40
    with pytest.raises(ValueError, match="coefs_ has an index out of range"):
        model.predict(X)


def test_ctrl_c_in_the_first_epoch_leaves_the_first_weights(monkeypatch):
    expected = small(learning_rate_init=1e-30, max_iter=1).fit(X, Y)
    press_ctrl_c_at_call(monkeypatch, Judge, "end_epoch", 1)
    with pytest.warns(UserWarning, match="interrupted"):
        assert_same(small(rewire="set", rewire_every=1).fit(X, Y), expected)


def test_no_dense_copy_is_made(device):
    device = replace(device, max_buffer=2**27)  # where the dense layer would take 3.6 GB
    model = clnn.MLPClassifier(
        (30000, 30000), connections=2, rewire="set", max_iter=2, device=device
    )
    assert model.fit(X[:9], Y[:9]).predict(X[:2]).shape == (2,)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"connections": None, "rewire": "set"}, "rewire needs connections"),
        ({"connections": [None, None], "rewire": "set"}, "no layer sparse"),
        ({"connections": [3]}, "an item for each of the 2 hidden"),
        ({"connections": [PATTERN.T, 3]}, r"shape \(30, 40\).*\(40, 30\)"),
        ({"connections": [0.1, 3]}, "whole number above 0"),
        ({"connections": [sp.csr_array((40, 30)), 3]}, "no stored places"),
        ({"connections": True}, "got True"),
        ({"density": 0.5}, "Set only one"),
        ({"solver": "pso"}, "follows gradients"),
        ({"solver": "lbfgs", "rewire": "set"}, "needs adam"),
        ({"variant": "neuron"}, "variant='auto'"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(ValueError, match=message):
        small(**options).fit(X, Y)


def test_a_dense_model_does_not_go_on_with_connections():
    model = small(connections=None, warm_start=True).fit(X, Y)
    with pytest.raises(ValueError, match="layer 0 is dense"):
        model.set_params(connections=3).fit(X, Y)


@pytest.mark.parametrize("other", [2, None, [None, 6]])
def test_a_sparse_model_does_not_go_on_with_other_connections(other):
    with pytest.raises(ValueError, match="trained with connections=6"):
        small().fit(X, Y).set_params(connections=other).partial_fit(X, Y)


@pytest.mark.parametrize("rule", ["set", "rigl"])
def test_a_loop_of_warm_starts_rewires(rule):
    model = small(rewire=rule, max_iter=1, warm_start=True)
    patterns = {model.fit(X, Y).coefs_[0].indices.tobytes() for _ in range(4)}
    assert len(patterns) == 4
