"""What every rank runs for test_python.py. A failure on any of them ends the job."""

import os
import pickle
import signal
import sys
import warnings
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from mpi4py import MPI
from sklearn.base import clone

import clnn
from clnn.parallel.ranks import RankGroup
from clnn.runtime.device import with_family
from clnn.runtime.feed import Feed
from tests.helpers import assert_close, blobs, flat

COMM = MPI.COMM_WORLD
RANK, SIZE = COMM.rank, COMM.size
X, Y = blobs(401)
WEIGHTS = np.random.default_rng(0).integers(4, size=len(X))
EDGES = {"uneven": [*[0, 13, 150][:SIZE], None], "empty": [*[0, 0, 150][:SIZE], None]}
FITS = [
    {"batch_size": 64, "dropout": 0.3, "scaling": "standard", "class_weight": "balanced"},
    {"batch_size": 2, "solver": "sgd", "max_iter": 1, "alpha": 0.1},
    {"batch_size": 50, "shuffle": False, "early_stopping": True, "variant": "gemm"},
    {"solver": "rprop", "variant": "sample"},
    {"solver": "lbfgs", "max_iter": 3},
    {"connections": [3, 4], "rewire": "rigl", "rewire_every": 4, "batch_size": 64, "dropout": 0.3},
    {"solver": "pso", "swarm_size": 7, "max_iter": 12, "early_stopping": True},
    {"solver": "pso", "swarm_size": 2, "neighborhood": "ring"},
    {"early_stopping": True, "scoring": "f1_macro"},
    {"solver": "pso", "swarm_size": 5, "objective": "balanced_error_rate", "early_stopping": True},
    {"solver": "pso", "swarm_size": 5, "objective": lambda y, p, sample_weight: -p[:, :, 0].std(1)},
    {"solver": "es", "dtype": "float64", "early_stopping": True},
    {
        "solver": "es",
        "dtype": "float64",
        "objective": lambda y, p, sample_weight: -p[:, :, 0].std(1),
    },
]


def mine(array, cut="uneven"):
    return array[EDGES[cut][RANK] : EDGES[cut][RANK + 1]]


def small(**options):
    return clnn.MLPClassifier(6, "tanh", **{"max_iter": 6, "random_state": 0} | options)


def assert_like(model, alone):
    assert_close(flat(model), flat(alone), "float32", 200)
    assert_close(model.loss_curve_, alone.loss_curve_, "float32", 50)
    assert all((other == flat(model)).all() for other in COMM.allgather(flat(model)))


def fit(**options):
    """The whole set on each rank, uneven shares, and an empty one."""
    alone = small(**options).fit(X, Y, WEIGHTS)
    for cut in (None, "uneven", "empty"):
        given = [mine(array, cut) if cut else array for array in (X, Y, WEIGHTS)]
        model = clone(alone).set_params(comm=COMM).fit(*given)
        assert_like(model, alone)
        assert model.validation_scores_ == pytest.approx(alone.validation_scores_)


def a_rank_keeps_only_its_share():
    seen, start = [], Feed.__init__
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Feed, "__init__", lambda f, q, s: seen.append(len(s.x)) or start(f, q, s))
        small(comm=COMM).fit(X, Y)
    assert (
        len(seen) == 1 and sum(COMM.allgather(seen[0])) == len(X) and seen[0] <= len(X) // SIZE + 1
    )


def wide_sparse_rows():
    wide = scipy.sparse.random(len(X), 600, 0.02, "csr", random_state=0)
    assert_like(small(comm=COMM).fit(mine(wide), mine(Y)), small().fit(wide, Y))


def frames_on_one_rank_and_a_validation_set():
    frame, labels = pd.DataFrame(X, columns=list("abcdefg")), np.array(["x", "yy", "z"])[Y]
    alone = small(scaling="minmax").fit(frame, labels, X_val=frame[:50], y_val=labels[:50])
    given = (frame, labels) if RANK == 1 else (None, None)
    held = {"X_val": mine(frame[:50]), "y_val": mine(labels[:50])}
    model = small(scaling="minmax", comm=COMM).fit(*given, **held)
    assert_like(model, alone)
    assert_close(model.validation_loss_curve_, alone.validation_loss_curve_, "float32", 50)
    assert (model.predict(frame) == alone.predict(frame)).all()


