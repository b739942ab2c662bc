import json
from dataclasses import replace

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss

import clnn
from clnn import MLPClassifier, MLPRegressor
from clnn.cli import main
from clnn.runtime.device import with_family
from clnn.runtime.queue import Queue
from clnn.swarm.fitness import Fitness, to_position
from clnn.swarm.fitness_plans import VARIANTS
from tests.helpers import blobs, flat, needs
from tests.reference import swarm as reference

X, y = blobs(rows=300, features=4)
TARGETS = np.sin(X[:, :2])


def swarm(kind=MLPClassifier, **parameters):
    defaults = {"hidden_layer_sizes": 5, "activation": "tanh", "solver": "pso", "swarm_size": 11}
    return kind(**defaults | {"max_iter": 10, "random_state": 0} | parameters)


@pytest.mark.parametrize("neighborhood", ["global", "ring"])
def test_iterations_follow_the_reference(device, neighborhood):
    needs("float64")
    low, high = -np.linspace(0.3, 1, 37), 0.6
    model = swarm(
        MLPRegressor,
        alpha=0,
        inertia=0.6,
        cognitive=1.2,
        social=1.7,
        velocity_limit=0.3,
        weight_bounds=(low, high),
        neighborhood=neighborhood,
        dtype="float64",
        device=device,
    ).partial_fit(X, TARGETS)
    expected, seed = (
        model.__clnn_trained__().state.extras["swarm"],
        model.__clnn_trained__().state.progress.seed,
    )

    def objective(positions):
        return reference.fitness((4, 5, 2), X, TARGETS, positions, "tanh", "identity") / 2

    losses = []
    for step in range(1, 9):
        expected = reference.iterate(model, objective, expected, seed, step, low, high)
        losses.append(objective(expected[2]).min())
    model.set_params(warm_start=True, max_iter=8).fit(X, TARGETS)
    np.testing.assert_allclose(model.__clnn_trained__().state.extras["swarm"], expected, atol=1e-12)
    np.testing.assert_allclose(model.loss_curve_[1:], losses, rtol=1e-12)
    best = expected[2, objective(expected[2]).argmin()]
    np.testing.assert_allclose(to_position(model.__clnn_fitted__().members[0]), best, atol=1e-12)


@pytest.mark.parametrize("variant", VARIANTS)
def test_the_loss_is_the_weighted_penalised_loss_of_the_model(device, variant):
    weights = np.arange(len(y)) % 5
    model = swarm(alpha=3, device=device, variant=variant).fit(X, y, weights)
    penalty = 1.5 * sum((coef**2).sum() for coef in model.coefs_) / weights.sum()
    expected = log_loss(y, model.predict_proba(X), sample_weight=weights) + penalty
    assert model.loss_ == pytest.approx(expected, rel=1e-4)
    assert (np.diff(model.loss_curve_) <= 0).all()


@pytest.mark.parametrize("loss", ["log_loss", "squared_error"])
def test_it_learns(device, loss):
    model = swarm(loss=loss, swarm_size=40, max_iter=80, device=device).fit(X, y)
    # The classes are overlapping normal clouds, so a linear model is about the best there is.
    assert model.score(X, y) > LogisticRegression().fit(X, y).score(X, y) - 0.03


@pytest.mark.parametrize("variant", ["vector", "gemm"])
@pytest.mark.parametrize(("early_stopping", "threads"), [(False, 2), (True, 2), (False, 40)])
def test_hardest_first_and_giving_up_change_nothing(
    monkeypatch, launches, variant, early_stopping, threads
):
    needs("float64")
    data = *blobs(rows=3001, features=4), np.arange(3001) % 3
    device = replace(with_family(clnn.get_device(), "cpu"), compute_units=threads)
    model = swarm(max_iter=30, variant=variant, device=device, early_stopping=early_stopping)
    early, enqueue = clone(model).fit(*data), Fitness.enqueue
    assert "sort_by_loss" in launches
    monkeypatch.setattr(Fitness, "enqueue", lambda *arguments, **_: enqueue(*arguments))
    monkeypatch.setattr(Fitness, "put_hardest_first", lambda *arguments: None)
    whole = model.fit(*data)
    np.testing.assert_array_equal(
        early.__clnn_trained__().state.extras["swarm"],
        whole.__clnn_trained__().state.extras["swarm"],
    )
    assert early.loss_curve_ == whole.loss_curve_
    if not early_stopping:
        expected = log_loss(data[1], early.predict_proba(data[0]), sample_weight=data[2])
        assert early.loss_ == pytest.approx(expected, rel=1e-4)


