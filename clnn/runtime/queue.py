"""The one way to a device: allocate, copy, launch and wait, in order."""

import math
import threading
from collections import deque
from collections.abc import Callable, Hashable, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any, Protocol, TypeVar

import numpy as np
import numpy.typing as npt
import pyopencl as cl

from clnn.errors import DeviceError
from clnn.runtime import discovery, forks, pocl_threads, shutdown, signals
from clnn.runtime.buffer import Buffer
from clnn.runtime.device import Device, require_room
from clnn.runtime.program import Call, Kernel, Program, driver_errors

# A queued launch cannot be cancelled and a wait cannot be interrupted. So long work is fed in
# slices, of which at most _SLICES_AHEAD are queued: Ctrl-C is heard, the driver's queue stays
# small, and the device still never runs dry.
SLICE_SECONDS = 0.25
_SLICE_LAUNCHES = 2048
_SLICES_AHEAD = 2

_FEW_ZEROS = 2**15  # are copied from the host sooner than a command to fill them is queued
_WIDEST_VECTOR, _HUGE_PAGE = 128, 2**21
HUGE_BYTES = 2**22  # the size from which NumPy asks the system for huge pages
_FLAGS = cl.mem_flags

Ticket = cl.Event | None


class Plan(Protocol):
    """What `Queue.plan_and_build` needs to know of an operation's plan."""

    @property
    def group_size(self) -> int: ...
    @property
    def template(self) -> str: ...
    @property
    def parameters(self) -> Mapping[str, Hashable]: ...


P = TypeVar("P", bound=Plan)


class _Context:
    """What the threads that use one device share: its context and its built programs."""

    def __init__(self, device: Device) -> None:
        with signals.blocked():  # some drivers start their threads here
            self.handle = cl.Context([discovery.handle_of(device)])
        self.programs: dict[Hashable, Program] = {}
        self.lock = threading.Lock()
        self.per_thread = threading.local()


class _ThreadState:
    """One thread's command queue on one device."""

    def __init__(self, context: cl.Context) -> None:
        self.queue, self.thread = cl.CommandQueue(context), threading.get_ident()
        shutdown.workers.add(self)

    def finish(self) -> None:
        with suppress(cl.Error):
            self.queue.finish()


_contexts: dict[int, _Context] = {}
_contexts_lock = threading.Lock()


