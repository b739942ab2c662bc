"""Choose the device for an operation whose operands may already be on one."""

from typing import Any

import numpy as np

from clnn.errors import InputError
from clnn.runtime.device import Device, computes_in, require_dtype
from clnn.runtime.selection import DeviceSpec, get_devices, only_device


def device_for(
    spec: DeviceSpec, homes: list[Device], work: str, dtype: np.dtype | None = None
) -> Device:
    """Choose the device: one of the operands' `homes`, or else one that computes in `dtype`."""
    named = homes if homes and spec is None else get_devices(spec, dtype)
    there = [device for device in named if device in homes]
    device = there[0] if there else only_device(named, work)
    for home in homes:
        if home.index != device.index:
            apart = " Only one of them has float64, so to_device puts float64 arrays there."
            raise InputError(
                f"An operand is on {home.index}: {home}, and the work on {device.index}: {device}. "
                "Move it with to_device(matrix, device=...)." + apart * (home.fp64 != device.fp64)
            )
    return device


def require_product_dtype(device: Device, dtype: np.dtype, **operands: Any) -> None:
    """Refuse a product in a type that the device lacks, and say which casts would do."""
    if computes_in(device, dtype):
        return
    casts = []
    for name, operand in operands.items():
        own = getattr(operand, "dtype", None)
        if own is None or not computes_in(device, np.result_type(own, np.float32)):
            narrow = "np.complex64" if own is not None and own.kind == "c" else "np.float32"
            if hasattr(operand, "get") and hasattr(operand, "device"):
                casts.append(f"clnn.to_device({name}.get().astype({narrow}))")
            else:
                casts.append(f"{narrow}({name})" if own is None else f"{name}.astype({narrow})")
    require_dtype(device, dtype, f"Pass {' and '.join(casts)}")