def sparse_regression_in_steps():
    sparse, targets = scipy.sparse.csr_array(X * (X > 0)), 100 * X[:, :2]
    alone = clnn.MLPRegressor(scaling="standard", batch_size=50, random_state=0)
    model = clone(alone).set_params(comm=COMM)
    for _ in range(3):
        alone.partial_fit(sparse, targets)
        model.partial_fit(mine(sparse), mine(targets))
    assert_like(model, alone)


def a_quantile_of_all_ranks_rows():
    options = {"loss": "quantile", "quantile": 0.8, "max_iter": 2, "random_state": 0}
    for cut, stops_early in ("uneven", True), ("empty", False):
        alone = clnn.MLPRegressor(early_stopping=stops_early, **options).fit(X, X[:, 0], WEIGHTS)
        given = (mine(array, cut) for array in (X, X[:, 0], WEIGHTS))
        assert_like(clone(alone).set_params(comm=COMM).fit(*given), alone)


def unlike_devices():
    """One has the other family of kernels, and so another layout, and streams its rows."""
    device = clnn.get_device()
    if RANK == 1:
        other = "gpu" if device.family == "cpu" else "cpu"
        device = replace(with_family(device, other), global_memory=2**18)
    many, labels = blobs(9000)
    for options in ({"batch_size": 3000, "dropout": 0.2}, {"solver": "pso", "swarm_size": 5}):
        alone = small(max_iter=2, **options).fit(many, labels)
        assert_like(clone(alone).set_params(comm=COMM, device=device).fit(many, labels), alone)


def no_seed_and_a_callback_on_one_rank():
    stop = (lambda model: model.n_iter_ == 3) if RANK == 1 else None
    model = small(comm=COMM, random_state=None, batch_size=32, callback=stop).fit(X, Y)
    assert model.n_iter_ == 3 and len(set(COMM.allgather(model.loss_))) == 1


def a_callback_on_one_rank_steers_all():
    def slow_down(model, *_):
        model.set_params(learning_rate_init=model.learning_rate_init / 4)

    model = small(comm=COMM, callback=slow_down if RANK == SIZE - 1 else None)
    assert_like(model.fit(mine(X), mine(Y)), small(callback=slow_down).fit(X, Y))


def ctrl_c_on_one_rank():
    def interrupt(model):
        if model.n_iter_ == 2 and RANK == 1:
            os.kill(os.getpid(), signal.SIGINT)

    signal.signal(signal.SIGINT, signal.default_int_handler)
    assert_like(small(comm=COMM, callback=interrupt).fit(X, Y), small(max_iter=2).fit(X, Y))


def swarm_fitness():
    alone = clnn.SwarmFitness((7, 3, 1), X, Y)
    shared = clnn.SwarmFitness((7, 3, 1), mine(X, "empty"), mine(Y, "empty"), comm=COMM)
    positions = np.random.default_rng(0).normal(size=(7, alone.n_weights))
    for some in (positions, positions[:1]):
        assert_close(shared(some), alone(some), "float32", 20)
    with pytest.raises(ValueError, match="same positions"):
        shared(positions + RANK)


def sparse_inference():
    layers = [scipy.sparse.random(7, 7, 0.4, random_state=seed) for seed in range(3)]
    inputs = scipy.sparse.csr_array(X * (X > 1))
    alone, shared = (clnn.SparseNetwork(layers, -0.2, comm=comm) for comm in (None, COMM))
    assert 0 < len(alone.categories(inputs)) < len(X)
    assert shared.forward(inputs[:0]).shape == (0, 7)
    for given in (inputs, mine(inputs), mine(inputs.toarray(), "empty")):
        np.testing.assert_array_equal(shared.categories(given), alone.categories(inputs))
        assert_close(shared.forward(given).toarray(), alone.forward(inputs).toarray(), "float32", 9)


