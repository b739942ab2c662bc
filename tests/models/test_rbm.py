"""BernoulliRBM and GaussianRBM, as a user meets them."""

import inspect
import pickle
import re

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import scipy.stats
from sklearn import neural_network
from sklearn.base import clone
from sklearn.datasets import load_digits, load_wine
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks

import clnn
from clnn.runtime import program
from clnn.runtime.queue import Queue
from tests.helpers import press_ctrl_c_at_call
from tests.reference import rbm as reference

DIGITS, LABELS = load_digits(return_X_y=True)
X = (DIGITS / 16)[:205]
WEIGHTS = ("components_", "intercept_hidden_", "intercept_visible_")
KINDS = ["BernoulliRBM", "GaussianRBM"]


def weights(model):
    return [getattr(model, name) for name in WEIGHTS]


def by_hand(kind, arrays, **parameters):
    model = kind(len(arrays[1]), **parameters)
    vars(model).update(zip(WEIGHTS, arrays, strict=True))
    return model


def excused(model):
    """As scikit-learn's own is: its score_samples flips a random feature of each row."""
    names = ("check_methods_subset_invariance", "check_methods_sample_order_invariance")
    return dict.fromkeys(names * isinstance(model, clnn.BernoulliRBM), "random by design")


@pytest.mark.filterwarnings("ignore:Bernoulli units take")
@parametrize_with_checks(
    [clnn.BernoulliRBM(), clnn.GaussianRBM(), clnn.RBMStack((8, 4), n_iter=3)],
    expected_failed_checks=excused,
)
def test_estimator_checks(estimator, check):
    check(estimator)


def test_same_parameters_start_and_attributes():
    ours, theirs = (inspect.signature(m.BernoulliRBM).parameters for m in (clnn, neural_network))
    for own, other in zip(ours.values(), theirs.values(), strict=False):
        assert (own.name, own.default, own.kind) == (other.name, other.default, other.kind)
    for data in (X, X.astype("f"), X > 0.5):
        ours, theirs = (
            m.BernoulliRBM(7, n_iter=0, random_state=3).fit(data) for m in (clnn, neural_network)
        )
        for name in (*WEIGHTS, "h_samples_", "n_features_in_"):
            np.testing.assert_array_equal(getattr(ours, name), getattr(theirs, name), strict=True)
        assert list(ours.get_feature_names_out()) == list(theirs.get_feature_names_out())


@pytest.mark.parametrize("form", [np.asarray, scipy.sparse.csc_matrix])
def test_same_answers_from_the_same_weights(device, form):
    theirs = neural_network.BernoulliRBM(40, n_iter=5, random_state=0).fit(X)
    ours = by_hand(clnn.BernoulliRBM, weights(theirs), random_state=0, device=device)
    np.testing.assert_allclose(ours.transform(form(X)), theirs.transform(X), atol=1e-6)
    np.testing.assert_allclose(ours.score_samples(form(X)), theirs.score_samples(X), rtol=1e-4)
    assert ours.gibbs(form(X)).dtype == bool
    assert ours.gibbs(X[0]).shape == theirs.gibbs(X[0]).shape


def test_learns_as_well_as_scikit_learn():
    data = 1.0 * (DIGITS > 8)

    def likelihood(module, seed):
        model = module.BernoulliRBM(12, learning_rate=0.03, random_state=seed).fit(data)
        return reference.log_likelihood(weights(model), data).mean()

    ours, theirs = (np.mean([likelihood(m, s) for s in range(3)]) for m in (clnn, neural_network))
    assert ours > 1.02 * theirs


def test_features_for_a_pipeline():
    def accuracy(module):
        machine = module.BernoulliRBM(100, learning_rate=0.06, random_state=0)
        pipeline = make_pipeline(machine, LogisticRegression(C=100, max_iter=500))
        return pipeline.fit(DIGITS[:1400] / 16, LABELS[:1400]).score(
            DIGITS[1400:] / 16, LABELS[1400:]
        )

    assert accuracy(clnn) > accuracy(neural_network) - 0.03


