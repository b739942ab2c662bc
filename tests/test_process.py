"""Threads, forks, long lives, and what may reach the compiler."""

import pickle
import sys
from contextlib import suppress

import numpy as np
import pandas as pd
import pytest
import scipy.sparse

import clnn
from clnn.formats.model_file import read_model, write_model
from clnn.runtime import contexts, program
from tests.helpers import NO_DRIVER, blobs, forget_bound_calls, needs_pocl, python

X, Y = blobs()

# In a process of its own, so that the threads also race to import, to open the device and to build.
THREADS = """
from concurrent.futures import ThreadPoolExecutor
import numpy as np, scipy.sparse, clnn
from tests.helpers import blobs

X, y = blobs(600)
shared = {}

def work(n):
    solver = ["adam", "sgd", "rprop", "pso"][n % 4]
    options = {"solver": solver, "max_iter": 8, "random_state": n, "batch_size": 50}
    model = clnn.MLPClassifier(5 + n, **options).fit(X, y)
    rbm = clnn.BernoulliRBM(4, n_iter=2, random_state=n).fit(X > 0)
    matrix = scipy.sparse.csr_array(X * (X > n / 8))
    product = clnn.sparse.matmul(clnn.sparse.transpose(matrix), matrix).toarray()
    return model.predict_proba(X), rbm.transform(X > 0), product, clnn.matmul(X.T, X + n)

def use(n):
    positions = np.random.default_rng(n).normal(size=(3 + n, shared["fitness"].n_weights))
    return shared["model"].predict_proba(X[n:]), shared["fitness"](positions)

with ThreadPoolExecutor(8) as pool:
    np.testing.assert_equal(list(pool.map(work, range(16))), list(map(work, range(16))))
    shared["model"] = clnn.MLPClassifier(max_iter=2).fit(X, y)
    shared["fitness"] = clnn.SwarmFitness((7, 4, 1), X, y)
    np.testing.assert_equal(list(pool.map(use, range(64))), list(map(use, range(64))))
print("alike")
"""


def test_eight_threads_give_what_one_does(device):
    child = python("-c", THREADS, CLNN_KERNELS=device.family)
    assert child.stdout == "alike\n", child.stderr


GROWING = """
from concurrent.futures import ThreadPoolExecutor
import numpy as np, clnn

def is_right(rows):
    a, b = np.ones((rows, 64), "f"), np.ones((64, 64), "f")
    return (clnn.matmul(a, b, variant="naive") == 64).all()

with ThreadPoolExecutor(8) as pool:
    print(all(pool.map(is_right, range(1, 1600, 4))))
"""


def test_threads_may_launch_one_kernel_on_ever_larger_grids():
    child = python("-c", GROWING)
    assert child.stdout == "True\n", child.stderr


FORKED = """
import multiprocessing, clnn
from tests.helpers import blobs

X, y = blobs()
model, fitness = clnn.MLPClassifier(max_iter=1).fit(X, y), clnn.SwarmFitness((7, 1), X, y)
calls = [lambda: model.predict(X), lambda: model.fit(X, y), lambda: fitness([0] * 8)]

def attempt(number):
    try:
        calls[number]()
    except clnn.ClnnError as error:
        return str(error)

with multiprocessing.get_context("fork").Pool(2) as pool:
    print(*pool.map_async(attempt, range(3)).get(60), model.predict(X).size, sep="\\n")
"""


def test_without_the_in_thread_device_a_forked_child_is_told_to_spawn():
    needs_pocl()
    *errors, size = python("-c", FORKED, POCL_DEVICES="pthread").stdout.splitlines()
    assert len(errors) == 3 and all("spawn" in error for error in errors) and size == "150"


SENT = """
import multiprocessing, operator, sys, numpy as np, scipy.sparse, clnn

fitness = clnn.SwarmFitness((1, 1), [[0], [1]], [0, 1])
matrix = clnn.sparse.to_device(scipy.sparse.csr_array([[2.0]]))
with multiprocessing.get_context(sys.argv[1]).Pool(1) as pool:
    print(pool.apply_async(getattr, (matrix, "shape")).get(60))
    for task in ((fitness, ([0, 0],)), (operator.matmul, (matrix, np.ones(1)))):
        try:
            print(pool.apply_async(*task).get(60))
        except clnn.ClnnError as error:
            print("spawn" in str(error))
"""


@pytest.mark.parametrize(("start", "answers"), [("fork", "True\nTrue"), ("spawn", "0.25\n[2.]")])
def test_what_is_sent_to_a_pool_answers_or_raises(start, answers):
    child = python("-c", SENT, start, POCL_DEVICES="pthread")
    assert child.stdout == f"(1, 1)\n{answers}\n", child.stderr