def test_it_is_seeded_and_leaves_numpys_state_alone():
    np.random.seed(5)
    first, again, other, free = (flat(swarm(random_state=s).fit(X, y)) for s in (0, 0, 1, None))
    assert np.random.random() == np.random.RandomState(5).random()
    np.testing.assert_array_equal(first, again)
    assert not np.allclose(first, other) and not np.allclose(first, free)


@pytest.mark.parametrize("saved", [False, True])
def test_a_warm_start_goes_on_as_if_unbroken(saved, tmp_path):
    whole, halves = swarm(max_iter=10).fit(X, y), swarm(max_iter=5, warm_start=True).fit(X, y)
    if saved:
        clnn.save(halves, tmp_path / "swarm.clnn")
        halves = clnn.load(tmp_path / "swarm.clnn")
    halves.fit(X, y)
    np.testing.assert_array_equal(flat(halves), flat(whole))
    assert halves.loss_curve_ == whole.loss_curve_


def test_a_warm_start_on_other_data_measures_its_bests_again():
    model = swarm(MLPRegressor, alpha=0, warm_start=True).fit(X, TARGETS).fit(X, TARGETS + 9)
    error = ((model.predict(X) - TARGETS - 9) ** 2).mean()
    assert model.loss_ == pytest.approx(error / 2, rel=1e-4)


def test_backprop_polishes_the_best_particle_and_a_swarm_keeps_its_gain():
    model = swarm(warm_start=True).fit(X, y)
    found, weights = model.loss_, flat(model)
    model.set_params(solver="adam", learning_rate_init=1e-9, max_iter=1).fit(X, y)
    np.testing.assert_allclose(flat(model), weights, atol=1e-6)
    polished = model.set_params(solver="lbfgs", max_iter=30).fit(X, y).loss_
    assert polished < 0.8 * found
    assert model.set_params(solver="pso", max_iter=2).fit(X, y).loss_ <= polished * 1.0001


@pytest.mark.parametrize(("bounds", "low", "high"), [(0.25, -0.25, 0.25), ((1, 2), 1, 2)])
def test_bounds(bounds, low, high):
    model = swarm(weight_bounds=bounds).fit(X, y)
    assert low <= flat(model).min() < flat(model).max() <= high


def test_target_patience_and_callback():
    curve = swarm(max_iter=40, n_iter_no_change=99).fit(X, y).loss_curve_
    reached = swarm(max_iter=40, n_iter_no_change=99, target_loss=curve[20]).fit(X, y)
    assert reached.n_iter_ == curve.index(curve[20]) + 1
    assert swarm(max_iter=40, tol=10, n_iter_no_change=3).fit(X, y).n_iter_ == 5
    assert swarm(callback=lambda model: model.n_iter_ == 3).fit(X, y).loss_curve_ == curve[:3]


def test_a_validation_set_stops_it_and_restores_the_best():
    X_val, y_val = X[:90], (y[:90] + 1) % 3
    model = swarm(max_iter=200, n_iter_no_change=5).fit(X, y, X_val=X_val, y_val=y_val)
    assert model.n_iter_ < 200
    loss = log_loss(y_val, model.predict_proba(X_val))
    assert loss == pytest.approx(min(model.validation_loss_curve_), rel=1e-4)


def test_particles_that_overflow_never_lead(device):
    inputs = X * 1e19  # squared errors overflow for all but the smallest weights
    model = swarm(MLPRegressor, hidden_layer_sizes=(), swarm_size=200, device=device)
    model.fit(inputs[:3, :1], np.zeros(3))
    assert np.isfinite(model.loss_curve_).all() and np.isfinite(flat(model)).all()
    fitness = reference.fitness(
        (1, 1),
        inputs[:3, :1],
        0,
        model.__clnn_trained__().state.extras["swarm"][0],
        output_activation="identity",
    )
    assert model.loss_ <= fitness.min()


def test_a_run_with_no_finite_fitness_says_so(device):
    model = swarm(MLPRegressor, device=device)
    with pytest.raises(ValueError, match="No particle of the swarm has a finite loss"):
        model.fit(X, np.full(len(X), 1e30))
    assert not hasattr(model, "coefs_")


