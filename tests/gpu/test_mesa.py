"""Mesa's compiler, which many GPUs use, as it runs on a CPU under the name llvmpipe."""

import json
import os

import pytest

from tests.helpers import python

MESA = {"RUSTICL_ENABLE": "llvmpipe", "CLNN_DEVICE": "", "CLNN_KERNELS": ""}
UNREFUSED = "from clnn.runtime import discovery; discovery.find_problem = lambda _: None\n"


@pytest.fixture(scope="module")
def llvmpipe():
    rows = json.loads(python("-m", "clnn", "devices", "--check", "--json", **MESA).stdout)
    if found := [row for row in rows if "llvmpipe" in row["name"]]:
        return found[0]
    (pytest.fail if os.environ.get("CLNN_CI") else pytest.skip)("needs Debian's mesa-opencl-icd")


def test_it_is_never_the_default_and_cannot_be_chosen(llvmpipe):
    assert not llvmpipe["default"] and not llvmpipe["works"] and "loop" in llvmpipe["problem"]
    child = python("-c", "import clnn; clnn.get_device('llvmpipe')", **MESA)
    assert "cannot be used: Mesa's llvmpipe silently ends a loop" in child.stderr


def test_the_check_catches_its_short_loops_without_its_name(llvmpipe):
    code = f"from clnn.runtime import check; check._run_kernels({llvmpipe['index']})"
    assert "turns gave a wrong answer" in python("-c", UNREFUSED + code, **MESA).stderr


GUARDS = """
import numpy as np, pytest, scipy.sparse, clnn

weights, flawed = [np.eye(3) * 1e30] * 2, np.array([[1, np.nan, 0], [np.inf, 0, 0]], "f")
for variant in ("tiled", "csc"):
    network = clnn.SparseNetwork(weights, 0, device="llvmpipe", variant=variant)
    assert network.categories(np.array([[0, 0, 0], [1e-30, 0, 0]])).tolist() == [1]
    with pytest.raises(ValueError, match="overflow"):
        network.forward(np.ones((1, 3)))
    for samples in (flawed[:1], flawed[1:], scipy.sparse.csr_array(flawed)):
        with pytest.raises(ValueError, match="NaN"):
            network.forward(samples)
"""


def test_the_guards_against_nan_survive_its_optimiser(llvmpipe):
    child = python("-c", UNREFUSED + GUARDS, **MESA | {"CLNN_KERNELS": "gpu"})
    assert child.returncode == 0, child.stderr
