"""Compile OpenCL C, and keep the binaries for drivers that have no cache of their own."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import pyopencl as cl

from clnn.runtime import disk_cache, intel_runtime, signals

# pyopencl's own caches raise raw errors if their folder is unwritable or their database is damaged,
# and wait on a stale lock. This is PYOPENCL_NO_CACHE, which is read only as pyopencl is imported.
cl._PYOPENCL_NO_CACHE = True

CACHING_PLATFORMS = ("Portable Computing Language", "NVIDIA CUDA")


def compiled(context: cl.Context, source: str, options: list[str]) -> cl.Program:
    with _quietly():
        options = options + intel_runtime.build_options(context.devices[0])
        return cl.Program(context, source).build(options)


def build(context: cl.Context, source: str, options: list[str]) -> cl.Program:
    (device,) = context.devices
    if device.platform.name in CACHING_PLATFORMS:
        return compiled(context, source, options)
    every = options + intel_runtime.build_options(device)
    key = repr((device.platform.version, device.name, device.driver_version, every, source))
    if binary := disk_cache.read("binaries", key):
        with _quietly(), suppress(cl.Error):
            return cl.Program(context, [device], [binary]).build(every)
    program = compiled(context, source, options)
    with _quietly(), suppress(cl.Error):
        disk_cache.store("binaries", key, bytes(program.binaries[0]))
    return program


@contextmanager
def _quietly() -> Iterator[None]:
    with signals.blocked(), warnings.catch_warnings():
        warnings.simplefilter("ignore", cl.CompilerWarning)
        yield
