"""Broken machines, each in a process of its own."""

import os
import subprocess
from dataclasses import replace
from types import SimpleNamespace

import pyopencl as cl
import pytest

import clnn
from clnn.cli import check, main
from clnn.runtime import cores, vetting
from tests.helpers import NO_DRIVER, needs_pocl, python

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
        assert "Unset OCL_ICD_VENDORS" in result.stderr


def test_without_a_linker(tmp_path):
    wheel = [device for device in clnn.devices() if device.driver.startswith("PoCL 3.0")]
    if not wheel:
        pytest.skip("only the wheel's PoCL needs the system's linker")
    result = python("-c", MULTIPLY, PATH=str(tmp_path), CLNN_DEVICE=str(wheel[0].index))
    assert result.returncode == 1
    assert "needs the linker `ld`" in result.stderr and "binutils" in result.stderr


@pytest.mark.parametrize(
    ("change", "compiled", "message"),
    [
        ({"available": False}, 8, "unavailable"),
        ({"compiler_available": False}, 8, "no compiler"),
        ({}, 8, None),
        ({}, 0, "does not know this processor"),  # it cannot compile at all
        ({}, 4, "does not know this processor"),
        ({}, 16, "does not know this processor"),
        ({"native_vector_width_float": 4}, 8, "does not know this processor"),
        ({"native_vector_width_float": 16}, 8, None),
        ({"version": "OpenCL 3.0 PoCL aarch64-generic"}, 0, None),
    ],
)
def test_unusable_devices(monkeypatch, change, compiled, message):
    monkeypatch.setattr(vetting, "vector_width", lambda handle: compiled)
    handle = {
        "available": True,
        "compiler_available": True,
        "platform": SimpleNamespace(name="Portable Computing Language"),
        "type": cl.device_type.CPU,
        "driver_version": "3.1",
        "version": "OpenCL 3.0 PoCL HSTR: pthread-x86_64-pc-linux-gnu-goldmont",
        "native_vector_width_float": 8,
    }
    problem = vetting.find_problem(SimpleNamespace(**handle | change))
    assert problem is None if message is None else message in problem


@pytest.mark.parametrize("variable", ["CLNN_THREADS", "LOKY_MAX_CPU_COUNT"])
def test_a_limit_on_threads_reaches_the_driver(variable):
    """joblib's count takes its own variable as it takes a container's quota."""
    if clnn.get_device().kind != "cpu":
        pytest.skip("only a CPU has threads")
    code = """
import os, clnn
from clnn.runtime.discovery import discover
handle = discover()[clnn.get_device().index].handle
print(handle.max_compute_units, "POCL_MAX_PTHREAD_COUNT" in os.environ)
"""
    assert python("-c", code, **{variable: "1"}).stdout == "1 False\n"


@pytest.mark.parametrize(
    ("quota", "requested", "of_a_rank", "threads"),
    [(16, "", None, None), (3, "", None, 3), (3, "", 8, 3), (16, "", 8, 8), (3, "6", 2, 6)],
)
def test_threads_follow_the_quota(monkeypatch, quota, requested, of_a_rank, threads):
    monkeypatch.setattr(os, "cpu_count", lambda: 16)
    monkeypatch.setattr(cores, "allowed", lambda: set(range(16)))
    monkeypatch.setattr("joblib.cpu_count", lambda: quota)
    monkeypatch.setenv("CLNN_THREADS", requested)
    assert cores.thread_limit(of_a_rank) == threads


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_forked_child_gets_advice():
    needs_pocl()
    code = f"{MULTIPLY}\nimport os\nif os.fork():\n    os.wait()\nelse:\n    {MULTIPLY}"
    assert 'get_context("spawn")' in python("-c", code, POCL_DEVICES="pthread").stderr


def test_check_survives_a_driver_that_kills_its_process(monkeypatch):
    assert check.check_device(clnn.get_device()) is None
    run = subprocess.run
    crash = "import os, sys; print('boom', file=sys.stderr, flush=True); os.kill(os.getpid(), 9)"
    monkeypatch.setattr(subprocess, "run", lambda command, **o: run([command[0], "-c", crash], **o))
    assert check.check_device(clnn.get_device()).endswith("signal 9. boom")


def test_check_notices_a_fit_that_goes_wrong(monkeypatch):
    predict = clnn.MLPClassifier.predict_proba
    monkeypatch.setattr(clnn.MLPClassifier, "predict_proba", lambda *given: predict(*given) * 0.99)
    with pytest.raises(clnn.ClnnError, match="a small fit gave a wrong answer"):
        check._fit(clnn.get_device())


def test_check_fails_if_the_default_device_does(monkeypatch, capsys):
    default = clnn.get_device()
    listed = [default, replace(default, index=7)]
    monkeypatch.setattr("clnn.runtime.selection.devices", lambda: listed)
    monkeypatch.setattr(check, "check_device", lambda d: "it crashed." if d == default else None)
    assert main(["devices", "--check"]) == 1
    assert "Set CLNN_DEVICE to 7" in capsys.readouterr().err
