"""Mesa's compiler, which many GPUs use, as it runs on a CPU under the name llvmpipe."""

import json
import os
import pickle

import pytest

import clnn
from tests.gpu.workload import WORK
from tests.helpers import assert_close, python

MESA = {"RUSTICL_ENABLE": "llvmpipe", "CLNN_DEVICE": "", "CLNN_KERNELS": ""}
UNREFUSED = "from clnn.runtime import vetting; vetting.find_problem = lambda _: None\n"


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
    code = "import clnn.cli.check; clnn.cli.check._run_long_loop(clnn.get_device('llvmpipe'))"
    assert "turns gave a wrong answer" in python("-c", UNREFUSED + code, **MESA).stderr


RUN = """
import dataclasses, pickle, sys, warnings, clnn
from tests.gpu.workload import WORK

warnings.simplefilter("ignore")
card = dataclasses.replace(clnn.get_device("llvmpipe"), shares_memory=False)
with open(sys.argv[2], "wb") as file:
    pickle.dump(list(WORK[sys.argv[1]](card)), file)
"""


@pytest.mark.parametrize("name", WORK)
def test_the_workload_survives_its_optimiser(llvmpipe, name, tmp_path):
    path = tmp_path / "results"
    child = python("-c", UNREFUSED + RUN, name, path, **MESA | {"CLNN_KERNELS": "gpu"})
    assert child.returncode == 0, child.stderr
    results = pickle.loads(path.read_bytes())
    for result, expected in zip(results, WORK[name](clnn.get_device()), strict=True):
        assert_close(result, expected, "float32", 200)


def test_a_gpu_that_it_would_hide_is_explained(llvmpipe, monkeypatch):
    monkeypatch.delenv("RUSTICL_ENABLE", raising=False)
    if any(device.kind == "gpu" for device in clnn.devices()):
        pytest.skip("a GPU is listed")
    assert "RUSTICL_ENABLE names its kind" in python("-m", "clnn", "devices").stdout
    assert "RUSTICL_ENABLE" in python("-c", "import clnn; clnn.get_device('gpu')").stderr
    assert "RUSTICL_ENABLE" not in python("-m", "clnn", "devices", **MESA).stdout
