import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import clnn
from clnn.dense import matmul_calls
from clnn.runtime.device import Device
from clnn.runtime.discovery import discover
from clnn.sparse import times_dense_gpu
from clnn.training.monitor import FitMonitor

ROOT = Path(__file__).parents[1]
posix_only = pytest.mark.skipif(os.name != "posix", reason="needs a POSIX system")
NO_DRIVER = {"OCL_ICD_VENDORS": "/nonexistent/libno-such-driver.so"}


def needs(dtype):
    if np.dtype(dtype) == np.float64 and not clnn.get_device().fp64:
        pytest.skip("the device has no fp64")


def needs_pocl():
    if not clnn.get_device().driver.startswith("PoCL"):
        pytest.skip("needs PoCL as the default device")


def needs_lanes(device):
    """Any driver emulates wider vectors, unless it has a library for them that it cannot call."""
    found = discover()[device.index]
    if found.device.vector_width < min(device.vector_width, found.handle.native_vector_width_float):
        pytest.skip("this driver cannot compile vectors of the processor's own width")


def forget_bound_calls():
    """Make the products ask for their programs again, for a test that watches what is built."""
    matmul_calls.calls_for.cache_clear()
    times_dense_gpu._calls.cache_clear()


def assert_close(actual, expected, dtype, epsilons):
    """Equal to within so many of `dtype`'s epsilons of the largest expected value."""
    expected = np.asarray(expected)
    assert np.shape(actual) == expected.shape
    tolerance = epsilons * np.finfo(dtype).eps * np.abs(expected).max(initial=1e-30)
    np.testing.assert_allclose(actual, expected, rtol=0, atol=tolerance, equal_nan=False)


def flat(model_or_parameters):
    """Every weight and bias in one vector."""
    if hasattr(model_or_parameters, "coefs_"):
        model_or_parameters = model_or_parameters.coefs_, model_or_parameters.intercepts_
    listed = (array for arrays in model_or_parameters for array in arrays)
    return np.concatenate([(a.toarray() if hasattr(a, "nnz") else a).ravel() for a in listed])


def python(*arguments, cwd=ROOT, **environment):
    return subprocess.run(
        [sys.executable, *arguments],
        env=os.environ | environment,
        cwd=cwd,
        capture_output=True,
        text=True,
        timeout=300,
    )


def described(name="Card", kind="gpu", **limits):
    """A device that exists only as a description."""
    defaults = {
        "index": 0,
        "driver": "Vendor 1.0",
        "family": "cpu" if kind == "cpu" else "gpu",
        "compute_units": 40,
        "max_group_size": 256,
        "local_memory": 32 * 1024,
        "global_memory": 2**33,
        "max_buffer": 2**31,
        "shares_memory": kind == "cpu",
    }
    return Device(name=name, kind=kind, **defaults | limits)


def blobs(rows=150, features=7, classes=3, seed=0):
    random = np.random.default_rng(seed)
    y = np.arange(rows) % classes
    centres = np.random.default_rng(99).normal(size=(classes, features))
    return centres[y] + random.normal(size=(rows, features)), y


def press_ctrl_c_after(patch, epochs):
    """End a round at so many epochs of any fit, and interrupt the one that follows."""
    round_length = FitMonitor.round_length

    def interrupted(monitor):
        if not (left := epochs - monitor.progress.epochs):
            raise KeyboardInterrupt
        return min(round_length(monitor), left)

    patch.setattr(FitMonitor, "round_length", interrupted)


def press_ctrl_c_at_call(patch, owner, name, count):
    """Interrupt just before one call of a method. Return a list that grows with its calls."""
    original, calls = getattr(owner, name), []

    def interrupted(*arguments, **options):
        calls.append(1)
        if len(calls) == count:
            raise KeyboardInterrupt
        return original(*arguments, **options)

    patch.setattr(owner, name, interrupted)
    return calls


def quick_patterns():
    lines = (ROOT / "tests/quick.txt").read_text().splitlines()
    return [re.compile(f"tests/{line}") for line in lines if line and not line.startswith("#")]
