"""Choose devices from an argument or the environment. Never asks."""

import os
import re
from collections.abc import Sequence
from dataclasses import replace
from numbers import Integral
from typing import Any

import numpy as np

from clnn.errors import DeviceError, InputError, warn
from clnn.public import public
from clnn.runtime import cores, discovery, tuning_file
from clnn.runtime.advice import install_advice
from clnn.runtime.device import Device, computes_in, multiprocessors, require_dtype, with_family

OneDevice = Device | str | int
DeviceSpec = OneDevice | Sequence[OneDevice] | None

_KINDS = ("gpu", "cpu", "accelerator")  # best first


@public
def devices() -> list[Device]:
    """List every OpenCL device, usable or not.

    Returns
    -------
    list of Device
        It is empty where there is no driver.

    Examples
    --------
    >>> import clnn
    >>> usable = [device for device in clnn.devices() if not device.problem]
    >>> clnn.get_device() in usable
    True
    """
    return [_configured(found.device) for found in discovery.discover()]


@public
def get_device(spec: DeviceSpec = None) -> Device:
    """Return the device that `spec` names.

    Parameters
    ----------
    spec : str, int, Device or list, default=None
        "cpu", "gpu", an index from `devices()`, part of a name or driver, or a `Device`. With
        None, CLNN_DEVICE decides, then PYOPENCL_CTX; with neither set, the choice is the best GPU,
        else a CPU. A list of those, the same between commas, or "all" names several devices to
        share work among.

    Returns
    -------
    Device
        The best, if `spec` names several.

    Examples
    --------
    >>> import clnn
    >>> best = clnn.get_device()
    >>> clnn.get_device(best.index) == best
    True
    """
    return get_devices(spec)[0]


def get_devices(spec: DeviceSpec = None, dtype: np.dtype | None = None) -> list[Device]:
    """Return every device that `spec` names, the best first.

    Those that cannot compute in `dtype` are passed over, unless there are no others.
    """
    chosen = dict.fromkeys(alike[0] for alike in _able(_choices(spec), dtype))
    return sorted(chosen, key=_merit, reverse=True) if len(chosen) > 1 else list(chosen)


def model_devices(spec: DeviceSpec, dtype: np.dtype) -> list[Device]:
    """Return the devices for a model that has a parameter `dtype`, or say how to change that."""
    named = get_devices(spec, dtype)
    require_dtype(named[0], dtype, "Set the model's dtype to float32")
    return named


def _able(choices: list[list[Device]], dtype: np.dtype | None) -> list[list[Device]]:
    able = ([d for d in alike if computes_in(d, dtype) and not d.problem] for alike in choices)
    return list(filter(None, able)) or choices


def only_device(named: Sequence[Device], work: str) -> Device:
    """Take the first device, for work that cannot be shared."""
    if len(named) > 1:
        warn(f"{work} is not shared among devices. It runs on {named[0].index}: {named[0]}.")
    return named[0]


def device_of_rank(spec: DeviceSpec, dtype: np.dtype, place: int, threads: int) -> Device:
    """Give a node's ranks turns over the devices named, or over all that are as good as the one.

    Of a CPU, a rank takes `threads` unless CLNN_THREADS says otherwise.
    """
    discovery.discover(threads)
    model_devices(spec, dtype)  # which refuses a dtype that no device has
    choices = _able(_choices(spec), dtype)
    best = choices[0][0]
    equals = [device for device in choices[0] if _merit(device) == _merit(best)]
    named = [alike[0] for alike in choices] if len(choices) > 1 else equals
    device = named[place % len(named)]
    if device.kind == "cpu" and not cores.requested_threads():
        return replace(device, compute_units=min(device.compute_units, threads))
    return device


def _choices(spec: DeviceSpec) -> list[list[Device]]:
    """For each device that `spec` names, list those that fit the name, the best first."""
    listed = devices()
    if not listed:
        advice = f"{discovery.hidden_device_advice()} {install_advice()}".strip()
        raise DeviceError(f"No OpenCL platform with a device was found. {advice}")
    source, named = "device=", spec
    if spec is None:
        source, named = "CLNN_DEVICE=", os.environ.get("CLNN_DEVICE", "").strip()
        if not named and (text := os.environ.get("PYOPENCL_CTX", "").strip()):
            return [_ranked(_matching_pyopencl(text, listed), "PYOPENCL_CTX=", text, listed)]
    words = named if isinstance(named, list | tuple) else [named]
    if any(isinstance(word, str) and word.strip().lower() == "all" for word in words):
        usable = [[device] for device in listed if not device.problem]
        return usable or [_ranked(listed, source, named, listed)]
    if isinstance(named, str) and "," in named and not _matching(named, listed):
        named = [part for part in named.split(",") if part.strip()]
    parts: Any = named if isinstance(named, list | tuple) else [named]
    if not parts:
        raise InputError(f"{source}{spec!r} names no device.")
    return [_ranked(_matching(part, listed), source, part, listed) for part in parts]


def _ranked(matches: list[Device], source: str, name: Any, listed: list[Device]) -> list[Device]:
    if not matches:
        choices = "; ".join(f"{device.index}: {device}" for device in listed)
        raise InputError(
            f"{source}{name!r} matches no device. Use cpu, gpu, all, an index, or part of a name "
            f"or driver. The devices are {choices}. {discovery.hidden_device_advice()}".strip()
        )
    best, *_ = ranked = sorted(matches, key=_merit, reverse=True) if len(matches) > 1 else matches
    if best.problem:
        raise DeviceError(f"{best} cannot be used: {best.problem}")
    return ranked


def _configured(device: Device) -> Device:
    """Apply its tuning, CLNN_THREADS and CLNN_KERNELS."""
    if tuning := tuning_file.stored(device):
        device = replace(device, tuning=tuning)
    threads = cores.requested_threads()
    if threads and device.kind == "cpu" and threads < device.compute_units:
        device = replace(device, compute_units=threads)
    text = os.environ.get("CLNN_KERNELS", "").lower()
    families = [family.strip() for family in text.split(",")]
    if not {*families} <= {"", "cpu", "gpu"}:
        raise InputError(
            f"CLNN_KERNELS is {text!r}; set it to cpu or gpu, or to one for each device, "
            "or unset it."
        )
    own = families[device.index : device.index + 1] if len(families) > 1 else families
    return with_family(device, "".join(own) or device.family)


def _merit(device: Device) -> tuple[object, ...]:
    """Usable first; then by kind, a card before integrated graphics, size, and newer driver.

    Kernels that are forced on a device are slower than its own, and PoCL is the fastest on a CPU.
    """
    return (
        device.problem is None,
        -_KINDS.index(device.kind),
        (device.family == "cpu") == (device.kind == "cpu"),
        not device.shares_memory,
        multiprocessors(device),
        device.kind == "cpu" and device.driver.startswith("PoCL"),
        [int(number) for number in re.findall(r"\d+", device.driver)],
    )


def _matching(spec: OneDevice, listed: list[Device]) -> list[Device]:
    if isinstance(spec, Device):
        # Its limits are kept, so that a caller can plan for less than the device allows.
        same = [d for d in listed if (d.name, d.driver) == (spec.name, spec.driver)]
        same = [d for d in same if d.index == spec.index] or same
        return [replace(spec, index=d.index, problem=d.problem) for d in same]
    if isinstance(spec, bool) or not isinstance(spec, str | Integral):
        raise InputError(
            f"device must be a name, an index, a Device or a list of them, not "
            f"{type(spec).__name__} {spec!r}."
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
