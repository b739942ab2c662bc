"""Choose a device from an argument or the environment. Never asks."""

import os
import re
from dataclasses import replace
from numbers import Integral

from clnn.errors import DeviceError, InputError
from clnn.runtime import discovery
from clnn.runtime.advice import install_advice
from clnn.runtime.device import Device, with_family

DeviceSpec = Device | str | int | None

_KINDS = ("gpu", "cpu", "accelerator")  # best first


def devices() -> list[Device]:
    """List every OpenCL device, usable or not. The list is empty where there is no driver."""
    return [_configured(found.device) for found in discovery.discover()]


def get_device(spec: DeviceSpec = None) -> Device:
    """Return the device that `spec` names.

    `spec` is ``"cpu"``, ``"gpu"``, an index from `devices()`, part of a name or driver, or a
    `Device`. With None, CLNN_DEVICE decides, then PYOPENCL_CTX; with neither set, the choice is
    the best GPU, else a CPU.
    """
    listed = devices()
    if not listed:
        raise DeviceError(f"No OpenCL platform with a device was found. {install_advice()}")
    if spec is not None:
        source, matches = f"device={spec!r}", _matching(spec, listed)
    elif text := os.environ.get("CLNN_DEVICE", "").strip():
        source, matches = f"CLNN_DEVICE={text!r}", _matching(text, listed)
    elif text := os.environ.get("PYOPENCL_CTX", "").strip():
        source, matches = f"PYOPENCL_CTX={text!r}", _matching_pyopencl(text, listed)
    else:
        source, matches = "", listed
    if not matches:
        choices = "; ".join(f"{device.index}: {device}" for device in listed)
        raise InputError(
            f"{source} matches no device. Use cpu, gpu, an index, or part of a name or driver. "
            f"The devices are {choices}."
        )
    best = max(matches, key=_merit) if len(matches) > 1 else matches[0]
    if best.problem:
        raise DeviceError(f"{best} cannot be used: {best.problem}")
    return best


def _configured(device: Device) -> Device:
    """Apply CLNN_THREADS and CLNN_KERNELS."""
    threads = discovery.requested_threads()
    if threads and device.kind == "cpu" and threads < device.compute_units:
        device = replace(device, compute_units=threads)
    family = os.environ.get("CLNN_KERNELS", "").strip().lower()
    if family not in ("", "cpu", "gpu"):
        raise InputError(f"CLNN_KERNELS is {family!r}; set it to cpu or gpu, or unset it.")
    return with_family(device, family or device.family)


def _merit(device: Device) -> tuple[object, ...]:
    """Usable first; then by kind, a card before integrated graphics, size, and newer driver."""
    return (
        device.problem is None,
        -_KINDS.index(device.kind),
        not device.shares_memory,
        device.compute_units,
        [int(number) for number in re.findall(r"\d+", device.driver)],
    )


def _matching(spec: Device | str | int, listed: list[Device]) -> list[Device]:
    if isinstance(spec, Device):
        # Its limits are kept, so that a caller can plan for less than the device allows.
        same = [d for d in listed if (d.name, d.driver) == (spec.name, spec.driver)]
        same = [d for d in same if d.index == spec.index] or same
        return [replace(spec, index=d.index, problem=d.problem) for d in same]
    if isinstance(spec, bool) or not isinstance(spec, str | Integral):
        raise InputError(
            f"device must be a name, an index or a Device, not {type(spec).__name__} {spec!r}."
        )
    text = str(spec).strip().lower()
    if text in _KINDS:
        return [device for device in listed if device.kind == text]
    if not isinstance(spec, str) or _is_index(text):
        return [device for device in listed if device.index == int(text)]
    return [device for device in listed if text in f"{device.name} {device.driver}".lower()]


def _is_index(text: str) -> bool:
    return text.isdecimal() and len(text) <= 2  # a longer number is part of a name, as in "4090"


def _matching_pyopencl(text: str, listed: list[Device]) -> list[Device]:
    """Read pyopencl's ``platform:device``, each an index or part of a name."""
    platform, _, wanted = text.lower().partition(":")
    wanted = wanted.split(",")[0]

    def fits(choice: str, index: int, name: str) -> bool:
        return int(choice) == index if _is_index(choice) else choice in name.lower()

    on_platform = [
        device
        for device, found in zip(listed, discovery.discover(), strict=True)
        if fits(platform, found.platform_index, found.platform_name)
    ]
    return [device for place, device in enumerate(on_platform) if fits(wanted, place, device.name)]
