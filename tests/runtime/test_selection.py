import pytest

import clnn
from clnn.runtime import discovery
from clnn.runtime.costs import rough_seconds
from tests.helpers import described

MACHINE = [
    (
        described("Ryzen 9", "cpu", index=0, driver="PoCL 3.0-rc2", max_group_size=4096),
        0,
        "Portable",
    ),
    (described("Ryzen 9", "cpu", index=1, driver="PoCL 7.1"), 1, "Portable"),
    (described("Iris Xe", index=2, shares_memory=True, compute_units=96), 2, "Intel Graphics"),
    (described("RX 7800", index=3, compute_units=60), 3, "AMD APP"),
    (described("RX Broken", index=4, compute_units=99, problem="it is on fire."), 3, "AMD APP"),
]


@pytest.fixture(autouse=True)
def machine(monkeypatch):
    found = [discovery.Found(device, None, *platform) for device, *platform in MACHINE]
    monkeypatch.setattr(discovery, "discover", lambda: found)
    for name in ("CLNN_DEVICE", "CLNN_THREADS", "CLNN_KERNELS", "PYOPENCL_CTX"):
        monkeypatch.delenv(name, raising=False)
    return found


@pytest.mark.parametrize(
    ("spec", "index"),
    [
        (None, 3),
        ("gpu", 3),
        (" CPU ", 1),
        (0, 0),
        ("2", 2),
        ("iris", 2),
        ("pocl 3", 0),
        ("7800", 3),
        ("rx", 3),
    ],
)
def test_by_argument(spec, index):
    assert clnn.get_device(spec).index == index
    assert clnn.get_device(clnn.devices()[index]).index == index


def test_a_cpu_is_the_default_without_a_usable_gpu(machine):
    del machine[2:4]
    assert clnn.get_device().index == 1


@pytest.mark.parametrize(("text", "index"), [("0", 0), ("3:0", 3), ("intel", 2), ("amd:7800", 3)])
def test_argument_beats_clnn_device_beats_pyopencl_ctx(monkeypatch, text, index):
    monkeypatch.setenv("PYOPENCL_CTX", text)
    assert clnn.get_device().index == index
    monkeypatch.setenv("CLNN_DEVICE", "7.1")
    assert clnn.get_device().index == 1
    assert clnn.get_device("iris").index == 2


@pytest.mark.parametrize(
    ("name", "value", "message"),
    [
        ("CLNN_DEVICE", "tpu", r"CLNN_DEVICE='tpu' matches no device.*3: RX 7800"),
        ("CLNN_DEVICE", "9", "matches no device"),
        ("PYOPENCL_CTX", "7:1", "PYOPENCL_CTX='7:1' matches no device"),
        ("CLNN_THREADS", "0", "whole number from 1 up"),
        ("CLNN_THREADS", "two", "whole number from 1 up"),
        ("CLNN_KERNELS", "fpga", "set it to cpu or gpu"),
    ],
)
def test_bad_variables(monkeypatch, name, value, message):
    monkeypatch.setenv(name, value)
    with pytest.raises(ValueError, match=message):
        clnn.get_device()


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ("broken", "cannot be used: it is on fire"),
        (1.5, "a name, an index, a Device or a list"),
        (-1, "matches no"),
    ],
)
def test_bad_arguments(spec, message):
    with pytest.raises(clnn.ClnnError, match=message):
        clnn.get_device(spec)


def test_threads_and_kernels(monkeypatch):
    monkeypatch.setenv("CLNN_THREADS", "3")
    monkeypatch.setenv("CLNN_KERNELS", "gpu")
    cpu = clnn.get_device(0)
    assert (cpu.kind, cpu.family, cpu.compute_units, cpu.max_group_size) == ("cpu", "gpu", 3, 256)
    assert clnn.get_device("gpu").compute_units == 60


@pytest.mark.parametrize(
    ("name", "lanes"),
    [
        ("Intel(R) Corporation Intel(R) Arc(TM) A310 Graphics", 8),
        ("NVIDIA Corporation NVIDIA GeForce RTX 3090", 128),
        ("Advanced Micro Devices, Inc. gfx1100", 128),
        ("Advanced Micro Devices, Inc. gfx1010:xnack-", 128),
        ("Advanced Micro Devices, Inc. gfx906", 64),
        ("AMD AMD Radeon RX 7900 XTX (radeonsi, navi31, LLVM 19, gfx1100)", 64),
        ("Apple Apple M1", 128),
    ],
)
def test_what_a_driver_counts_as_a_unit(name, lanes):
    assert discovery.lanes_per_unit("gpu", name) == lanes
    assert discovery.lanes_per_unit("cpu", name) == 128


def test_many_narrow_units_do_not_outrank_fewer_wide_ones(machine):
    arc = described("Arc A310", index=5, compute_units=96, lanes_per_unit=8)
    machine.append(discovery.Found(arc, None, 4, "Intel Graphics"))
    assert clnn.get_device().index == 3
    small = described("UHD 620", compute_units=24, lanes_per_unit=8)
    assert 2 < rough_seconds(small, 400e9) < 10  # its peak is 400 GFLOP/s
