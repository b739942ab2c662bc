"""The one way to a device: allocate, copy, launch and wait, in order."""

import math
import time
from collections import deque
from collections.abc import Callable, Hashable, Iterator, Mapping
from dataclasses import replace
from typing import Any, NamedTuple, Protocol, TypeVar

import numpy as np
import numpy.typing as npt
import pyopencl as cl

from clnn.errors import DeviceError
from clnn.runtime import discovery, forks, profiling, shutdown, templates
from clnn.runtime.buffer import HUGE_BYTES, PAGE, Buffer, aligned_empty, aligned_zeros
from clnn.runtime.call import Call
from clnn.runtime.contexts import context_of
from clnn.runtime.device import GPU_GROUP_SIZE, Device, require_room
from clnn.runtime.program import BuiltKernel, Grid, Program, driver_errors
from clnn.runtime.staging import Staging

# A queued launch cannot be cancelled and a wait cannot be interrupted. So long work is fed in
# slices, of which at most _SLICES_AHEAD are queued: Ctrl-C is heard, the driver's queue stays
# small, and the device still never runs dry. Windows also resets a GPU whose kernel runs for 2 s.
SLICE_SECONDS = 0.25
_SLICE_LAUNCHES = 2048
_SLICES_AHEAD = 2

_FEW_ZEROS = 2**15  # are copied from the host sooner than a command to fill them is queued
_FEW_BYTES = 2**20  # are copied sooner than a GPU that shares the host's memory has mapped them
_FLAGS = cl.mem_flags


class BuildPlan(Protocol):
    """What `Queue.plan_and_build` needs to know of an operation's plan."""

    @property
    def group_size(self) -> int: ...
    @property
    def template(self) -> str: ...
    @property
    def parameters(self) -> Mapping[str, Hashable]: ...


class Build(NamedTuple):
    """A plan that has nothing more to say."""

    template: str
    parameters: dict[str, Hashable]
    group_size: int


P = TypeVar("P", bound=BuildPlan)