def aligned_empty(size: int, dtype: np.dtype, allocate: Any = np.empty) -> np.ndarray:
    """Allocate an array that is aligned for any vector. A large one begins on a huge page."""
    step = _HUGE_PAGE if size * dtype.itemsize >= HUGE_BYTES else _WIDEST_VECTOR
    room = allocate(size + -(-step // dtype.itemsize), dtype)
    return np.ndarray(size, dtype, room, -room.ctypes.data % step)


def aligned_zeros(size: int, dtype: np.dtype) -> np.ndarray:
    """Do the same with zeros. The pages of a large array cost nothing until they are used."""
    return aligned_empty(size, dtype, np.zeros)


class Queue:
    """The calling thread's in-order queue on a device. Launches and copies do not wait."""

    def __init__(self, device: Device) -> None:
        forks.require_usable(discovery.is_in_thread(device))
        self.device = device
        with _contexts_lock, driver_errors(f"opening {device.name}"):
            if device.index not in _contexts:
                _contexts[device.index] = _Context(device)
            self._context = _contexts[device.index]
            if not hasattr(per_thread := self._context.per_thread, "state"):
                per_thread.state = _ThreadState(self._context.handle)
        self._queue: cl.CommandQueue = per_thread.state.queue
        self._copies: deque[cl.Event] = deque()  # dropping one of these would wait for it
        self._borrowed: list[np.ndarray] = []  # the driver would not keep these alive itself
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

    @property
    def address(self) -> int:
        """The driver's handle, for another OpenCL library to queue its work on."""
        return int(self._queue.int_ptr)

    def program(self, template: str, **parameters: Hashable) -> Program:
        """Render and build a template, once per device and set of parameters."""
        key = (template, *sorted(parameters.items()))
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
        if not (on_host and self.device.shares_memory):
            return Buffer(self._allocate(size * dtype.itemsize, _FLAGS.READ_WRITE), dtype, size)
        require_room(self.device, size * dtype.itemsize, "An array")
        array, flags = aligned_empty(size, dtype), _FLAGS.READ_WRITE | _FLAGS.USE_HOST_PTR
        return Buffer(self._allocate(array.nbytes, flags, array), dtype, size)

    def zeros(self, size: int, dtype: npt.DTypeLike) -> Buffer:
        if size <= _FEW_ZEROS:
            return self.upload(np.zeros(size, dtype))
        if self.device.kind == "cpu" and self.device.shares_memory:
            require_room(self.device, size * np.dtype(dtype).itemsize, "An array")
            return self.adopt(aligned_zeros(size, np.dtype(dtype)))
        buffer = self.empty(size, dtype)
        self.clear(buffer)
        return buffer

    def upload(self, array: np.ndarray) -> Buffer:
        """Copy an array into memory that kernels may change."""
        array = np.ascontiguousarray(array)
        handle = self._allocate(array.nbytes, _FLAGS.READ_WRITE | _FLAGS.COPY_HOST_PTR, array)
        return Buffer(handle, array.dtype, array.size)

    def adopt(self, array: np.ndarray) -> Buffer:
        """Do as `upload` does with an `aligned_empty` array that the host will not use again.

        A CPU keeps a large one, which has huge pages where the driver's own memory has not.
        """
        if array.nbytes < HUGE_BYTES or self.device.kind != "cpu" or not self.device.shares_memory:
            return self.upload(array)
        handle = self._allocate(array.nbytes, _FLAGS.READ_WRITE | _FLAGS.USE_HOST_PTR, array)
        return Buffer(handle, array.dtype, array.size)

    def share(self, array: np.ndarray) -> Buffer:
        """Let kernels read an array: in place where the device can, else from a copy."""
        if not (array.flags.c_contiguous and array.flags.aligned):
            array = array.copy()
        source = _FLAGS.USE_HOST_PTR if self.device.shares_memory else _FLAGS.COPY_HOST_PTR
        handle = self._allocate(array.nbytes, _FLAGS.READ_ONLY | source, array)
        return Buffer(handle, array.dtype, array.size)

    def take(self, buffer: Buffer) -> np.ndarray:
        """Wait, and return the contents of a buffer that no kernel will use again."""
        array = self.take_later(buffer)
        self.wait()
        return array

    def take_later(self, buffer: Buffer) -> np.ndarray:
        """Do as `take` does without waiting. The array is filled after the next `wait`."""
        own: Any = buffer.handle.hostbuf
        size, dtype = buffer.size, buffer.dtype
        array: np.ndarray = np.empty(size, dtype) if own is None else own.view(dtype)[:size]
        self.read_later(buffer, array)
        return array

    def _allocate(self, nbytes: int, flags: int, array: np.ndarray | None = None) -> cl.Buffer:
        require_room(self.device, nbytes, "An array")
        if nbytes == 0:  # OpenCL has no empty buffer
            nbytes, flags, array = 8, _FLAGS.READ_WRITE, None
        if array is not None and flags & _FLAGS.USE_HOST_PTR:
            self._borrowed.append(array)
        with driver_errors(f"allocating {nbytes} bytes"):
            return cl.Buffer(self._context.handle, flags, nbytes, array)

    def clear(self, buffer: Buffer) -> None:
        if buffer.size:
            with driver_errors("clearing a buffer"):
                nbytes = buffer.size * buffer.dtype.itemsize
                zero = np.zeros(1, f"u{math.gcd(nbytes, 8)}")
                cl.enqueue_fill_buffer(self._queue, buffer.handle, zero, 0, nbytes)

    def copy(self, target: Buffer, source: Buffer) -> None:
        """Fill `target` from the start of `source`."""
        self._copy(target, 0, source, 0, target.size)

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
                cl.enqueue_copy(self._queue, *handles, byte_count=count * size, **offsets)

    def write(self, buffer: Buffer, array: np.ndarray) -> None:
        """Queue a copy to the start of a buffer. The array must stay as it is until `wait`."""
        self._transfer(buffer, array, buffer.handle, array)

    def read_later(self, buffer: Buffer, array: np.ndarray) -> None:
        """Queue a copy from the start of a buffer. The array is filled after the next `wait`."""
        self._transfer(buffer, array, array, buffer.handle)

    def _transfer(self, buffer: Buffer, array: np.ndarray, target: Any, source: Any) -> None:
        if array.dtype != buffer.dtype or array.size > buffer.size or not array.flags.c_contiguous:
            raise TypeError(f"An array of {array.size} {array.dtype} does not suit {buffer}")
        if array.size:
            with driver_errors("copying an array"):
                self._copies.append(cl.enqueue_copy(self._queue, target, source, is_blocking=False))

    def read(self, buffer: Buffer, array: np.ndarray | None = None) -> np.ndarray:
        """Wait, and return the buffer's contents."""
        if array is None:
            array = np.empty(buffer.size, buffer.dtype)
        self.read_later(buffer, array)
        self.wait()
        return array

    def bind(self, kernel: Kernel, group_size: int, /, **arguments: Any) -> Call:
        """Check a kernel's arguments. Those that change from launch to launch may be left out."""
        return Call(self.device, kernel, group_size, arguments)

    def launch(self, call: Call, groups: int, seconds: float = 0.0, /, **rest: Any) -> None:
        """Queue `groups` work-groups, which are expected to take roughly `seconds`."""
        if groups == 0:
            return
        if self.device.kind == "cpu" and not discovery.is_in_thread(self.device):
            pocl_threads.prepare(groups, seconds)
        shutdown.enter_driver()
        try:
            event = call.enqueue(self._queue, groups, rest)
            self._slice_fill += max(seconds / SLICE_SECONDS, 1 / _SLICE_LAUNCHES)
            if self._slice_fill >= 1:
                self._slice_fill = 0.0
                self._slices.append(event)
                self._queue.flush()
                if len(self._slices) > _SLICES_AHEAD:
                    self._slices.popleft().wait()
        except cl.Error as error:
            raise DeviceError(f"Kernel {call.kernel.name} did not launch: {error}") from error
        finally:
            shutdown.leave_driver()

    def ticket(self) -> Ticket:
        """Start the queued work, and name its latest copy to or from the host for `wait_for`."""
        with driver_errors("starting kernels"):
            self._queue.flush()
        return self._copies[-1] if self._copies else None

    def wait_for(self, ticket: Ticket) -> None:
        """Return when the ticket's copy and all before it have ended. Later work goes on."""
        with driver_errors("running kernels"):
            self._wait_for_slices()
            if ticket is not None:
                ticket.wait()
        while any(copy is ticket for copy in self._copies):  # a `wait` may have dropped it
            self._copies.popleft()

    def wait(self) -> None:
        """Return when all queued work has ended."""
        with driver_errors("running kernels"):
            self._wait_for_slices()
            self._queue.finish()
        self._copies.clear()

    def _wait_for_slices(self) -> None:
        while self._slices:  # one at a time, so that Ctrl-C is heard between them
            self._slices.popleft().wait()
        self._slice_fill = 0.0
