"""The PoCL that pip installs, on processors that its compiler does not know."""

import ctypes
import subprocess
from pathlib import Path
from types import SimpleNamespace

import pyopencl as cl
import pytest

from clnn.runtime import pocl_wheel
from tests.helpers import python

PROCESSORS = {
    "Raptor Lake": {"MOCK_VENDOR": "GenuineIntel", "MOCK_SIGNATURE": "b0671", "MOCK_AVX2": "1"},
    "Zen 5": {"MOCK_VENDOR": "AuthenticAMD", "MOCK_SIGNATURE": "b40f40"},
}
FIT = """
import clnn
from sklearn.datasets import load_digits

X, y = load_digits(return_X_y=True)
model = clnn.MLPClassifier((128, 64), max_iter=9, random_state=0).fit(X / 16, y)
print(model.score(X / 16, y) > 0.9, model.predict(X[:1] / 16), clnn.get_device().vector_width)
"""
UNAIDED = "from clnn.runtime import pocl_wheel; pocl_wheel.retarget = lambda _: None\n"
AVX2 = {"avx", "avx2", "fma", "f16c", "bmi1", "bmi2", "movbe"}
AVX512 = AVX2 | {"avx512f", "avx512cd", "avx512bw", "avx512dq", "avx512vl"}


@pytest.fixture(scope="module")
def on(tmp_path_factory):
    """Runs Python on a mock of a processor, with the wheel's driver alone and its own caches."""
    libraries = list(Path(cl.__file__).parent.glob(".libs/libpocl-*.so"))
    if not libraries:
        pytest.skip("needs the PoCL that pip installs")
    if not {"cpuid_fault", "sha_ni", *AVX2} <= set(Path("/proc/cpuinfo").read_text().split()):
        pytest.skip("this processor cannot mock another: it lacks cpuid_fault, SHA or AVX2")
    folder, source = tmp_path_factory.mktemp("mock"), Path(__file__).with_name("other_processor.c")
    subprocess.run(["cc", "-shared", "-fPIC", source, "-o", folder / "mock.so", "-ldl"], check=True)

    def run(processor, code):
        child = python(
            *("-W", "ignore", "-c", code),
            **PROCESSORS[processor],
            LD_PRELOAD=str(folder / "mock.so"),
            HWLOC_COMPONENTS="-x86",
            OCL_ICD_VENDORS=str(libraries[0]),
            POCL_CACHE_DIR=str(folder / "kernels"),
            CLNN_DEVICE="",
            CLNN_KERNELS="",
        )
        if child.returncode == 77:
            pytest.skip("this system does not let a process mock CPUID")
        return child

    return run


@pytest.mark.parametrize("processor", PROCESSORS)
def test_the_readmes_fit(on, processor):
    is_wide = processor == "Zen 5" and "avx512f" in Path("/proc/cpuinfo").read_text()
    child = on(processor, FIT)
    assert child.stdout == f"True [0] {16 if is_wide else 8}\n", child.stderr


@pytest.mark.parametrize("processor", PROCESSORS)
def test_a_driver_that_cannot_be_retargeted_is_refused(on, processor):
    child = on(processor, UNAIDED + FIT)
    assert child.returncode == 1 and "does not know this processor" in child.stderr


def test_nor_does_it_get_small_work_beside_another_device(on):
    code = """
from dataclasses import replace
from clnn.runtime import costs, direct, discovery

(own,) = discovery.discover()
card = replace(own.device, index=1, kind="gpu", family="gpu", problem=None)
discovery._found.append(replace(own, device=card, in_thread=None))
print(own.in_thread is not None, costs.host_cpu(None))
"""
    assert on("Raptor Lake", UNAIDED + code).stdout == "True None\n"


def test_kernels_that_were_cached_for_the_wrong_processor_are_not_used(on):
    """They would crash, so the same source must be built anew, and then be cached again."""
    build = """
import os, pathlib, pyopencl as cl
from clnn.runtime import building, discovery

context, cache = cl.Context([discovery.discover()[0].handle]), os.environ["POCL_CACHE_DIR"]
before = set(pathlib.Path(cache).rglob("program.bc"))
building.build(context, "__kernel void k(__global float *x) { *x = sqrt(*x); }", [])
print(len(set(pathlib.Path(cache).rglob("program.bc")) - before))
"""
    built = [on("Raptor Lake", code).stdout for code in (UNAIDED + build, build, build)]
    assert built == ["1\n", "1\n", "0\n"]


@pytest.mark.parametrize(
    ("width", "features", "model"),
    [
        (16, AVX512, b"skylake-avx512"),
        (16, AVX2 | {"avx512f"}, None),
        (8, AVX512, b"haswell"),
        (8, {"avx"}, b"sandybridge"),
        (4, AVX2, b"x86-64"),
    ],
)
def test_the_model_follows_the_features(width, features, model):
    assert pocl_wheel.model_for(width, features) == model


@pytest.mark.parametrize(("is_the_wheels", "name"), [(False, b"goldmont"), (True, b"other")])
def test_nothing_is_written_unless_all_is_as_expected(monkeypatch, is_the_wheels, name):
    memory = (ctypes.c_char_p * 100)(*[name] * 100)
    handle = SimpleNamespace(
        int_ptr=ctypes.addressof(memory),
        driver_version="3.0-rc2",
        version="OpenCL 3.0 PoCL HSTR: pthread-x86_64-unknown-linux-gnu-goldmont",
        native_vector_width_float=4,
    )
    if is_the_wheels:
        monkeypatch.setattr(pocl_wheel, "is_its_device", lambda _: True)
        monkeypatch.setattr(Path, "read_text", lambda _: "")
    pocl_wheel.retarget([handle])
    assert set(memory) == {name} and handle.int_ptr not in pocl_wheel.targets