def test_unpickling_opens_no_device(tmp_path):
    model, matrix = clnn.MLPClassifier(max_iter=1).fit(X, Y), scipy.sparse.csr_array(X)
    network = clnn.SparseNetwork.from_mlp(model)
    network.predict(X)
    things = model, network, clnn.sparse.to_device(matrix), clnn.SwarmFitness((7, 1), X, Y)
    (tmp_path / "things").write_bytes(pickle.dumps(things))
    code = "import pickle; print(len(pickle.dumps(pickle.load(open('things', 'rb')))) > 0)"
    assert python("-c", code, cwd=tmp_path, **NO_DRIVER).stdout == "True\n"


FITS = """
import gc, clnn
from tests.helpers import blobs

X, y = blobs(300)
for n in range(1200):
    solver = ["adam", "pso", "sgd"][n % 3]
    model = clnn.MLPClassifier(20 + n % 50, solver=solver, max_iter=2)
    model.fit(X[n % 99 :], y[n % 99 :]).predict(X)
    if n in (199, 1199):
        gc.collect()
        print(open("/proc/self/status").read().partition("VmRSS:")[2].split()[0])
"""


@pytest.mark.skipif(sys.platform != "linux", reason="reads Linux's /proc")
def test_memory_is_flat_over_a_thousand_fits():
    prompt = {"MALLOC_MMAP_THRESHOLD_": "65536"}  # else glibc may keep a fit's buffers for a while
    before, after = map(int, python("-W", "ignore", "-c", FITS, **prompt).stdout.split())
    assert after - before < 4096  # KiB; one fit's buffers are some hundreds


class Sly(str):
    """Equal to a known choice, but written as something else."""

    def __str__(self):
        return "INJECTED"

    __repr__ = __str__

    def __format__(self, _):
        return "INJECTED"


def test_no_string_of_the_users_reaches_the_compiler(monkeypatch, tmp_path):
    seen, build = [], program.cl.Program.build
    render = program.render
    for context in contexts._contexts.values():  # so that all is built again
        monkeypatch.setattr(context, "programs", {})
    forget_bound_calls()
    monkeypatch.setattr(program, "render", lambda *a, **k: seen.append(render(*a, **k)) or seen[-1])
    monkeypatch.setattr(program.cl.Program, "build", lambda p, o: seen.extend(o) or build(p, o))
    frame = pd.DataFrame(X, columns=[f"INJECTED{n}" for n in range(7)])
    labels = np.array(["INJECTED", "${INJECTED}", "*/ INJECTED"])[Y]
    matrix = scipy.sparse.csr_array(X)
    calls = [
        lambda **given: clnn.MLPClassifier(max_iter=1, **given).fit(frame, labels),
        lambda **given: clnn.MLPRegressor(max_iter=1, **given).fit(frame, Y),
        lambda **given: clnn.GaussianRBM(2, n_iter=1, **given).fit(frame),
        lambda **given: clnn.SwarmFitness((7, 2, 1), X, Y, **given)(np.zeros(19)),
        lambda **given: clnn.SparseNetwork([matrix.T], 0, **given).forward(X),
        lambda **given: clnn.sparse.matmul(matrix.T, matrix, **given),
        lambda **given: clnn.matmul(X.T, X, **given),
    ]
    usual = {"activation": "relu", "output_activation": "logistic", "loss": "squared_error"}
    usual |= {"solver": "adam", "dtype": "float32", "variant": "auto", "device": "cpu"}
    for call in calls:
        call()
        for name, value in usual.items():
            with pytest.raises((ValueError, TypeError)):
                call(**{name: f"{value} INJECTED"})
            with suppress(ValueError, TypeError):
                call(**{name: Sly(value)})
    clnn.save(calls[0](), tmp_path / "model")
    description, arrays = read_model(tmp_path / "model")
    description["head"]["output"] += " INJECTED"
    write_model(tmp_path / "model", description, arrays)
    with pytest.raises(ValueError, match="output must be one of"):
        clnn.load(tmp_path / "model").predict(frame)
    assert len(seen) > 10 and not any("INJECTED" in text for text in seen)


HANDLERS = """
import ctypes, clnn
from clnn.runtime import signals

def installed(number):
    action = (ctypes.c_void_p * 32)()  # a struct sigaction, which begins with the handler
    assert ctypes.CDLL(None).sigaction(int(number), None, action) == 0
    return action[0]

with signals.handled_by(signals.Interrupter(), lambda _: True):
    before = [*map(installed, signals.STOP_SIGNALS)]
    clnn.matmul([[2.0]], [[3.0]])
    print(before == [*map(installed, signals.STOP_SIGNALS)])
"""


@pytest.mark.skipif(sys.platform == "win32", reason="needs sigaction")
def test_a_driver_does_not_replace_the_handlers_of_stop_signals():
    child = python("-c", HANDLERS)
    assert child.stdout == "True\n", child.stderr
