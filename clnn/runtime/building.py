"""Compile OpenCL C, and keep the binaries for drivers that have no cache of their own."""

import hashlib
import os
import tempfile
import warnings
from contextlib import suppress
from pathlib import Path

import pyopencl as cl

from clnn.runtime import signals
from clnn.runtime.tuning_file import cache_folder

# pyopencl's own caches raise raw errors if their folder is unwritable or their database is damaged,
# and wait on a stale lock. This is PYOPENCL_NO_CACHE, which is read only as pyopencl is imported.
cl._PYOPENCL_NO_CACHE = True

CACHING_PLATFORMS = ("Portable Computing Language", "NVIDIA CUDA")
_DIGEST_BYTES = 32


def build(context: cl.Context, source: str, options: list[str]) -> cl.Program:
    """Build a program.

    A cached binary that is damaged or unwritable only costs the time to compile.
    """
    (device,) = context.devices
    with signals.blocked(), warnings.catch_warnings():
        warnings.simplefilter("ignore", cl.CompilerWarning)
        if device.platform.name in CACHING_PLATFORMS:
            return cl.Program(context, source).build(options)
        key = repr((device.platform.version, device.name, device.driver_version, options, source))
        path = cache_folder() / "binaries" / _digest(key.encode()).hex()
        with suppress(OSError, cl.Error):
            content = path.read_bytes()
            if content[:_DIGEST_BYTES] == _digest(binary := content[_DIGEST_BYTES:]):
                return cl.Program(context, [device], [binary]).build(options)
        program = cl.Program(context, source).build(options)
        with suppress(OSError, cl.Error):
            _store(path, bytes(program.binaries[0]))
        return program


def _digest(content: bytes) -> bytes:
    return hashlib.sha256(content).digest()


def _store(path: Path, binary: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=path.parent) as folder:
        (draft := Path(folder, path.name)).write_bytes(_digest(binary) + binary)
        os.replace(draft, path)