@pytest.mark.parametrize("options", [{}, {"persistent": False, "gibbs_steps": 3, "momentum": 0.5}])
@pytest.mark.parametrize("name", KINDS)
def test_the_exact_likelihood_rises(device, name, options):
    random, gaussian = np.random.default_rng(0), name == "GaussianRBM"
    centres = (random.random((3, 10)) < 0.5)[random.integers(3, size=200)]
    noisy = 4 * centres + random.normal(size=centres.shape)
    data = noisy - 2 if gaussian else 1.0 * (centres ^ (random.random(centres.shape) < 0.03))
    options = options | ({"scaling": None, "learning_rate": 0.02} if gaussian else {})
    model = getattr(clnn, name)(5, n_iter=0, random_state=0, device=device, **options)
    curve = []
    for model.n_iter in (0, 6, 40):
        curve.append(reference.log_likelihood(weights(model.fit(data)), data, gaussian).mean())
    assert curve[0] < curve[1] < curve[2]
    assert curve[2] > curve[0] + 3


def test_the_samplers_frequencies(device):
    random = np.random.default_rng(0)
    machine = [random.normal(size=shape) for shape in ((3, 4), 3, 4)]
    model = by_hand(clnn.BernoulliRBM, machine, random_state=0, device=device)
    visible, hidden, rows = reference.states(4), reference.states(3), 40_000

    def chances(states, means):
        return np.where(states[None], means[:, None], 1 - means[:, None]).prod(axis=2)

    one_step = chances(hidden, reference.up(machine, visible)) @ chances(
        visible, reference.down(machine, hidden)
    )
    at_rest = np.exp(reference.log_likelihood(machine, visible))
    for steps, expected in ((1, one_step[5]), (25, at_rest)):
        drawn = model.gibbs(np.tile(visible[5], (rows, 1)), steps)
        counts = np.bincount(drawn @ [8, 4, 2, 1], minlength=16)
        assert scipy.stats.chisquare(counts, rows * expected).pvalue > 1e-3


def test_every_place_is_fair_from_call_to_call(device):
    model = by_hand(clnn.BernoulliRBM, [np.zeros((1, 3)), [0], [0, 0, 0]], random_state=0)
    model.device = device
    drawn = np.array([model.gibbs(np.zeros((2, 3))).ravel() for _ in range(400)])
    assert np.abs(drawn.mean(axis=0) - 0.5).max() < 0.1
    assert np.abs(np.corrcoef(drawn.T) - np.eye(6)).max() < 0.2


def test_gaussian_units_draw_normal_noise(device):
    machine = [np.zeros((2, 3)), np.zeros(2), np.array([-1.0, 0, 5])]
    model = by_hand(clnn.GaussianRBM, machine, random_state=0, device=device)
    noise = model.gibbs(np.zeros((20_000, 3))) - machine[2]
    assert scipy.stats.kstest(noise.ravel(), "norm").pvalue > 1e-3
    assert np.abs(np.corrcoef(noise.T) - np.eye(3)).max() < 0.03


@pytest.mark.parametrize("units", [8, 256, 1024])
def test_gaussian_defaults_suit_raw_data(units):
    data = load_wine().data
    model = clnn.GaussianRBM(units, n_iter=150, random_state=0).fit(data)
    error = (((model.reconstruct(data) - data) / data.std(axis=0)) ** 2).mean()
    assert model.error_curve_[-1] == pytest.approx(error, rel=1e-3)
    assert min(model.error_curve_) < 0.8
    shuffled = np.random.default_rng(0).permuted(data, axis=0)
    assert model.score_samples(data).mean() > model.score_samples(shuffled).mean()


@pytest.mark.parametrize("name", KINDS)
def test_partial_fit_and_files_go_on_where_fit_would(device, name, tmp_path):
    options = {"momentum": 0.5, "weight_decay": 0.01, "random_state": 1, "device": device}
    frame = pd.DataFrame(X).add_prefix("pixel")
    whole = getattr(clnn, name)(9, n_iter=3, **options).fit(frame)
    model = getattr(clnn, name)(9, **options).partial_fit(frame)
    clnn.save(model, tmp_path / "model.clnn")
    model = clnn.load(tmp_path / "model.clnn").set_params(device=device).partial_fit(frame)
    model = pickle.loads(pickle.dumps(model)).partial_fit(frame)
    np.testing.assert_equal(weights(model), weights(whole))
    assert model.error_curve_ == whole.error_curve_
    assert list(model.feature_names_in_) == list(frame)
    np.testing.assert_array_equal(model.gibbs(frame), whole.gibbs(frame))


