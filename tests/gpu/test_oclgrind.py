"""Every kernel of the GPU family in Oclgrind, which sees the races and overruns that PoCL hides."""

import os
import pickle

import pytest

import clnn
from experiments.gpu.loads import find_oclgrind
from tests.gpu.simulated import check
from tests.gpu.workload import TEMPLATES, WORK
from tests.helpers import assert_close, python

# These are for CPUs, in templates that both families share.
CPU_ONLY = {f"sparse/product_steps.{name}" for name in ("make_masks", "sample_spans")}


@pytest.fixture(scope="module")
def simulate(tmp_path_factory):
    """Gives the results, the kernels that were built and launched, and Oclgrind's reports."""
    if (library := find_oclgrind()) is None:
        (pytest.fail if os.environ.get("CLNN_CI") else pytest.skip)(
            "needs Oclgrind: install oclgrind"
        )

    def simulate(name):
        folder = tmp_path_factory.mktemp(name)
        child = python(
            *("-m", "tests.gpu.simulated", name, folder / "results"),
            OCL_ICD_VENDORS=str(library),
            OCLGRIND_DATA_RACES="1",
            OCLGRIND_BUILD_OPTIONS="-Drestrict=",  # it cannot load what inlining makes of that
            OCLGRIND_LOG=str(folder / "log"),
            PYOPENCL_NO_CACHE="1",
            CLNN_DEVICE="",
            CLNN_THREADS="",
        )
        assert child.returncode == 0, child.stderr
        # It exits with 0 whatever it finds.
        return *pickle.loads((folder / "results").read_bytes()), (folder / "log").read_text()

    return simulate


@pytest.mark.parametrize(
    ("fault", "report"),
    [("race", "data race"), ("overrun", "Invalid write"), ("barrier", "divergence")],
)
def test_a_planted_fault_is_reported(simulate, fault, report):
    assert report in simulate(fault)[-1]


def test_every_kernel_runs_without_a_report_and_gives_the_right_answer(simulate):
    built, launched = set(), set()
    for name, work in (WORK | {"check": check}).items():
        results, own_built, own_launched, reports = simulate(name)
        assert not reports, f"{name}: {reports[:3000]}"
        for result, expected in zip(results, work(clnn.get_device()), strict=True):
            assert_close(result, expected, "float32", 200)
        built, launched = built | own_built, launched | own_launched
    assert {kernel.partition(".")[0] for kernel in built} == TEMPLATES
    assert built - launched == CPU_ONLY
