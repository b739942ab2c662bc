"""The pool, pinned staging, and what is shared with a device in place."""

from dataclasses import replace

import numpy as np
import pyopencl as cl
import pytest
from hypothesis import given
from hypothesis import strategies as st

import clnn
from clnn.runtime.buffer import aligned_empty
from clnn.runtime.device import with_family
from clnn.runtime.queue import Queue
from clnn.runtime.staging import Staging


@pytest.fixture(scope="module")
def card():
    return replace(with_family(clnn.get_device(), "gpu"), shares_memory=False)


@given(st.lists(st.integers(1, 9000), min_size=1, max_size=30))
def test_copies_of_any_size_pass_through_a_small_ring(card, sizes):
    queue = Queue(card)
    staging = Staging(replace(card, global_memory=16 * 4096), queue.handle)
    sent = [np.random.default_rng(size).integers(256, size=size, dtype=np.uint8) for size in sizes]
    buffers, back = [queue.empty(size, np.uint8) for size in sizes], list(map(np.empty_like, sent))
    for buffer, array in zip(buffers, sent, strict=True):
        staging.copy(queue.handle, buffer.handle, source := array.copy(), is_read=False)
        source[:] = 0
    for buffer, array in zip(buffers, back, strict=True):
        staging.copy(queue.handle, buffer.handle, array, is_read=True)
    staging.deliver()
    assert all(map(np.array_equal, sent, back))


def test_an_upload_is_of_the_array_as_it_was(any_memory):
    with Queue(any_memory) as queue:
        buffer = queue.upload(array := np.ones(10**6, np.float32))
        array[:] = 2
        assert (queue.read(buffer) == 1).all()


def test_a_dropped_buffer_is_used_again_until_the_pool_is_too_large(card):
    def allocations(device):
        with clnn.profile() as recorded, Queue(device) as queue:
            queue.empty(3 * 2**20 + 12345, np.uint8)
        return len(recorded._allocations)

    small = replace(card, global_memory=2**23)
    allocations(small)
    assert [allocations(device) for device in (card, card, small, card)] == [1, 0, 0, 1]


def test_no_two_buffers_lie_on_one_array():
    integrated = replace(with_family(clnn.get_device(), "gpu"), kind="gpu", shares_memory=True)
    array = aligned_empty(2**20, np.dtype(np.float32))
    array[:] = 1
    with Queue(integrated) as queue:
        whole = queue.share(array)
        assert whole.host is not None and queue.share(array.reshape(4, -1)).handle is whole.handle
        assert (part := queue.share(array[2**19 :])).host is None and (queue.read(part) == 1).all()
    with Queue(integrated) as queue:
        assert queue.share(array[1:]).host is None  # it does not begin on a page
        result = queue.empty(2**18 + 1, np.float32, on_host=True)
        assert result.host.ctypes.data % 4096 == result.handle.size % 64 == 0


def test_a_read_only_array_is_marked_so(tmp_path, monkeypatch):
    monkeypatch.setattr("clnn.runtime.discovery.works_in_place", lambda _: False)
    np.save(tmp_path / "x.npy", np.arange(9.0))
    with Queue(replace(clnn.get_device("cpu"), shares_memory=True)) as queue:
        mapped = queue.share(np.load(tmp_path / "x.npy", mmap_mode="r"))
        assert mapped.handle.flags & cl.mem_flags.HOST_READ_ONLY
        assert queue.read(mapped).tolist() == list(range(9))
