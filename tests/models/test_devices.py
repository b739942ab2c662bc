"""Several devices in one process."""

import json
from dataclasses import replace

import numpy as np
import pytest
import scipy.sparse
from sklearn.base import clone

import clnn
from clnn.parallel import pool as sharing
from clnn.parallel.split import SpeedSplit
from clnn.runtime import selection
from clnn.runtime.costs import HostCpu
from clnn.runtime.device import with_family
from clnn.runtime.discovery import is_in_thread
from clnn.runtime.queue import Queue
from tests.helpers import assert_close, blobs, described, flat, python

X, Y = blobs(1003)


@pytest.fixture
def pair():
    """The device with its own family of kernels, and with the other."""
    device = clnn.get_device()
    families = ("cpu", "gpu") if device.kind == "cpu" else ("gpu", "cpu")
    return [with_family(device, family) for family in families]


@pytest.fixture
def shared(monkeypatch, pair):
    """Splits every round unevenly, whatever the speeds. Both devices must have launched."""
    used, launch = set(), Queue.launch
    monkeypatch.setattr(
        Queue, "launch", lambda q, *a, **k: used.add(q.device) or launch(q, *a, **k)
    )
    monkeypatch.setattr(
        SpeedSplit, "plan", lambda _, left: [left - left // 3 - left // 4, left // 3]
    )
    monkeypatch.setattr(SpeedSplit, "skips", lambda *_: False)
    monkeypatch.setattr(SpeedSplit, "record", lambda *_: None)
    monkeypatch.setattr(sharing.DevicePool, "_admit", lambda *_: None)
    sharing.pool_for.cache_clear()
    yield pair
    sharing.pool_for.cache_clear()
    assert {device for device in used if not is_in_thread(device)} == set(pair)


@pytest.mark.parametrize("form", [np.asarray, scipy.sparse.csr_array])
def test_prediction(shared, form):
    model = clnn.MLPClassifier(max_iter=2, device=shared[0]).fit(X, Y)
    expected = model.predict_proba(form(X))
    assert_close(model.set_params(device=shared).predict_proba(form(X)), expected, "float32", 20)


def test_a_machines_transform(shared):
    model = clnn.GaussianRBM(5, n_iter=1, device=shared[0]).fit(X)
    expected = model.reconstruct(X)
    assert_close(model.set_params(device=shared).reconstruct(X), expected, "float32", 20)


def test_swarm_fitness(shared):
    one, both = (
        clnn.SwarmFitness((7, 5, 3), X, np.eye(3)[Y], device=d) for d in (shared[0], shared)
    )
    positions = np.random.default_rng(0).normal(size=(23, one.n_weights))
    assert_close(both(positions), one(positions), "float32", 20)


@pytest.mark.parametrize("variant", ["auto", "gemm", "private"])
def test_swarm_training(shared, variant):
    model = clnn.MLPClassifier(4, solver="pso", swarm_size=11, max_iter=20, random_state=0)
    one, both = (clone(model).set_params(device=d, variant=variant) for d in (shared[0], shared))
    assert_close(both.fit(X, Y).loss_curve_, one.fit(X, Y).loss_curve_, "float32", 20)
    assert_close(flat(both), flat(one), "float32", 20)


def test_sparse_inference(shared):
    random = np.random.default_rng(0)
    layers = [scipy.sparse.random(40, 40, 0.2, random_state=seed) for seed in range(4)]
    inputs = scipy.sparse.csr_array(random.random((700, 40)) * (random.random((700, 40)) < 0.1))
    one, both = (clnn.SparseNetwork(layers, -0.5, cap=4, device=d) for d in (shared[0], shared))
    shown = []
    assert_close(both.forward(inputs).toarray(), one.forward(inputs).toarray(), "float32", 20)
    living = both.categories(inputs, progress=shown.append)
    np.testing.assert_array_equal(living, one.categories(inputs))
    assert 0 < len(living) < 700 and shown == sorted(shown) and shown[-1] == 1


def test_an_error_on_another_device_reaches_the_caller(shared):
    inputs = np.ones((640, 3))
    inputs[330, 1] = np.nan  # in the second device's part
    with pytest.raises(ValueError, match="NaN"):
        clnn.SparseNetwork([np.eye(3)], 0, device=shared).forward(inputs)


def test_a_device_that_cannot_do_the_work_is_left_out(pair):
    tiny = replace(pair[1], max_buffer=64)
    fitness = clnn.SwarmFitness((7, 5, 1), X, Y, device=[pair[0], tiny])
    positions = np.zeros((9, fitness.n_weights))
    with pytest.warns(UserWarning, match="is left out: One position needs"):
        first = fitness(positions)
        sharing._thread(tiny).submit(int).result()
        np.testing.assert_array_equal(fitness(positions), first)


@pytest.mark.parametrize(
    "call",
    [
        lambda devices: clnn.matmul(X.T, X, device=devices),
        lambda devices: clnn.sparse.transpose(scipy.sparse.csr_array(X), device=devices),
        lambda devices: clnn.MLPClassifier(max_iter=1, device=devices).fit(X, Y),
        lambda devices: clnn.GaussianRBM(2, n_iter=1, device=devices).fit(X),
    ],
    ids=["matmul", "transpose", "backprop", "rbm"],
)
def test_what_cannot_be_shared_says_which_device_it_took(pair, call):
    with pytest.warns(UserWarning, match=f"not shared among devices. It runs on {pair[0].index}: "):
        call(pair[::-1])


@pytest.fixture
def node(monkeypatch):
    """A CPU, two cards and integrated graphics, as descriptions."""
    listed = [
        described("Host", "cpu", compute_units=16),
        described("Card, large", index=1),
        described("Card, large", index=2),
        described("Inside", index=3, shares_memory=True),
        described("Broken", index=4, problem="no compiler"),
    ]
    monkeypatch.setattr(selection, "devices", lambda: listed)
    for name in ("CLNN_DEVICE", "CLNN_THREADS"):
        monkeypatch.delenv(name, raising=False)


@pytest.mark.parametrize(
    ("spec", "indices"),
    [("all", [1, 2, 3, 0]), ("cpu, 3", [3, 0]), ([0, "gpu", 1], [1, 0]), ("card, large", [1])],
)
def test_naming_several(node, monkeypatch, spec, indices):
    assert [device.index for device in selection.get_devices(spec)] == indices
    assert clnn.get_device(spec).index == indices[0]
    if isinstance(spec, str):
        monkeypatch.setenv("CLNN_DEVICE", spec)
        assert [device.index for device in selection.get_devices()] == indices


@pytest.mark.parametrize(
    ("spec", "message"), [([], "names no"), ("0,9", "'9' matches no"), ([0, 4], "no compiler")]
)
def test_naming_what_is_not_there(node, spec, message):
    with pytest.raises(clnn.ClnnError, match=message):
        selection.get_devices(spec)


@pytest.mark.parametrize(
    ("spec", "indices"), [(None, [1, 2, 1]), ("3,cpu", [3, 0, 3]), (2, [2] * 3)]
)
def test_ranks_take_turns_over_a_nodes_devices(node, spec, indices):
    taken = [selection.device_of_rank(spec, np.dtype("f"), place, 5) for place in range(3)]
    assert [device.index for device in taken] == indices
    assert all(device.compute_units == (5 if device.kind == "cpu" else 40) for device in taken)


TWO_DEVICES = """
import json, os, numpy as np, clnn
from clnn.parallel import pool as sharing
from tests.helpers import blobs

first, second = (d for d in clnn.devices() if d.driver == clnn.get_device("pocl").driver)
os.environ["CLNN_KERNELS"] = "," * second.index + "gpu"
X, y = blobs(20000)
positions = np.random.default_rng(0).normal(size=(64, 91))
expected = clnn.SwarmFitness((7, 10, 1), X, y, device=first)(positions)
os.environ["CLNN_DEVICE"] = f"{second.index},{first.index}"
fitness = clnn.SwarmFitness((7, 10, 1), X, y)
for call in range(100):
    np.testing.assert_allclose(fitness(positions), expected, rtol=1e-5)
    sharing._thread(fitness._pool.devices[1]).submit(int).result()
split = fitness._pool._split
families = [device.family for device in fitness._pool.devices]
print(json.dumps([families, [speed > 0 for speed in split.speeds]]))
"""


def test_two_pocl_devices_of_different_families_are_both_measured():
    if not any(
        device.driver.startswith("PoCL 3") and not device.problem for device in clnn.devices()
    ):
        pytest.skip("needs PoCL 3, which can list a CPU twice")
    child = python(
        "-c", TWO_DEVICES, POCL_DEVICES="pthread pthread", CLNN_KERNELS="", CLNN_DEVICE=""
    )
    assert child.stdout, child.stderr
    assert json.loads(child.stdout) == [["cpu", "gpu"], [True, True]]


@pytest.mark.parametrize(("batch", "family"), [(10, "cpu"), (2000, "gpu")])
def test_small_steps_go_to_the_cpu_beside_a_default_gpu(monkeypatch, batch, family):
    cpu = HostCpu(with_family(clnn.get_device("cpu"), "cpu"), None, is_chosen=False)
    monkeypatch.setenv("CLNN_KERNELS", "gpu")
    monkeypatch.setattr("clnn.runtime.costs.host_cpu", lambda _: cpu)
    X, y = blobs(2000, 20)
    with clnn.profile() as recorded:
        clnn.MLPClassifier(30, batch_size=batch, max_iter=1).fit(X, y)
        clnn.BernoulliRBM(30, batch_size=batch, n_iter=1).fit(X > 0)
    assert {launch.device.family for launch in recorded.launches} == {family}
