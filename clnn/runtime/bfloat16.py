"""Which devices gain by rounding a large product's operands to bfloat16, and how they do it."""

from functools import cache
from pathlib import Path

import numpy as np

from clnn.runtime.device import Device

PRECISIONS = ("float32", "bfloat16")
NARROWEST = 64  # With a shorter side, packing the operands costs much of what the product gains.


@cache
def _processor() -> frozenset[str]:
    """Give the words in which Linux describes the processor: its vendor and its features."""
    path = Path("/proc/cpuinfo")
    return frozenset(path.read_text().split() if path.exists() else ())


def is_faster(kind: str, driver: str) -> bool:
    """Intel's processors have AMD's instruction too, but multiply no faster with it."""
    return _has_instruction(kind, driver) and "AuthenticAMD" in _processor()


def _has_instruction(kind: str, driver: str) -> bool:
    """The kernels name it in assembly, which only PoCL takes."""
    return kind == "cpu" and driver.startswith("PoCL") and "avx512_bf16" in _processor()


def rounding(device: Device, dtype: np.dtype, precision: str, *sides: int) -> str:
    """Give the parameter of lib/bfloat16_cpu.mako for a product, or "" if it is to be exact.

    A device that is only described as having bfloat16 emulates it, so any CPU can test it.
    """
    gains = device.bfloat16 and device.family == "cpu" and min(sides) >= NARROWEST
    if precision != "bfloat16" or dtype != np.float32 or not gains:
        return ""
    return "instruction" if _has_instruction(device.kind, device.driver) else "emulated"
