import os
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyopencl as cl
import pytest
from hypothesis import settings

import clnn
from clnn.runtime.device import with_family
from clnn.runtime.queue import Queue
from tests.helpers import quick_patterns

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=30, database=None)
settings.load_profile("quick")

if os.name != "posix":  # these are about signals and terminals
    collect_ignore = ["cli/test_faults.py", "cli/test_streams.py"]


@pytest.fixture(scope="session", params=["cpu", "gpu"])
def device(request):
    """The default device, once for each family of kernels."""
    return with_family(clnn.get_device(), request.param)


@pytest.fixture(scope="session", params=["cpu", "gpu", "card"])
def any_memory(request):
    """The same, and as a card that has memory of its own."""
    family = with_family(clnn.get_device(), "cpu" if request.param == "cpu" else "gpu")
    return replace(family, shares_memory=False) if request.param == "card" else family


@pytest.fixture(scope="session")
def data_folder():
    if not os.environ.get("CLNN_DATA"):
        pytest.skip("needs the public data: set CLNN_DATA")
    return Path(os.environ["CLNN_DATA"])


@pytest.fixture(autouse=True, scope="session")
def untuned(tmp_path_factory):
    """The user's own tuning is neither read nor replaced."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("CLNN_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(autouse=True, scope="session")
def poisoned_memory():
    """Fill every fresh float buffer with NaN, so that reading one before writing it shows."""
    empty = Queue.empty

    def poisoned_empty(queue, size, dtype, on_host=False):
        buffer = empty(queue, size, dtype, on_host)
        if buffer.dtype.kind == "f" and buffer.host is not None:
            buffer.host.fill(np.nan)
        elif buffer.dtype.kind == "f" and size:
            nan = np.full(1, np.nan, dtype)
            cl.enqueue_fill_buffer(queue.handle, buffer.handle, nan, 0, buffer.nbytes)
        return buffer

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Queue, "empty", poisoned_empty)
        yield


@pytest.fixture
def launches(monkeypatch):
    """The names of the kernels launched so far."""
    names, launch = [], Queue.launch

    def counted(queue, call, *arguments, **rest):
        names.append(call.kernel.name)
        launch(queue, call, *arguments, **rest)

    monkeypatch.setattr(Queue, "launch", counted)
    return names


@pytest.fixture
def same_rounding(monkeypatch):
    """Send a few rows through the kernels for many, which add in another order."""
    monkeypatch.setattr("clnn.network.fitted.FittedNetwork._of_few", lambda *_: None)
    monkeypatch.setattr("clnn.rbm.inference.Inference._of_few", lambda *_: None)


def pytest_collection_modifyitems(items):
    """Mark the tests that quick.txt lists, and those that choose their own family of kernels."""
    patterns = quick_patterns()
    for item in items:
        if any(pattern.match(item.nodeid) for pattern in patterns):
            item.add_marker(pytest.mark.quick)
        if {"device", "any_memory"} & set(item.fixturenames):
            item.add_marker(pytest.mark.both_families)
