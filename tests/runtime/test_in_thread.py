"""The in-thread device is used for small work, and shows nowhere."""

import os

import pytest

from clnn.runtime import costs, pocl_devices
from tests.helpers import needs_pocl, python

LIST = "import clnn, os; print(clnn.devices(), os.environ.get('POCL_DEVICES'))"
SMALL = """
import clnn, numpy as np, scipy.sparse
from clnn.runtime.costs import host_cpu

a = np.float32([[1, 2], [3, 4]])
model = clnn.MLPClassifier(solver="lbfgs", random_state=0).fit(a, [0, 1])
product = clnn.sparse.matmul(*[scipy.sparse.csr_array(a)] * 2)
print(clnn.matmul(a, a)[1, 1], product[1, 1], model.predict(a), host_cpu(None).in_thread is None)
"""


@pytest.fixture
def twinned():
    if "POCL_DEVICES" in os.environ or not (cpu := costs.host_cpu(None)) or not cpu.in_thread:
        pytest.skip("needs an in-thread device, with the CPU's kernels")


def test_the_list_of_devices_is_the_drivers_own(twinned):
    ours = python("-c", LIST).stdout
    assert "Device 0" in ours and ours.endswith(" None\n")
    opened_first = "import pyopencl as cl; cl.create_some_context(False); "
    assert python("-c", opened_first + LIST).stdout == ours


@pytest.mark.parametrize(("devices", "lacks_it"), [("pthread", True), ("basic", False)])
def test_the_users_own_choice_holds(twinned, devices, lacks_it):
    needs_pocl()
    child = python("-c", SMALL, POCL_DEVICES=devices)
    assert child.stdout == f"22.0 22.0 [0 1] {lacks_it}\n", child.stderr


def test_a_pocl_with_other_drivers_is_left_alone(tmp_path, monkeypatch):
    monkeypatch.delenv("POCL_DEVICES", raising=False)
    monkeypatch.setenv("OCL_ICD_VENDORS", str(tmp_path))
    (tmp_path / "pocl.icd").write_text(f"{tmp_path}/libpocl.so\n")
    (tmp_path / "pocl").mkdir()
    (tmp_path / "pocl" / "libpocl-devices-cuda.so").touch()
    assert pocl_devices.wanted_devices() is None


FORKED = """
import multiprocessing, sys, threading, clnn, numpy as np
from clnn.runtime.queue import Queue
from tests.helpers import blobs

X, y = blobs(60000)
model = clnn.MLPClassifier(max_iter=1).fit(X, y)
expected, fitness = model.predict_proba(X), clnn.SwarmFitness((7, 1), X, y)
if sys.argv[1] == "busy":
    ready = threading.Event()
    def linger():
        with Queue(clnn.get_device()):
            ready.set(), threading.Event().wait()
    threading.Thread(target=linger, daemon=True).start(), ready.wait()
calls = [
    lambda: np.allclose(model.predict_proba(X[:1]), expected[:1], atol=1e-5),
    lambda: np.allclose(model.predict_proba(X), expected, atol=1e-5),
    lambda: model.set_params(activation="softsign").fit(X, y).score(X, y) > 0.5,
    lambda: fitness([0] * 8),
]

def attempt(number):
    try:
        return calls[number]()
    except clnn.ClnnError as error:
        return "spawn" if "spawn" in str(error) else error

with multiprocessing.get_context("fork").Pool(1) as pool:
    print(*pool.map_async(attempt, range(4)).get(120), model.predict(X).size)
"""


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.parametrize(("parent", "answer"), [("quiet", "True"), ("busy", "spawn")])
def test_a_forked_child_predicts_unless_a_lock_may_be_held(twinned, parent, answer):
    child = python("-c", FORKED, parent)
    assert child.stdout == f"{answer} " * 3 + "spawn 60000\n", child.stderr