def errors_reach_every_rank():
    def crash(model):
        return 1 / (RANK != 1 or model.n_iter_ < 2) < 0

    bad = np.where(RANK == 1, np.nan, X)
    faults = {
        "NaN": lambda: small(comm=COMM).fit(bad, Y),
        "In X_val and y_val.*NaN": lambda: small(comm=COMM).fit(X, Y, X_val=bad, y_val=Y),
        "division by zero": lambda: small(comm=COMM, callback=crash).fit(X, Y),
        "'alpha' parameter": lambda: small(comm=COMM, alpha=-(RANK == 1)).fit(X, Y),
        "same max_iter.* 6 where rank 1 has 7": lambda: small(comm=COMM, max_iter=6 + RANK).fit(
            X, Y
        ),
        "same number of features": lambda: small(comm=COMM).fit(X[:, RANK:], Y),
        "No rank has any rows": lambda: small(comm=COMM).fit(X[:0], Y[:0]),
        "matches no device": lambda: small(comm=COMM, device="abacus" if RANK else None).fit(X, Y),
        "diverged": lambda: small(comm=COMM, solver="sgd", learning_rate_init=1e30).fit(X, Y),
        "value that is NaN": lambda: clnn.SparseNetwork([np.eye(7)], 0, comm=COMM).forward(bad),
        "activation must be": lambda: clnn.SwarmFitness(
            (7, 1), X, Y, activation=["relu", "x"][RANK == 1], comm=COMM
        ),
        "same activation": lambda: clnn.SwarmFitness(
            (7, 1), X, Y, activation=["relu", "tanh"][RANK == 1], comm=COMM
        ),
        "same layers": lambda: clnn.SparseNetwork([np.eye(7) * (1 + RANK)], 0, comm=COMM).forward(
            X
        ),
        "same classes": lambda: small(comm=COMM).partial_fit(X, Y, classes=[0, 1, 2, 3 + RANK]),
        "same scaling": lambda: (
            small(scaling="minmax").fit(X + RANK, Y).set_params(comm=COMM).partial_fit(X, Y)
        ),
        "labels are numbers": lambda: small(comm=COMM).fit(
            mine(X), mine(Y.astype(str) if RANK else Y)
        ),
    }
    for message, fault in faults.items():
        with pytest.raises((clnn.ClnnError, ZeroDivisionError), match=message):
            fault()
    ranks = RankGroup(COMM)
    with pytest.raises(clnn.ClnnError, match="out of step"), ranks.together():
        ranks.sum(np.zeros(1 + RANK))


def the_same_rows_in_other_types_count_once():
    given = (X.astype("f"), Y.astype("i1")) if RANK else (X, Y)
    assert small(comm=COMM, max_iter=1).fit(*given).t_ == len(X)


def a_split_communicator_is_cloned_but_not_pickled():
    for _ in range(2):
        half = COMM.Split(RANK > 1)
        model = clone(small(comm=half)).fit(X, Y)
        assert model.comm is half and pickle.loads(pickle.dumps(model)).comm is None
        fitness = clnn.SwarmFitness((7, 1), X, Y, comm=half)
        if RANK == 1:
            assert pickle.loads(pickle.dumps(fitness))(np.zeros(8)) > 0
        half.Free()


def the_cores_are_shared():
    ranks, cores = RankGroup(COMM), len(os.sched_getaffinity(0))
    with ranks.together():
        (device,) = ranks.devices(None, "float32")
    threads = device.compute_units if device.kind == "cpu" else 0
    assert sum(COMM.allgather(threads)) <= max(cores, SIZE)


def ranks_share_models_out():
    def three():
        return [small(random_state=0), small(random_state=1), small(solver="lbfgs", max_iter=2)]

    for model, alone in zip(clnn.fit_many(three(), X, Y, comm=COMM), three(), strict=True):
        assert_close(flat(model), flat(alone.fit(X, Y)), "float32", 200)
    for members in (1, 5):
        alone = clnn.TabularClassifier(0, n_estimators=members, hidden_layer_sizes=5, max_iter=1)
        model = clone(alone.set_params(comm=COMM)).fit(X, Y)
        wanted = alone.set_params(comm=None).fit(X, Y).predict_proba(X)
        np.testing.assert_allclose(model.predict_proba(X), wanted, atol=1e-3)
    with pytest.raises(clnn.ClnnError, match="the same table"):
        model.fit(mine(X), mine(Y))


CASES = [
    ranks_share_models_out,
    a_rank_keeps_only_its_share,
    frames_on_one_rank_and_a_validation_set,
    sparse_regression_in_steps,
    a_quantile_of_all_ranks_rows,
    wide_sparse_rows,
    unlike_devices,
    no_seed_and_a_callback_on_one_rank,
    a_callback_on_one_rank_steers_all,
    ctrl_c_on_one_rank,
    swarm_fitness,
    sparse_inference,
    errors_reach_every_rank,
    the_same_rows_in_other_types_count_once,
    a_split_communicator_is_cloned_but_not_pickled,
    the_cores_are_shared,
]

if __name__ == "__main__":
    warnings.simplefilter("ignore")
    for case in CASES if sys.argv[1] == "cases" else [partial(fit, **given) for given in FITS]:
        case()
    if not RANK:
        print("passed")
