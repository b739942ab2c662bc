"""Broken machines, each in a process of its own."""

import os
import subprocess
from types import SimpleNamespace

import pyopencl as cl
import pytest

import clnn
from clnn.runtime import check, discovery
from tests.helpers import NO_DRIVER, python

MULTIPLY = "import clnn, numpy; print(clnn.matmul(*numpy.ones((2, 3), 'f')))"


def test_import_is_light():
    heavy = "{'pyopencl', 'sklearn', 'pandas', 'matplotlib', 'scipy', 'mako'}"
    assert (
        python("-c", f"import sys, clnn.cli; print({heavy} & set(sys.modules))").stdout == "set()\n"
    )


def test_without_a_driver():
    assert "devices" in python("-m", "clnn", "--help", **NO_DRIVER).stdout
    listing = python("-c", "import clnn; clnn.MLPClassifier(); print(clnn.devices())", **NO_DRIVER)
    assert listing.stdout == "[]\n"
    for command in (["devices"], ["devices", "--check"], ["demo"]):
        result = python("-m", "clnn", *command, **NO_DRIVER)
        assert result.returncode == 1 and result.stderr.count("\n") == 1
        assert "No OpenCL platform" in result.stderr and "pocl" in result.stderr


def test_without_a_linker(tmp_path):
    wheel = [device for device in clnn.devices() if device.driver.startswith("PoCL 3.0")]
    if not wheel:
        pytest.skip("only the wheel's PoCL needs the system's linker")
    result = python("-c", MULTIPLY, PATH=str(tmp_path), CLNN_DEVICE=str(wheel[0].index))
    assert result.returncode == 1
    assert "needs the linker `ld`" in result.stderr and "binutils" in result.stderr


@pytest.mark.parametrize(
    ("change", "compiles", "message"),
    [
        ({"available": False}, True, "unavailable"),
        ({"compiler_available": False}, True, "no compiler"),
        ({"version": "OpenCL 3.0 PoCL x86_64-generic"}, False, "newer than its driver's compiler"),
        ({"version": "OpenCL 3.0 PoCL aarch64-generic"}, True, None),
    ],
)
def test_unusable_devices(monkeypatch, change, compiles, message):
    monkeypatch.setattr(discovery, "_compiles", lambda handle: compiles)
    handle = {
        "available": True,
        "compiler_available": True,
        "platform": SimpleNamespace(name="Portable Computing Language"),
        "type": cl.device_type.CPU,
        "driver_version": "3.1",
        "version": "",
    }
    problem = discovery.find_problem(SimpleNamespace(**handle | change))
    assert problem is None if message is None else message in problem


def test_clnn_threads_reaches_the_driver():
    if clnn.get_device().kind != "cpu":
        pytest.skip("only a CPU has threads")
    code = """
import os, clnn
from clnn.runtime.discovery import discover
handle = discover()[clnn.get_device().index].handle
print(handle.max_compute_units, "POCL_MAX_PTHREAD_COUNT" in os.environ)
"""
    assert python("-c", code, CLNN_THREADS="1").stdout == "1 False\n"


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_forked_child_gets_advice():
    code = f"{MULTIPLY}\nimport os\nif os.fork():\n    os.wait()\nelse:\n    {MULTIPLY}"
    assert 'get_context("spawn")' in python("-c", code, POCL_DEVICES="pthread").stderr


def test_check_survives_a_driver_that_kills_its_process(monkeypatch):
    assert check.check_device(clnn.get_device()) is None
    run = subprocess.run
    crash = "import os, sys; print('boom', file=sys.stderr, flush=True); os.kill(os.getpid(), 9)"
    monkeypatch.setattr(subprocess, "run", lambda command, **o: run([command[0], "-c", crash], **o))
    assert check.check_device(clnn.get_device()).endswith("signal 9. boom")


def test_the_trial_build_passes_on_a_working_device():
    assert discovery._compiles(discovery.discover()[clnn.get_device().index].handle)


@pytest.mark.parametrize(
    ("target", "reported", "width"),
    [("znver3", 16, 8), ("znver4", 16, 16), ("skylake-avx512", 16, 16), ("znver1", 4, 4)],
)
def test_vectors_are_as_wide_as_the_compiler_makes_them(target, reported, width):
    handle = SimpleNamespace(
        platform=SimpleNamespace(name="Portable Computing Language"),
        version=f"OpenCL 3.0 PoCL HSTR: pthread-x86_64-unknown-linux-gnu-{target}",
        native_vector_width_float=reported,
    )
    assert discovery.vector_width(handle) == width
