"""What lasts from call to call on a device: its context, and each thread's queue and memory."""

import threading
from collections.abc import Hashable
from contextlib import suppress
from functools import cached_property
from typing import Any

import pyopencl as cl

from clnn.runtime import discovery, intel_runtime, profiling, shutdown, signals
from clnn.runtime.device import Device
from clnn.runtime.program import Program
from clnn.runtime.staging import Staging

_SHARED_POOL_BYTES = 2**29  # that lie idle at the most, where they are the host's memory too


class Context:
    """What the threads that use one device share: its context and its built programs."""

    def __init__(self, handle: cl.Context, queue_properties: int) -> None:
        self.handle, self._queue_properties = handle, queue_properties
        self.programs: dict[Hashable, Program] = {}
        self.lock = threading.Lock()
        self._per_thread = threading.local()

    def thread_state(self) -> "ThreadState":
        if not hasattr(self._per_thread, "state"):
            self._per_thread.state = ThreadState(self.handle, self._queue_properties)
        state: ThreadState = self._per_thread.state
        return state


class ThreadState:
    """One thread's command queue on one device. It `is_busy` from a command until the next wait.

    A buffer returns to the pool as soon as Python drops it, even while kernels use it. That is safe
    because the next user is on the same in-order queue. So a buffer that another thread uses must
    stay referenced until that thread has waited.
    """

    def __init__(self, context: cl.Context, properties: Any) -> None:
        self.queue, self.thread = cl.CommandQueue(context, None, properties), threading.get_ident()
        self._properties = properties
        self._plain_queue, self.is_timed, self.is_busy = self.queue, False, False
        self.staging: Staging | None = None
        shutdown.workers.add(self)

    def current_queue(self) -> cl.CommandQueue:
        """Return the queue for one more command. Under a profile, it is one that times them."""
        if self.is_timed != bool(profiling.active):
            self.queue.finish()
            self.is_timed = not self.is_timed
            self.queue = self._timed_queue if self.is_timed else self._plain_queue
        return self.queue

    @cached_property
    def _timed_queue(self) -> cl.CommandQueue:
        """Timing slows some drivers down, so the usual queue does none."""
        properties = self._properties | cl.command_queue_properties.PROFILING_ENABLE
        return cl.CommandQueue(self.queue.context, None, properties)

    @cached_property
    def _pool(self) -> Any:
        from pyopencl import tools

        return tools.MemoryPool(tools.ImmediateAllocator(self._plain_queue))

    def pooled(self, nbytes: int) -> cl.Buffer:
        """Take a buffer from the pool. It may be a sixteenth larger."""
        held = self._pool.held_blocks
        handle: cl.Buffer = self._pool.allocate(nbytes)
        if profiling.active and self._pool.held_blocks != held - 1:
            profiling.note_allocation()
        if self.is_timed:  # the pool moves a new buffer to the device on the other queue
            self._plain_queue.finish()
        return handle

    def trim_pool(self, device: Device) -> None:
        """Give idle buffers back to the driver if they have grown to a large part of the memory."""
        if pool := vars(self).get("_pool"):
            most = device.global_memory // 4
            if device.shares_memory or device.kind == "cpu":
                most = min(most, _SHARED_POOL_BYTES)
            if pool.managed_bytes - pool.active_bytes > most:
                pool.free_held()

    def finish(self) -> None:
        with suppress(cl.Error):
            self.queue.finish()


_contexts: dict[int, Context] = {}
_lock = threading.Lock()


def context_of(device: Device, offered: cl.Context | None = None) -> Context:
    """Return the device's context. If it has none yet, one that is `offered` becomes it."""
    if context := _contexts.get(device.index):
        return context
    with _lock:
        if device.index not in _contexts:
            with signals.blocked():  # some drivers start their threads here
                handle = offered or cl.Context([discovery.handle_of(device)])
            in_thread = discovery.is_in_thread(device) and intel_runtime.has_in_thread_queue(
                handle.devices[0]
            )
            _contexts[device.index] = Context(handle, intel_runtime.IN_THREAD_QUEUE * in_thread)
        return _contexts[device.index]