def test_iterations_allocate_nothing(monkeypatch):
    calls, allocate = [], Queue._allocate
    monkeypatch.setattr(Queue, "_allocate", lambda *given: calls.append(1) or allocate(*given))
    counts = []
    for iterations in (400, 800):
        swarm(max_iter=iterations, n_iter_no_change=np.inf).fit(X, y)
        counts.append(len(calls) - sum(counts))
    assert counts[0] == counts[1]


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"swarm_size": 0}, "swarm_size"),
        ({"inertia": -1}, "inertia"),
        ({"neighborhood": "star"}, "neighborhood"),
        ({"weight_bounds": (1, -1)}, "leaves weight 0 no value"),
        ({"weight_bounds": ([0, 0], 1)}, "each of the 43 weights"),
        ({"dropout": 0.5}, "dropout"),
        ({"variant": "fused"}, "has variants auto, private"),
        ({"swarm_size": 10**12}, "The swarm needs"),
    ],
)
def test_bad_parameters(parameters, message):
    with pytest.raises(ValueError, match=message):
        swarm(**parameters).fit(X, y)


def test_the_command_line(tmp_path, capsys):
    np.savetxt(tmp_path / "d.csv", np.c_[X, y], delimiter=",", header="a,b,c,d,k", comments="")
    options = "--solver pso --hidden 5 --swarm-size 30 --weight-bounds 1 --neighborhood ring --json"
    assert not main(["train", f"{tmp_path}/d.csv", "-o", f"{tmp_path}/m.clnn", *options.split()])
    assert json.loads(capsys.readouterr().out)["test_accuracy"] > 0.6
    model = clnn.load(tmp_path / "m.clnn")
    assert (model.swarm_size, model.neighborhood) == (30, "ring")
    assert abs(flat(model)).max() <= 1


def test_cancer1(data_folder):
    data = clnn.read_dataset(data_folder / "proben1" / "cancer1.dt")
    train, test = (
        (data.data[rows], data.target[rows]) for rows in map(data.split.get, ("train", "test"))
    )
    model = MLPClassifier(8, "logistic", solver="pso", random_state=0).fit(*train)
    assert model.score(*test) >= 0.96


@pytest.mark.parametrize("change", ["data", "size"])
def test_patience_starts_again_on_new_data_or_with_a_new_swarm(change):
    model = swarm(warm_start=True, max_iter=500, n_iter_no_change=3, tol=0.01).fit(X, y)
    assert model.n_iter_ < 500
    model.set_params(swarm_size=11 if change == "data" else 40)
    assert model.fit(X, (y + 1) % 3 if change == "data" else y).n_iter_ > 3


def test_new_bounds_hold_even_if_the_old_weights_validate_better():
    model = swarm(max_iter=60).fit(X, y).set_params(warm_start=True, weight_bounds=0.05)
    assert np.abs(flat(model.fit(X, y, X_val=X, y_val=y))).max() <= np.float32(0.05)


def test_none_leaves_one_side_unbounded():
    weights = flat(swarm(weight_bounds=(0, None)).fit(X, y))
    assert weights.min() >= 0 and weights.max() > 0


def test_a_stuck_swarm_starts_again_and_keeps_its_best():
    """Without that, some of these seeds never answer the third class."""
    x = np.random.default_rng(0).normal(size=(300, 4))
    labels, options = x[:, :3].argmax(axis=1), {"solver": "pso", "objective": "error_rate"}
    for seed in range(30):
        model = MLPClassifier(8, "logistic", random_state=seed, **options).fit(x, labels)
        assert (np.diff(model.loss_curve_) <= 0).all()
        assert (
            1 - model.score(x, labels) == pytest.approx(model.loss_, abs=1e-3)
            and model.loss_ < 0.15
        )


@pytest.mark.parametrize("neighborhood", ["global", "ring"])
@pytest.mark.parametrize(
    "more",
    [
        {"objective": "error_rate", "n_iter_no_change": 3},
        {"swarm_size": 2, "n_iter_no_change": np.inf},
    ],
)
def test_a_restart_survives_a_checkpoint(device, more, neighborhood, tmp_path):
    options = {"device": device, "neighborhood": neighborhood, "tol": 0.01, **more}
    whole = swarm(max_iter=130, **options).fit(X, y)
    restarted = whole.__clnn_trained__().state.progress.restarted
    assert restarted and (np.diff(whole.loss_curve_) <= 0).all()
    for iterations in (min(restarted, 128), min(restarted + 1, 129), 130):
        resumed = swarm(max_iter=iterations, checkpoint=tmp_path / "state", **options).fit(X, y)
    np.testing.assert_equal(*(own.__clnn_trained__().state.extras for own in (resumed, whole)))
