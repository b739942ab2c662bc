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
from clnn.runtime import discovery, shutdown, signals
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
_PAGE, _HUGE_PAGE = 2**12, 2**21
_FLAGS = cl.mem_flags

Ticket = cl.Event | None


class Plan(Protocol):
    """What `Queue.fitted` needs to know of an operation's plan."""

    @property
    def group_size(self) -> int: ...
    @property
    def template(self) -> str: ...
    @property
    def parameters(self) -> Mapping[str, Hashable]: ...


P = TypeVar("P", bound=Plan)


class _Context:
    """What the threads that use one device share: its context and its built programs."""

    def __init__(self, index: int) -> None:
        with signals.blocked():  # some drivers start their threads here
            self.handle = cl.Context([discovery.discover()[index].handle])
        self.programs: dict[Hashable, Program] = {}
        self.lock = threading.Lock()
        self.per_thread = threading.local()


class _ThreadState:
    """What one thread keeps on one device from call to call."""

    def __init__(self, context: cl.Context) -> None:
        self.queue = cl.CommandQueue(context)
        self.scratch: cl.Buffer | None = None
        shutdown.workers.add(self)

    def finish(self) -> None:
        with suppress(cl.Error):
            self.queue.finish()


_contexts: dict[int, _Context] = {}
_contexts_lock = threading.Lock()


def _aligned(room: np.ndarray, step: int, nbytes: int) -> np.ndarray:
    return room[-room.ctypes.data % step :][:nbytes]


class Queue:
    """The calling thread's in-order queue on a device. Launches and copies do not wait."""

    def __init__(self, device: Device) -> None:
        discovery.require_same_process()
        self.device = device
        with _contexts_lock, driver_errors(f"opening {device.name}"):
            if device.index not in _contexts:
                _contexts[device.index] = _Context(device.index)
            self._context = _contexts[device.index]
            if not hasattr(per_thread := self._context.per_thread, "state"):
                per_thread.state = _ThreadState(self._context.handle)
        self._mine: _ThreadState = per_thread.state
        self._queue = self._mine.queue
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

    def fitted(self, plan_for: Callable[[Device], P]) -> tuple[P, Program]:
        """Plan and build, and plan again for smaller groups if the built kernels ask for them."""
        device = self.device
        while True:
            plan = plan_for(device)
            program = self.program(plan.template, **plan.parameters)
            if plan.group_size <= program.max_group_size:
                return plan, program
            device = replace(device, max_group_size=program.max_group_size)

    def empty(self, size: int, dtype: npt.DTypeLike) -> Buffer:
        dtype = np.dtype(dtype)
        return Buffer(self._allocate(size * dtype.itemsize, _FLAGS.READ_WRITE), dtype, size)

    def zeros(self, size: int, dtype: npt.DTypeLike) -> Buffer:
        if size <= _FEW_ZEROS:
            return self.upload(np.zeros(size, dtype))
        buffer = self.empty(size, dtype)
        self.clear(buffer)
        return buffer

    def scratch(self, size: int, dtype: npt.DTypeLike) -> Buffer:
        """Working memory that this thread's launches take in turn. It holds nothing between them.

        Fresh pages would cost a short kernel more than its arithmetic does.
        """
        dtype = np.dtype(dtype)
        if self._mine.scratch is None or self._mine.scratch.size < size * dtype.itemsize:
            self._mine.scratch = self._allocate(size * dtype.itemsize, _FLAGS.READ_WRITE)
        return Buffer(self._mine.scratch, dtype, size)

    def upload(self, array: np.ndarray) -> Buffer:
        """Copy an array into memory that kernels may change."""
        array = np.ascontiguousarray(array)
        handle = self._allocate(array.nbytes, _FLAGS.READ_WRITE | _FLAGS.COPY_HOST_PTR, array)
        return Buffer(handle, array.dtype, array.size)

    def filled(self, size: int, dtype: npt.DTypeLike, fill: Callable[[np.ndarray], None]) -> Buffer:
        """Like `upload` of an array of zeros that `fill` has written to, without the copy."""
        nbytes = size * np.dtype(dtype).itemsize
        require_room(self.device, nbytes, "An array")
        fill(array := _aligned(np.zeros(nbytes + _PAGE, np.uint8), _PAGE, nbytes).view(dtype))
        source = _FLAGS.USE_HOST_PTR if self.device.shares_memory else _FLAGS.COPY_HOST_PTR
        return Buffer(self._allocate(nbytes, _FLAGS.READ_WRITE | source, array), array.dtype, size)

    def share(self, array: np.ndarray) -> Buffer:
        """Let kernels read an array: in place where the device can, else from a copy."""
        if not (array.flags.c_contiguous and array.flags.aligned):
            array = array.copy()
        source = _FLAGS.USE_HOST_PTR if self.device.shares_memory else _FLAGS.COPY_HOST_PTR
        handle = self._allocate(array.nbytes, _FLAGS.READ_ONLY | source, array)
        return Buffer(handle, array.dtype, array.size)

    def output(self, array: np.ndarray) -> Buffer:
        """A buffer for kernels to fill. `read` into the same array copies only if it has to."""
        if not self.device.shares_memory:
            return self.empty(array.size, array.dtype)
        handle = self._allocate(array.nbytes, _FLAGS.READ_WRITE | _FLAGS.USE_HOST_PTR, array)
        return Buffer(handle, array.dtype, array.size)

    def result(self, size: int, dtype: npt.DTypeLike) -> Buffer:
        """A buffer for kernels to fill, which `take` can hand to the host without a copy.

        Large working memory is better had this way too: NumPy asks the system for huge pages.
        """
        if not self.device.shares_memory:
            return self.empty(size, dtype)
        require_room(self.device, size * np.dtype(dtype).itemsize, "An array")
        return self.output(np.empty(size, dtype))

    def workspace(self, size: int, dtype: npt.DTypeLike) -> Buffer:
        """Like `empty`, but in huge pages where it can be, which fill a cache's sets evenly."""
        nbytes = size * np.dtype(dtype).itemsize
        if not self.device.shares_memory or nbytes < _HUGE_PAGE // 8:
            return self.empty(size, dtype)
        require_room(self.device, nbytes, "An array")
        room = np.empty(nbytes + 2 * _HUGE_PAGE, np.uint8)
        return self.output(_aligned(room, _HUGE_PAGE, nbytes).view(dtype))

    def take(self, buffer: Buffer) -> np.ndarray:
        """Wait, and return the contents of a `result` that no kernel will use again."""
        array = self.take_later(buffer)
        self.wait()
        return array

    def take_later(self, buffer: Buffer) -> np.ndarray:
        """The same, but the array is filled only after the next `wait`."""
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
        with driver_errors("copying a buffer"):
            nbytes = target.size * target.dtype.itemsize
            cl.enqueue_copy(self._queue, target.handle, source.handle, byte_count=nbytes)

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