def test_partial_fit_with_another_batch_size_or_shape():
    model = clnn.BernoulliRBM(9).partial_fit(X)
    assert model.set_params(batch_size=70).partial_fit(X).h_samples_.shape == (70, 9)
    with pytest.raises(ValueError, match="9 hidden and 64 visible units"):
        model.set_params(n_components=4).partial_fit(X)


def test_the_last_short_batch_is_used(device):
    changed = np.vstack([X[:-1], 1 - X[-1]])
    model = clnn.BernoulliRBM(5, batch_size=102, n_iter=1, random_state=0, device=device)
    before = model.fit(X).intercept_visible_
    step = model.fit(changed).intercept_visible_ - before
    np.testing.assert_allclose(step, 0.1 / 102 * (changed[-1] - X[-1]), atol=1e-7)


def test_the_curve_and_the_target():
    data = DIGITS[:1024] / 16
    model = clnn.BernoulliRBM(30, persistent=False, n_iter=12, random_state=0).fit(data)
    curve = model.error_curve_
    assert curve[-1] == pytest.approx(((model.reconstruct(data) - data) ** 2).mean(), rel=1e-5)
    model.set_params(target_error=curve[4]).fit(data)
    assert (model.n_iter_, model.error_curve_) == (5, curve[:5])


def test_the_curve_sees_every_class_of_a_cycle():
    data = np.random.default_rng(0).integers(2, size=(4096, 20))
    data[::4] = 0
    model = clnn.BernoulliRBM(5, n_iter=2, random_state=0).fit(data)
    error = ((model.reconstruct(data) - data) ** 2).mean()
    assert model.error_curve_[-1] == pytest.approx(error, rel=0.1)


def test_divergence_over_many_calls_is_caught():
    def stream(model):
        for first in range(0, 1790, 10):
            model.partial_fit(DIGITS[first : first + 10] / 16)
        return model

    options = {"momentum": 0.9, "random_state": 0}
    assert np.median(stream(clnn.GaussianRBM(**options)).error_curve_[-20:]) < 1.5
    with pytest.raises(ValueError, match="diverged"):
        stream(clnn.GaussianRBM(learning_rate=0.01, **options))


def test_verbose_prints_as_scikit_learn_does(capsys):
    loud = clnn.BernoulliRBM(5, n_iter=2, verbose=1, random_state=0).fit(X)
    line = r"\[BernoulliRBM\] Iteration \d, pseudo-likelihood = (-\d+\.\d+), time = [\d.]+s\n"
    printed = re.fullmatch(2 * line, capsys.readouterr().out)
    assert float(printed[2]) == pytest.approx(loud.score_samples(X).mean(), rel=0.2)
    quiet = clnn.BernoulliRBM(5, n_iter=2, random_state=0).fit(X)
    np.testing.assert_equal(weights(loud), weights(quiet))


@pytest.mark.parametrize(
    ("data", "text"),
    [(DIGITS, r"0\.0\.\.16\.0"), (scipy.sparse.csr_array(-X), r"-1\.0\.\.0\.0")],
)
def test_values_outside_the_range_are_named(data, text):
    model = clnn.BernoulliRBM(3, n_iter=1)
    for method in (model.fit, model.transform):
        with pytest.warns(UserWarning, match=rf"0\.\.1, and X ranges over {text}") as caught:
            method(data)
        assert len(caught) == 1


@pytest.mark.filterwarnings("error")
def test_values_inside_it_are_not():
    clnn.BernoulliRBM(3, n_iter=1).fit(X * (1 + 1e-7)).transform(scipy.sparse.csr_array((2, 64)))