class Queue:
    """The calling thread's in-order queue on a device. Launches and copies do not wait.

    The GPU family's buffers come from a pool. A CPU driver has the C library's.
    """

    def __init__(self, device: Device) -> None:
        forks.require_usable(discovery.is_in_thread(device))
        self.device = device
        with driver_errors(f"opening {device.name}"):
            self._context = context_of(device)
            self._state = self._context.thread_state()
        self._pools = device.family == "gpu"
        self._in_place = (
            not self._pools and device.shares_memory and discovery.works_in_place(device)
        )
        self._copies: deque[cl.Event] = deque()  # dropping one of these would wait for it
        self._borrowed: list[np.ndarray] = []  # the driver would not keep these alive itself
        self._shared: dict[tuple[int, int], Buffer] = {}  # by their first and end address
        self._slices: deque[cl.Event] = deque()
        self._slice_fill = 0.0

    def __enter__(self) -> "Queue":
        return self

    def __exit__(self, *exception: object) -> None:
        """Let queued work end before the host arrays that it uses can be freed."""
        try:
            self.wait()
        except KeyboardInterrupt:
            self.wait()
            raise
        self._state.trim_pool(self.device)

    @property
    def handle(self) -> cl.CommandQueue:
        """The driver's queue, for one more command."""
        self._state.is_busy = True
        return self._state.current_queue()

    def program(self, template: str, **parameters: Hashable) -> Program:
        """Render and build a template, once per device and set of parameters."""
        key = (template, *sorted(parameters.items()), *templates.added.values())
        with self._context.lock:
            if key not in self._context.programs:
                self._context.programs[key] = Program(self._context.handle, template, parameters)
            return self._context.programs[key]

    def plan_and_build(self, plan_for: Callable[[Device], P]) -> tuple[P, Program]:
        """Plan and build, and plan again for smaller groups if the built kernels ask for them."""
        device = self.device
        while True:
            plan = plan_for(device)
            program = self.program(plan.template, **plan.parameters)
            if plan.group_size <= program.max_group_size:
                return plan, program
            device = replace(device, max_group_size=program.max_group_size)

    def empty(self, size: int, dtype: npt.DTypeLike, on_host: bool = False) -> Buffer:
        """Allocate memory for kernels to fill.

        With `on_host`, a device that shares the host's memory gets it from NumPy. Then `take`
        copies nothing, and a large buffer has huge pages, which are much quicker to touch first.
        """
        dtype = np.dtype(dtype)
        nbytes = size * dtype.itemsize
        if not (on_host and self.device.shares_memory) or (self._pools and nbytes < _FEW_BYTES):
            return Buffer(self._allocate(nbytes, _FLAGS.READ_WRITE), dtype, size)
        require_room(self.device, nbytes, "An array")
        # Intel's GPUs work in place only on whole cache lines that begin on a page.
        padded = min(nbytes + -nbytes % PAGE * self._pools, self.device.max_buffer)
        array = aligned_empty(padded // dtype.itemsize, dtype)
        profiling.note_allocation(array.base)
        return replace(self._on_array(array, _FLAGS.READ_WRITE), size=size, host=array[:size])

    def scratch(self, size: int, dtype: npt.DTypeLike) -> Buffer:
        """Allocate working memory that may be large: on huge pages, or else from the pool."""
        return self.empty(size, dtype, on_host=not self._pools)

    def zeros(self, size: int, dtype: npt.DTypeLike) -> Buffer:
        if size <= _FEW_ZEROS and not self._pools:
            return self.upload(np.zeros(size, dtype))
        if self.device.kind == "cpu" and self.device.shares_memory and not self._pools:
            require_room(self.device, size * np.dtype(dtype).itemsize, "An array")
            return self.adopt(aligned_zeros(size, np.dtype(dtype)))
        buffer = self.empty(size, dtype)
        self.clear(buffer)
        return buffer

    def upload(self, array: np.ndarray) -> Buffer:
        """Copy an array into memory that kernels may change. Other threads must await a `wait`."""
        array = np.ascontiguousarray(array)
        if self._pools or profiling.active:
            return self._sent(array.copy() if self.device.shares_memory else array)
        handle = self._allocate(array.nbytes, _FLAGS.READ_WRITE | _FLAGS.COPY_HOST_PTR, array)
        return Buffer(handle, array.dtype, array.size)

    def placed(self, array: np.ndarray) -> Buffer:
        """Do as `adopt` does with a copy."""
        (copy := aligned_empty(array.size, array.dtype))[:] = array.ravel()
        return self.adopt(copy)

    def _sent(self, array: np.ndarray) -> Buffer:
        buffer = Buffer(self._allocate(array.nbytes, _FLAGS.READ_WRITE), array.dtype, array.size)
        self.write(buffer, array)
        return buffer

    def adopt(self, array: np.ndarray) -> Buffer:
        """Do as `upload` does with an `aligned_empty` array that the host will not use again.

        A CPU keeps it. A large one has huge pages, which the driver's own memory has not.
        """
        is_kept = self._in_place or array.nbytes >= HUGE_BYTES
        if not is_kept or self.device.kind != "cpu" or not self.device.shares_memory:
            return self.upload(array)
        profiling.note_allocation(array.base)
        return self.wrap(array)

    def wrap(self, array: np.ndarray) -> Buffer:
        """Let a CPU's kernels read and change a C-ordered array in place."""
        return self._on_array(array, _FLAGS.READ_WRITE)

    def share(self, array: np.ndarray) -> Buffer:
        """Let kernels read an array: in place where the device can, else from a copy.

        The array must stay as it is until `wait`.
        """
        if not (array.flags.c_contiguous and array.flags.aligned):
            array = array.copy()
        first = array.__array_interface__["data"][0]
        span = first, first + array.nbytes
        if span in self._shared:  # as in X @ X.T
            return self._shared[span].view(array.dtype)
        if self._reads_in_place(*span):
            # Intel's GPU driver cannot pin read-only pages, and needs this flag to copy them.
            flags = _FLAGS.READ_ONLY | _FLAGS.HOST_READ_ONLY * (not array.flags.writeable)
            if discovery.works_in_place(self.device):
                flags = 0  # Intel's runtime for CPUs would copy an unaligned READ_ONLY array
            self._shared[span] = self._on_array(array, flags)
            return self._shared[span]
        return self._sent(array)

    def _reads_in_place(self, first: int, end: int) -> bool:
        """OpenCL leaves buffers on overlapping memory undefined. CPUs are known to take them."""
        if self.device.kind == "cpu" or not self.device.shares_memory:
            return self.device.shares_memory
        overlaps = any(first < other_end and other < end for other, other_end in self._shared)
        return end - first >= _FEW_BYTES and first % PAGE == end % 64 == 0 and not overlaps

    def _on_array(self, array: np.ndarray, flags: int) -> Buffer:
        self._borrowed.append(array)
        handle = self._allocate(array.nbytes, flags | _FLAGS.USE_HOST_PTR, array)
        return Buffer(handle, array.dtype, array.size, array.reshape(-1))

    def take(self, buffer: Buffer) -> np.ndarray:
        """Wait, and return the contents of a buffer that no kernel will use again."""
        return self.read(buffer, buffer.host)

    def take_later(self, buffer: Buffer) -> np.ndarray:
        """Do as `take` does without waiting. The array is filled after the next `wait`."""
        array = np.empty(buffer.size, buffer.dtype) if buffer.host is None else buffer.host
        self.read_later(buffer, array)
        return array

    def _allocate(self, nbytes: int, flags: int, array: np.ndarray | None = None) -> cl.Buffer:
        require_room(self.device, nbytes, "An array")
        if nbytes == 0:  # OpenCL has no empty buffer
            nbytes, flags, array = 8, _FLAGS.READ_WRITE, None
        with driver_errors(f"allocating {nbytes} bytes"):
            if array is None and self._pools and nbytes <= self.device.max_buffer // 2:
                return self._state.pooled(nbytes)
            if not flags & _FLAGS.USE_HOST_PTR:
                profiling.note_allocation()
            return cl.Buffer(self._context.handle, flags, nbytes, array)

    def _note_copy(self, direction: str, nbytes: int, event: cl.Event) -> None:
        if profiling.active:
            profiling.note(profiling.Copy(direction, nbytes, self.device), event)

    def clear(self, buffer: Buffer) -> None:
        if not (nbytes := buffer.nbytes):
            return
        with driver_errors("clearing a buffer"):
            if self.device.kind == self.device.family == "cpu":
                zero = np.zeros(1, f"u{math.gcd(nbytes, 8)}")
                event = cl.enqueue_fill_buffer(self.handle, buffer.handle, zero, 0, nbytes)
            else:  # that command has left wrong values on Apple's GPUs, and fails on NVIDIA's
                element, count = ("uchar", nbytes) if nbytes % 4 else ("uint", nbytes // 4)
                kernel = self.program("runtime/clear", element=element)["clear"]
                size = min(GPU_GROUP_SIZE, self.device.max_group_size, kernel.max_group_size)
                items = size * min(-(-count // size), 16 * self.device.compute_units)
                event = kernel.start(self.handle, [buffer.handle, count], Grid((items,), (size,)))
            self._note_copy("fill", nbytes, event)

    def part(self, source: Buffer, span: slice) -> Buffer:
        """Copy a span of a buffer into a new one."""
        target = self.empty(span.stop - span.start, source.dtype)
        self._copy(target, 0, source, span.start, target.size)
        return target

    def insert(self, target: Buffer, start: int, source: Buffer) -> None:
        """Copy all of `source` into `target`, from its element `start` on."""
        self._copy(target, start, source, 0, source.size)

    def _copy(self, target: Buffer, to: int, source: Buffer, start: int, count: int) -> None:
        size, handles = target.dtype.itemsize, (target.handle, source.handle)
        offsets: dict[str, Any] = {"dst_offset": to * size, "src_offset": start * size}
        if count:
            with driver_errors("copying a buffer"):
                event = cl.enqueue_copy(self.handle, *handles, byte_count=count * size, **offsets)
                self._note_copy("on device", count * size, event)

    def write(self, buffer: Buffer, array: np.ndarray) -> None:
        """Queue a copy to the start of a buffer. The array must stay as it is until `wait`."""
        self._transfer(buffer, array, is_read=False)

    def read_later(self, buffer: Buffer, array: np.ndarray) -> None:
        """Queue a copy from the start of a buffer. The array is filled after the next `wait`."""
        self._transfer(buffer, array, is_read=True)

    def _transfer(self, buffer: Buffer, array: np.ndarray, is_read: bool) -> None:
        if array.dtype != buffer.dtype or array.size > buffer.size or not array.flags.c_contiguous:
            raise TypeError(f"An array of {array.size} {array.dtype} does not suit {buffer}")
        if not array.size:
            return
        if self._in_place and buffer.host is not None and not self._state.is_busy:
            # Nothing is queued, and a command would take longer than the copy.
            there, here = buffer.host[: array.size], array.reshape(-1)
            if array is not buffer.host:
                np.copyto(*(here, there) if is_read else (there, here))
            return
        with driver_errors("copying an array"):
            queue, state = self.handle, self._state
            if self.device.shares_memory:
                ends: Any = (array, buffer.handle) if is_read else (buffer.handle, array)
                pieces = [(cl.enqueue_copy(queue, *ends, is_blocking=False), array.nbytes)]
            else:
                state.staging = state.staging or Staging(self.device, queue)
                pieces = state.staging.copy(queue, buffer.handle, array, is_read)
            for event, nbytes in pieces:
                self._copies.append(event)
                self._note_copy("to host" if is_read else "to device", nbytes, event)

    def read(self, buffer: Buffer, array: np.ndarray | None = None) -> np.ndarray:
        """Wait, and return the buffer's contents."""
        if array is None:
            array = np.empty(buffer.size, buffer.dtype)
        if self._in_place and buffer.host is not None and self._state.is_busy:
            self.wait()
        self.read_later(buffer, array)
        if self._state.is_busy:
            self.wait()
        return array

    def bind(self, kernel: BuiltKernel, group_size: int, /, **arguments: Any) -> Call:
        """Check a kernel's arguments. Those that change from launch to launch may be left out."""
        return Call(self.device, self._context, kernel, group_size, arguments)

    def launch(self, call: Call, groups: int, seconds: float = 0.0, /, **rest: Any) -> None:
        """Queue `groups` work-groups, which are expected to take roughly `seconds`.

        A long launch of a kernel that is marked ``SLICEABLE`` is cut between its groups.
        """
        seconds *= rest.get("planes", 1)
        if call.kernel.is_sliceable and seconds * call.kernel.slowness > SLICE_SECONDS:
            for piece in self.slices(call.kernel, groups, seconds, self.device.compute_units):
                self._enqueue(call, piece, 0, rest | {"effort_share": len(piece) / groups})
        elif groups:
            self._enqueue(call, range(groups), seconds, rest)

    def slices(self, kernel: BuiltKernel, total: int, seconds: float, unit: int) -> Iterator[range]:
        """Cut work of roughly `seconds` into whole `unit`s that take a slice, by timing each cut.

        The caller launches a piece before it asks for the next. Its results must not depend on
        where the cuts fall.
        """
        if seconds * kernel.slowness <= SLICE_SECONDS:
            yield range(total)
            return
        first, each = 0, seconds / max(total, 1)
        self.wait()
        while first < total:
            size = max(1, int(SLICE_SECONDS / (each * kernel.slowness)) // unit) * unit
            piece, began = range(first, min(first + size, total)), time.perf_counter()
            yield piece
            self.wait()
            measured = (time.perf_counter() - began) / (each * len(piece))
            # One quick piece proves little, and other shapes may suit the kernel less.
            kernel.slowness, first = max(measured, kernel.slowness / 4, 1), piece.stop

    def _enqueue(self, call: Call, groups: range, seconds: float, rest: dict[str, Any]) -> None:
        shutdown.enter_driver()
        try:
            event = call.enqueue(queue := self.handle, groups, seconds, rest)
            self._slice_fill += max(seconds / SLICE_SECONDS, 1 / _SLICE_LAUNCHES)
            if self._slice_fill >= 1:
                self._slice_fill = 0.0
                self._slices.append(event)
                queue.flush()
                if len(self._slices) > _SLICES_AHEAD:
                    self._slices.popleft().wait()
        except cl.Error as error:
            raise DeviceError(f"Kernel {call.kernel.name} did not launch: {error}") from error
        finally:
            shutdown.leave_driver()

    def flush(self) -> None:
        """Let the device start on the queued work."""
        with driver_errors("starting kernels"):
            self._state.queue.flush()

    def wait(self) -> None:
        """Return when all queued work has ended."""
        state = self._state
        if state.is_busy and profiling.active:
            profiling.note_wait()
        with driver_errors("running kernels"):
            while self._slices:  # one at a time, so that Ctrl-C is heard between them
                self._slices.popleft().wait()
            state.queue.finish()
            if state.staging:
                state.staging.deliver()
        state.is_busy, self._slice_fill = False, 0.0
        self._copies.clear()
