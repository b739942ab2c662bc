"""Ways in which programs use scikit-learn's estimators, beyond fit and predict."""

import ast
import pickle
import warnings

import numpy as np
import pytest
from scipy.special import log_expit, log_softmax
from sklearn import neural_network
from sklearn.base import clone
from sklearn.exceptions import NotFittedError

import clnn
from tests.helpers import ROOT, assert_close, blobs, flat

X, Y = blobs()
CHANCES = 1 / (1 + np.exp(-X))
TARGETS = {"binary": Y > 0, "classes": np.array(list("abc"))[Y], "labels": np.eye(3, dtype=int)[Y]}


@pytest.mark.parametrize(
    ("kind", "fixed"),
    [
        (clnn.MLPClassifier, {"max_iter": 3, "hidden_layer_sizes": 4}),
        (clnn.MLPRegressor, {"max_iter": 3, "hidden_layer_sizes": 4}),
        (clnn.BernoulliRBM, {"n_components": 4}),
        (clnn.GaussianRBM, {"n_components": 4}),
        (clnn.RBMStack, {"layer_sizes": (4, 3), "n_iter": 2}),
    ],
)
def test_a_subclass_with_its_own_parameters(kind, fixed, tmp_path):
    class Own(kind):
        def __init__(self, seed=0, note="x"):
            super().__init__(random_state=seed, **fixed)
            self.seed, self.note = seed, note

    def answer(model):
        return (model.transform if hasattr(model, "transform") else model.predict)(CHANCES)

    model = clone(Own(seed=5)).fit(CHANCES, Y)
    expected = answer(kind(random_state=5, **fixed).fit(CHANCES, Y))
    assert model.get_params() == {"seed": 5, "note": "x"}
    clnn.save(model, tmp_path / "m")
    for same in (model, clnn.load(tmp_path / "m")):
        np.testing.assert_array_equal(answer(same), expected)
    if hasattr(model, "predict"):
        assert_close(clnn.SparseNetwork.from_mlp(model).predict(CHANCES), expected, "f", 50)
    model.batch_size = -1
    with pytest.raises(ValueError, match="'batch_size' parameter of Own"):
        model.fit(CHANCES, Y)


class Bare(clnn.MLPClassifier):
    def __init__(self):
        vars(self).update(neural_network.MLPClassifier(max_iter=2, random_state=0).get_params())


class Xor(clnn.SwarmFitness):
    def __init__(self, name):
        super().__init__((2, 1), [[0, 0], [0, 1]], [0, 1])
        self.name = name


def test_subclasses_that_pickle():
    model = pickle.loads(pickle.dumps(Bare().fit(X, Y)))
    assert (flat(model) == flat(clnn.MLPClassifier(max_iter=2, random_state=0).fit(X, Y))).all()
    fitness = pickle.loads(pickle.dumps(Xor("x")))
    assert fitness.name == "x" and fitness([0, 0, 0]) == pytest.approx(0.25)


def by_hand(theirs, without=()):
    ours = getattr(clnn, type(theirs).__name__)(**theirs.get_params())
    for name, value in vars(theirs).items():
        if name.endswith("_") and not name.startswith("_") and name not in without:
            setattr(ours, name, value)
    return ours


@pytest.mark.parametrize("without", [(), ("n_features_in_", "n_outputs_", "loss_curve_", "t_")])
@pytest.mark.parametrize("target", [*TARGETS, "squared_error", "poisson"])
def test_fitted_attributes_that_are_set_by_hand(target, without, tmp_path):
    options = {"hidden_layer_sizes": 5, "max_iter": 30, "random_state": 0}
    if target in TARGETS:
        theirs, y = neural_network.MLPClassifier(**options), TARGETS[target]
    else:
        theirs, y = neural_network.MLPRegressor(target, **options), Y
    ours = by_hand(theirs.fit(X, y), without)
    clnn.save(ours, tmp_path / "m")
    method = "predict_proba" if target in TARGETS else "predict"
    for model in (ours, clnn.load(tmp_path / "m"), clnn.SparseNetwork.from_mlp(ours)):
        assert_close(getattr(model, method)(X), getattr(theirs, method)(X), "float32", 50)
        assert model.score(X, y) == pytest.approx(theirs.score(X, y), abs=1e-5)
    moved = np.abs(flat(ours.partial_fit(X, y)) - flat(theirs)).max()
    assert moved == pytest.approx(ours.learning_rate_init, rel=0.01)  # Adam's first step


