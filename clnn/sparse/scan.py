"""Prefix sums."""

from typing import NamedTuple

import numpy as np

from clnn.runtime.buffer import Buffer, Local
from clnn.runtime.kernels import Kernels
from clnn.runtime.queue import Queue

_C_NAMES = {np.dtype(np.int32): "int", np.dtype(np.int64): "long"}


class Scan(NamedTuple):
    """`starts` has one more element than the counts. `total` is its last, always in 64 bits."""

    starts: Buffer
    total: Buffer


def scan(queue: Queue, counts: Buffer) -> Scan:
    kernels = Kernels(queue, "sparse/scan", queue.device.family, integer=_C_NAMES[counts.dtype])
    groups = kernels.groups(counts.size // 4)
    result = Scan(queue.scratch(counts.size + 1, counts.dtype), queue.empty(1, np.int64))
    spans, room = queue.empty(groups, np.int64), Local(kernels.group_size)
    for name in ("add_up", "scan"):
        kernels.run(
            name,
            groups,
            counts=counts,
            size=counts.size,
            spans=spans,
            room=room,
            **result._asdict(),
        )
    return result
