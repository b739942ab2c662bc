"""Long launches are cut by measured time, and the cuts change no result."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

import clnn
from clnn.runtime import queue as queues
from clnn.runtime.device import with_family
from clnn.runtime.program import BuiltKernel
from tests.gpu.workload import WORK


@pytest.mark.parametrize("slowness", [1, 8, 200])
def test_pieces_come_to_take_a_slice_however_wrong_the_estimate(monkeypatch, slowness):
    clock, kernel, times = [0.0], SimpleNamespace(slowness=8.0), []
    monkeypatch.setattr(queues, "time", SimpleNamespace(perf_counter=lambda: clock[0]))
    pieces = []
    for piece in queues.Queue(clnn.get_device()).slices(kernel, 10**6, 10.0, 4):
        times.append(len(piece) * 1e-5 * slowness)
        clock[0] += times[-1]
        pieces.append(piece)
    assert [piece.start for piece in pieces] + [10**6] == [0] + [piece.stop for piece in pieces]
    assert times[2:-1] == pytest.approx([queues.SLICE_SECONDS] * len(times[2:-1]), rel=0.05)
    assert kernel.slowness == pytest.approx(slowness)


@pytest.mark.parametrize(
    "name", ["products", "backprop", "sparse_layers", "swarms", "boltzmann", "sparse", "networks"]
)
def test_the_finest_slices_give_the_same_bits(monkeypatch, name):
    units = 1 if name == "sparse_layers" else 2  # a slice has a group for each
    device = replace(with_family(clnn.get_device(), "gpu"), compute_units=units)
    with clnn.profile() as whole:
        expected = list(WORK[name](device))
    monkeypatch.setattr(BuiltKernel, "slowness", property(lambda _: 1e15, lambda *_: None), False)
    with clnn.profile() as sliced:
        results = list(WORK[name](device))
    assert all(map(np.array_equal, results, expected))
    assert len(sliced.launches) > len(whole.launches)