def test_attributes_that_are_missing_or_do_not_fit_are_named():
    theirs = neural_network.MLPClassifier(5, max_iter=1).fit(X, Y)
    for name in ("classes_", "out_activation_", "intercepts_"):
        with pytest.raises(NotFittedError, match=f"has no {name}"):
            by_hand(theirs, [name]).predict(X)
    theirs.classes_ = np.arange(4)
    with pytest.raises(ValueError, match="4 classes_ do not suit 3 outputs"):
        by_hand(theirs).predict(X)


def test_a_stack_of_machines_that_are_set_by_hand():
    first = clnn.GaussianRBM(4, n_iter=1).fit(100 * X)
    second = clnn.BernoulliRBM(2, n_iter=1).fit(first.transform(100 * X))
    stack = clnn.RBMStack()
    stack.rbms_ = [first, second]
    assert_close(stack.transform(100 * X), second.transform(first.transform(100 * X)), "f", 20)


@pytest.mark.parametrize("target", TARGETS)
def test_probabilities_keep_their_small_side(device, target):
    outputs = 1 if target == "binary" else 3
    logits = np.array(
        [[-300, 0, 2], [-30, 18, 0], [0, 0, 0], [18, 24, -3], [30, 1, 2], [300, 0, 9]]
    )
    logits = logits[:, :outputs].astype(float)
    model = clnn.MLPClassifier((), max_iter=1, device=device).fit(X[:, :outputs], TARGETS[target])
    model.coefs_[0][:], model.intercepts_[0][:] = np.eye(outputs), 0
    sides = np.hstack([-logits, logits]) if target == "binary" else logits
    expected = log_softmax(sides, axis=1) if target == "classes" else log_expit(sides)
    np.testing.assert_allclose(model.predict_log_proba(logits), expected, rtol=1e-5, atol=1e-15)
    np.testing.assert_allclose(model.predict_proba(logits), np.exp(expected), rtol=1e-4)


@pytest.mark.parametrize("unit", [1e-300, 1e-40, 1e38, 1e300])
@pytest.mark.parametrize("solver", ["adam", "sgd", "rprop", "lbfgs", "pso"])
def test_only_the_ratios_of_weights_and_penalty_matter(solver, unit):
    weights = 1.0 + np.arange(len(X)) % 4
    options = {"solver": solver, "max_iter": 4, "batch_size": 32, "random_state": 0}
    plain, scaled = (
        clnn.MLPClassifier(5, alpha=0.1 * size, **options).fit(X, Y, weights * size)
        for size in (1, unit)
    )
    assert_close(flat(scaled), flat(plain), "float32", 500)
    assert_close(scaled.loss_curve_, plain.loss_curve_, "float32", 50)
    fitness = [clnn.SwarmFitness((7, 1), X, Y, sample_weight=weights * size) for size in (1, unit)]
    assert fitness[1](np.ones(8)) == pytest.approx(fitness[0](np.ones(8)))


def test_likelihoods_over_hundreds_of_decades_train():
    weights = np.where(np.arange(len(X)) < 30, 1e-20, 10.0 ** -np.linspace(40, 300, len(X)))
    model = clnn.MLPClassifier(alpha=0, batch_size=3, max_iter=40, random_state=0)
    assert model.fit(X, Y, weights).score(X[:30], Y[:30]) == 1


def test_a_penalty_that_outweighs_tiny_weights_is_named():
    with pytest.warns(UserWarning, match="penalty outweighs the data"):
        clnn.MLPClassifier(max_iter=1).fit(X, Y, np.full(len(X), 1e-12))
    with pytest.raises(ValueError, match="penalty outweighs the data"):
        clnn.MLPClassifier(max_iter=1).fit(X, Y, np.full(len(X), 1e-40))


