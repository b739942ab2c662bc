from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

import clnn
from clnn.errors import DeviceError
from clnn.runtime import discovery, program, templates
from clnn.runtime.buffer import Local
from clnn.runtime.device import with_family
from clnn.runtime.queue import Queue

SOURCE = """
__kernel void add(__global float *values, __local float *room, const int amount)
{
    room[0] = amount;
    values[get_global_id(0)] += room[0];
}
"""


@pytest.fixture
def queue():
    with Queue(clnn.get_device()) as queue:
        yield queue


@pytest.fixture
def renders(monkeypatch):
    """Stands in for the templates, and lists what was asked for."""
    asked = []

    def render(name, **parameters):
        asked.append(name)
        return "this is not C" if name == "broken" else SOURCE

    monkeypatch.setattr(program, "render", render)
    return asked


def test_a_template_is_rendered_and_built_once(queue, renders):
    first = queue.program("once", size=1)
    assert Queue(queue.device).program("once", size=1) is first
    assert queue.program("once", size=2) is not first
    assert renders == ["once", "once"]


def test_failures_to_render_and_to_build(queue, renders):
    with pytest.raises(clnn.ClnnError, match=r"(?s)matmul_naive did not render.*dtype"):
        templates.render("dense/matmul_naive", abreast=False)
    with pytest.raises(DeviceError, match="while building broken"):
        queue.program("broken")


def test_launches_are_checked(queue, renders):
    kernel, values = queue.program("add")["add"], queue.zeros(4, np.float32)
    good = {"values": values, "room": Local(1)}
    call = queue.bind(kernel, 1, **good)
    queue.launch(call, 3, amount=2)
    queue.launch(call, 0, amount=9)
    assert queue.read(values).tolist() == [2, 2, 2, 0]
    with pytest.raises(TypeError, match=r"no value for \['amount'\]"):
        queue.launch(call, 1)
    with pytest.raises(DeviceError, match="cannot take amount=2147483648"):
        queue.launch(call, 1, amount=2**31)
    with pytest.raises(TypeError, match="values must be a buffer of float32"):
        queue.bind(kernel, 1, **good | {"values": queue.zeros(4, np.int32)})
    with pytest.raises(DeviceError, match="of local memory"):
        queue.bind(kernel, 1, **good | {"room": Local(queue.device.local_memory // 4 + 1)})
    with pytest.raises(DeviceError, match="work-items a group"):
        queue.bind(kernel, queue.device.max_group_size + 1, **good)


def test_a_plan_shrinks_to_what_the_built_kernel_allows(queue, monkeypatch):
    monkeypatch.setattr(Queue, "program", lambda *_: SimpleNamespace(max_group_size=3))
    plan, _ = queue.plan_and_build(
        lambda device: SimpleNamespace(template="", parameters={}, group_size=device.max_group_size)
    )
    assert plan.group_size == 3


def test_shared_memory_is_not_copied(queue, renders):
    if (queue.device.kind, queue.device.family) != ("cpu", "cpu"):
        pytest.skip("only a CPU device is sure to work in place")
    call = queue.bind(queue.program("add")["add"], 1, room=Local(1), amount=7)
    buffer = queue.empty(4, np.float32, on_host=True)
    (array := buffer.host)[:] = 1
    queue.launch(call, 4, values=buffer)
    queue.wait()
    assert array.tolist() == [8] * 4  # seen with no read
    shared = queue.share(array)
    array[:] = 3
    assert queue.read(shared).tolist() == [3] * 4


def test_empty_and_oversized_buffers(queue):
    assert queue.read(queue.upload(np.zeros(0, np.float32))).size == 0
    with pytest.raises(ValueError, match=r"needs 2 KiB.* at most 1 KiB"):
        Queue(replace(queue.device, max_buffer=1024)).upload(np.zeros(512, np.float32))


def test_threads_share_kernels_without_mixing_arguments():
    def multiply(number):
        a = np.full((40 + number, 50), number, np.float32)
        return all((clnn.matmul(a, a.T) == 50 * number**2).all() for _ in range(20))

    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(multiply, range(8)))


@pytest.mark.parametrize("size", [1, 3, 4, 1001, 70_000])
def test_clearing_reaches_every_byte_and_no_more(any_memory, size):
    with Queue(any_memory) as queue:
        whole = queue.upload(np.ones(size + 5, np.uint8))
        queue.clear(replace(whole, size=size))
        assert queue.read(whole).tolist() == [0] * size + [1] * 5


def test_a_gpu_is_not_cleared_by_its_drivers_command(monkeypatch):
    monkeypatch.delattr("pyopencl.enqueue_fill_buffer")
    with Queue(with_family(clnn.get_device(), "gpu")) as queue:
        assert not queue.read(queue.zeros(10, np.int32)).any()


def test_a_call_runs_on_the_hosts_arrays(queue, renders):
    if not discovery.works_in_place(queue.device):
        pytest.skip("needs a CPU that works in place")
    values = np.zeros(5, np.float32)
    call = queue.bind(queue.program("add")["add"], 1, room=Local(1))
    call.run(2, values=values[1:], amount=3)
    call.given(values=values, amount=1).run(3)
    assert values.tolist() == [1, 4, 4, 0, 0]
    with pytest.raises(TypeError, match=r"no value for \['values'\]"):
        call.run(1, amount=1)
    with pytest.raises(TypeError, match="values must be a buffer of float32"):
        call.run(1, values=np.zeros(5), amount=1)


def test_an_unaligned_array_is_read_where_it_lies(queue):
    """Intel's runtime copies one whose buffer is marked as read-only."""
    if not discovery.works_in_place(queue.device):
        pytest.skip("needs a CPU that works in place")
    array = np.zeros(4097, np.float32)[1:]
    shared = queue.share(array)
    array[:] = 3
    assert (queue.read(shared) == 3).all()
