"""Signals during a compile, and programs that end while a thread is in the driver."""

import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

import clnn
from tests.helpers import python

COMPILING = """
import signal, clnn, numpy as np
signal.signal({number}, signal.default_int_handler)
a = np.ones((40, 40), "f")
try:
    clnn.matmul(a, a)
except KeyboardInterrupt:
    print(clnn.matmul(a, a)[0, 0])
"""


@pytest.mark.skipif(sys.platform != "linux", reason="reads Linux's /proc")
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_to_the_whole_job_while_pocl_links(tmp_path, number):
    if not clnn.get_device().driver.startswith("PoCL 3") or not shutil.which("ld"):
        pytest.skip("only PoCL 3 is known to start a linker")
    with subprocess.Popen(
        [sys.executable, "-c", COMPILING.format(number=int(number))],
        env=os.environ | {"POCL_CACHE_DIR": str(tmp_path)},
        process_group=0,
        stdout=subprocess.PIPE,
        text=True,
    ) as child:
        while child.poll() is None and not _is_linking(child.pid):
            pass
        if child.poll() == 0:
            pytest.skip("the linker ended before it was seen")
        os.killpg(child.pid, number)
        assert (child.communicate(timeout=120)[0], child.returncode) == ("40.0\n", 0)


def _is_linking(pid):
    try:
        lists = Path(f"/proc/{pid}/task").glob("*/children")
        children = [child for listed in lists for child in listed.read_text().split()]
        return any(Path(f"/proc/{child}/comm").read_text() == "ld\n" for child in children)
    except OSError:
        return False


DAEMON = """
import threading, time, numpy as np, scipy.sparse, clnn
X, y = np.random.rand(3000, 20), np.arange(3000) % 3
A, begun = scipy.sparse.csr_array(X), threading.Event()
endless = dict(max_iter=10**6, n_iter_no_change=10**6)

def work():
    begun.set()
    while True:
        {call}

clnn.MLPClassifier, clnn.BernoulliRBM, clnn.get_device()
threading.Thread(target=work, daemon=True).start()
begun.wait()
time.sleep({seconds})
"""


@pytest.mark.parametrize(
    ("call", "seconds", "is_cold"),
    [
        ("clnn.MLPClassifier(16, **endless).fit(X, y)", 1, False),
        ("clnn.MLPClassifier(16, **endless).fit(X, y)", 0.3, True),
        ("clnn.MLPClassifier(16, solver='pso', **endless).fit(X, y)", 1, False),
        ("clnn.MLPClassifier(16, callback=lambda _: time.sleep(999)).fit(X, y)", 1, False),
        ("clnn.BernoulliRBM(n_iter=10**6).fit(X)", 1, False),
        ("clnn.sparse.matmul(A, A.T)", 1, False),
    ],
    ids=["training", "compiling", "swarm", "in a callback", "rbm", "sparse"],
)
def test_a_program_may_end_while_a_daemon_thread_works(tmp_path, call, seconds, is_cold):
    cache = {"POCL_CACHE_DIR": str(tmp_path)} if is_cold else {}
    child = python("-c", DAEMON.format(call=call, seconds=seconds), **cache)
    assert (child.returncode, child.stderr) == (0, "")