def changing(after, **changes):
    return lambda model: model.n_iter_ == after and not model.set_params(**changes)


@pytest.mark.parametrize(
    ("solver", "changes"),
    [
        ("adam", {"learning_rate_init": 0.05}),
        ("adam", {"alpha": 3.0, "beta_1": 0.5}),
        ("sgd", {"learning_rate_init": 0.05, "momentum": 0.2}),
        ("rprop", {"alpha": 30.0}),
        ("pso", {"inertia": 0.1, "neighborhood": "ring"}),
    ],
)
def test_a_callback_changes_the_very_next_epoch(device, solver, changes):
    options = {"solver": solver, "shuffle": False, "batch_size": 40, "random_state": 0}
    stepped = clnn.MLPRegressor(hidden_layer_sizes=5, device=device, **options)
    steered = clone(stepped).set_params(max_iter=6, callback=changing(2, **changes)).fit(X, Y)
    unchanged = clone(stepped).set_params(max_iter=6).fit(X, Y)
    for epoch in range(6):
        stepped.set_params(**changes if epoch == 2 else {}).partial_fit(X, Y)
    assert_close(flat(steered), flat(stepped), "float32", 20)
    assert np.abs(flat(steered) - flat(unchanged)).max() > 1e-3


def test_a_callback_moves_the_end_and_keeps_the_order_of_rows():
    whole = clnn.MLPClassifier(5, max_iter=7, batch_size=40, random_state=0).fit(X, Y)
    for most in (3, 50):
        model = clone(whole).set_params(max_iter=most, callback=changing(3, max_iter=7)).fit(X, Y)
        np.testing.assert_array_equal(flat(model), flat(whole))


def test_a_callback_scales_an_adaptive_rate():
    options = {"solver": "sgd", "max_iter": 5, "callback": changing(2, learning_rate_init=0.1)}
    constant, adaptive = (
        clnn.MLPClassifier(5, learning_rate=rule, random_state=0, **options).fit(X, Y)
        for rule in ("constant", "adaptive")
    )
    assert_close(flat(adaptive), flat(constant), "float32", 5)


def test_what_a_callback_cannot_change_is_named():
    with pytest.warns(UserWarning, match="changed batch_size, which takes effect only in the next"):
        clnn.MLPClassifier(max_iter=3, callback=changing(1, batch_size=7)).fit(X, Y)
    with pytest.raises(ValueError, match="'learning_rate_init' parameter"):
        clnn.MLPClassifier(max_iter=3, callback=changing(1, learning_rate_init=-1)).fit(X, Y)
    with warnings.catch_warnings():
        warnings.filterwarnings("error", "The callback")
        clnn.MLPClassifier(max_iter=3, callback=changing(1, batch_size="auto")).fit(X, Y)


def test_one_module_imports_scikit_learns_private_ones():
    importers = {
        path.name
        for path in ROOT.glob("clnn/**/*.py")
        for node in ast.walk(ast.parse(path.read_text()))
        if isinstance(node, ast.ImportFrom) and node.module.startswith("sklearn")
        for name in node.names
        if "._" in f"{node.module}.{name.name}" and name.name != "_safe_indexing"  # documented
    }
    assert importers == {"sklearn_private.py"}


def test_a_model_agrees_with_its_copy_after_a_callback_has_set_the_activation():
    with pytest.warns(UserWarning, match="changed activation"):
        model = clnn.MLPClassifier(8, max_iter=3, callback=changing(1, activation="tanh")).fit(X, Y)
    pickled = pickle.loads(pickle.dumps(model.set_params(callback=None)))
    assert_close(model.predict_proba(X), pickled.predict_proba(X), "float32", 20)


def test_a_tabular_scorer_is_given_the_subclass():
    class Own(clnn.TabularRegressor):
        def predict_proba(self, X):
            return self.predict(X) > 0

    def scorer(model, X, y):
        return np.mean(model.predict_proba(X) == (y > 0))

    assert Own(n_estimators=1, max_iter=2, scoring=scorer).fit(X, X[:, 0]).n_iter_ == 2
