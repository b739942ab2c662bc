"""Descriptions of real GPUs. The default device stands in for each, and runs what it would."""

from dataclasses import replace
from typing import Any, NamedTuple

import clnn
from clnn.runtime.device import Device

_KIB, _GIB = 2**10, 2**30


class Card(NamedTuple):
    """The `compiler` is one of experiments.gpu.compilers. The rest are a `Device`'s fields."""

    compiler: str
    compute_units: int
    lanes_per_unit: int
    max_group_size: int
    local_memory: int
    max_buffer: int
    global_memory: int
    fp64: bool
    shares_memory: bool

    def stand_in(self) -> Device:
        limits: dict[str, Any] = self._asdict()
        del limits["compiler"]
        return replace(clnn.get_device(), kind="gpu", family="gpu", tuning=(), **limits)


CARDS = {
    "NVIDIA H100": Card("NVIDIA", 132, 128, 1024, 48 * _KIB, 20 * _GIB, 80 * _GIB, True, False),
    "AMD RX 7900 XTX": Card("AMD", 48, 128, 256, 64 * _KIB, 20 * _GIB, 24 * _GIB, True, False),
    "Intel Iris Xe": Card("Intel", 96, 8, 512, 64 * _KIB, 3 * _GIB, 6 * _GIB, False, True),
}
