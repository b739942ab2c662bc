"""What a fitted model keeps on its devices from one call to the next. None of it is a result."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, TypeVar

import numpy as np

from clnn.runtime.buffer import Buffer
from clnn.runtime.queue import Queue

T = TypeVar("T")

_MOST_KEYS = 12


class DeviceState:
    """Bound kernels and copies of weights, made when they are first needed."""

    def __init__(self) -> None:
        self._idle: dict[Hashable, list[Any]] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return DeviceState, ()

    @contextmanager
    def borrowed(self, key: Hashable, make: Callable[[], T]) -> Iterator[T]:
        """Lend what is kept under a key to one thread. Another thread makes its own meanwhile."""
        idle = self._idle.setdefault(key, self._idle.pop(key, []))  # now it is the newest
        for oldest in list(self._idle)[:-_MOST_KEYS]:
            self._idle.pop(oldest, None)
        try:
            item = idle.pop()
        except IndexError:
            item = make()
        yield item
        idle.append(item)

    def mirror(
        self, queue: Queue, key: Hashable, arrays: Sequence[np.ndarray], pack: Callable[[], Any]
    ) -> Buffer:
        """Return `pack()` on the device. It is sent again only if the arrays have changed."""
        with self.borrowed((queue.device, key), list[Any]) as kept:
            if not kept or not all(map(np.array_equal, arrays, kept[1])):
                kept[:] = queue.upload(pack()), [array.copy("K") for array in arrays]
                queue.wait()  # another thread may be the next to use it
            buffer: Buffer = kept[0]
        return buffer
