"""Copy to and from a card through pinned memory, which it reaches while the host works."""

import threading
from collections import deque
from typing import Any, NamedTuple

import numpy as np
import pyopencl as cl

from clnn.runtime import profiling
from clnn.runtime.device import Device, budget

_RING_BYTES = 2**25
_PIECES = 8  # that fill the ring: the host copies one while the device copies another
_ALIGNMENT = 64


class _Piece(NamedTuple):
    """A copy that is under way through `room`, from `start` in the ring. A read has a `target`."""

    event: cl.Event
    start: int
    room: np.ndarray
    target: np.ndarray | None


class Staging:
    """A ring of pinned memory for the copies of one in-order queue."""

    def __init__(self, device: Device, queue: cl.CommandQueue) -> None:
        size, flags = budget(device, 16, _RING_BYTES), cl.mem_flags
        pinned = cl.Buffer(queue.context, flags.READ_WRITE | flags.ALLOC_HOST_PTR, size)
        both_ways: Any = cl.map_flags.READ | cl.map_flags.WRITE
        mapped: Any = cl.enqueue_map_buffer(
            queue, pinned, both_ways, 0, (size,), np.dtype(np.uint8)
        )
        self._ring: np.ndarray = mapped[0]
        profiling.note_allocation()
        self._pieces: deque[_Piece] = deque()
        self._next, self._lock = 0, threading.Lock()

    def copy(
        self, queue: cl.CommandQueue, handle: cl.Buffer, array: np.ndarray, is_read: bool
    ) -> list[tuple[cl.Event, int]]:
        """Queue a copy, and list each piece's event and bytes. A read ends in `deliver`."""
        raw, step, copies = array.reshape(-1).view(np.uint8), len(self._ring) // _PIECES, []
        with self._lock:
            for offset in range(0, len(raw), step):
                part = raw[offset : offset + step]
                start = self._claim(len(part))
                room = self._ring[start : start + len(part)]
                if is_read:
                    event = cl.enqueue_copy(
                        queue, room, handle, src_offset=offset, is_blocking=False
                    )
                else:
                    room[:] = part
                    event = cl.enqueue_copy(
                        queue, handle, room, dst_offset=offset, is_blocking=False
                    )
                self._pieces.append(_Piece(event, start, room, part if is_read else None))
                copies.append((event, len(part)))
                if len(raw) > step:
                    queue.flush()
        return copies

    def _claim(self, size: int) -> int:
        """Find room behind the latest piece, and wait for older ones that are in the way."""
        while (start := self._free_place(size)) is None:
            self._end_oldest()
        self._next = start + -(-size // _ALIGNMENT) * _ALIGNMENT
        return start

    def _free_place(self, size: int) -> int | None:
        if not self._pieces:
            return 0
        oldest = self._pieces[0].start
        if oldest >= self._next:  # the pieces have wrapped around the ring's end
            return self._next if self._next + size <= oldest else None
        if self._next + size <= len(self._ring):
            return self._next
        return 0 if size <= oldest else None

    def _end_oldest(self) -> None:
        piece = self._pieces.popleft()
        piece.event.wait()
        if piece.target is not None:
            piece.target[:] = piece.room

    def deliver(self) -> None:
        """Wait for all pieces, and fill the arrays that were read."""
        with self._lock:
            while self._pieces:
                self._end_oldest()