@pytest.mark.parametrize(
    ("parameters", "data", "message"),
    [
        ({"momentum": 1}, X, "momentum"),
        ({"gibbs_steps": 0}, X, "gibbs_steps"),
        ({"batch_size": 10**12}, X, "A batch of 1000000000000 needs"),
        ({"n_components": 10**12}, X, "The machine needs"),
        ({"dtype": int}, X, "float32 or float64"),
        ({}, np.where(X > 0.9, np.nan, X), "NaN"),
        ({"scaling": None}, 1e300 * X, "too large"),
        ({"learning_rate": 10}, X, "diverged in epoch 1"),
        ({"n_components": 256, "learning_rate": 0.04, "n_iter": 1}, X, "diverged in epoch 1"),
    ],
)
def test_a_bad_fit_is_named_and_loses_nothing(parameters, data, message):
    model = clnn.GaussianRBM(4, n_iter=1, random_state=0).fit(X[:, :9])
    before = pickle.dumps(
        [weights(model), model.__clnn_machines__()[0].scaler, model.n_features_in_]
    )
    with pytest.raises(clnn.ClnnError, match=message):
        model.set_params(**parameters).fit(data)
    assert (
        pickle.dumps([weights(model), model.__clnn_machines__()[0].scaler, model.n_features_in_])
        == before
    )


def test_bad_calls_on_a_fitted_machine():
    model = clnn.BernoulliRBM(4, n_iter=1).fit(X)
    with pytest.raises(ValueError, match="n_steps"):
        model.gibbs(X, 0)
    with pytest.raises(ValueError, match="63 features"):
        model.gibbs(X[0, 1:])
    model.components_[0, 0] = np.nan
    with pytest.raises(ValueError, match="components_ has a value that is NaN"):
        model.gibbs(X)
    model.intercept_hidden_ = np.zeros(5)
    with pytest.raises(ValueError, match=r"intercept_hidden_ \(5,\)"):
        model.transform(X)


def test_saturated_units_stay_finite(device):
    machine = [1e4 * np.sign(X[:6] - 0.5), np.zeros(6), np.zeros(64)]
    model = by_hand(clnn.BernoulliRBM, machine, device=device).partial_fit(X)
    for method in (model.transform, model.reconstruct, model.score_samples):
        assert np.isfinite(method(X)).all()


def test_new_sizes_and_rates_build_nothing(device, monkeypatch):
    clnn.BernoulliRBM(5, n_iter=2, device=device).fit(X)
    monkeypatch.setattr(program, "render", None)
    model = clnn.GaussianRBM(7, learning_rate=0.01, batch_size=3, momentum=0.5, device=device)
    assert model.fit(X[:20, :30]).score_samples(X[:1, :30]).shape == (1,)


@pytest.mark.parametrize("count", [1, 2, 3, 30, 31, 100])
def test_ctrl_c_keeps_the_last_finished_epoch(device, count, monkeypatch):
    monkeypatch.setattr("clnn.rbm.solver.SHORT_EPOCH", 0)
    options = {"random_state": 0, "device": device, "batch_size": 20}
    press_ctrl_c_at_call(monkeypatch, Queue, "launch", count)
    with pytest.warns(UserWarning, match="interrupted"):
        model = clnn.BernoulliRBM(5, n_iter=100, **options).fit(X[:50])
    twin = clnn.BernoulliRBM(5, n_iter=model.n_iter_, **options).fit(X[:50])
    assert bool(model.n_iter_) == (count >= 30)
    np.testing.assert_equal(weights(model), weights(twin))
    assert model.error_curve_ == twin.error_curve_
    press_ctrl_c_at_call(monkeypatch, Queue, "launch", 1)
    with pytest.raises(KeyboardInterrupt):
        model.partial_fit(X)
    np.testing.assert_equal(weights(model), weights(twin))


def test_epochs_within_a_launch_end_as_those_between_launches(device, monkeypatch):
    options = {"random_state": 0, "device": device, "shuffle": True, "momentum": 0.5}
    curve = clnn.BernoulliRBM(70, n_iter=30, **options).fit(X[:75]).error_curve_
    stops = clnn.BernoulliRBM(70, n_iter=500, target_error=min(curve[:12]), **options)
    within = clone(stops).fit(X[:75])
    monkeypatch.setattr("clnn.rbm.solver.SHORT_EPOCH", 0)
    np.testing.assert_equal(weights(stops.fit(X[:75])), weights(within))
    assert stops.error_curve_ == within.error_curve_ == curve[: np.argmin(curve[:12]) + 1]
