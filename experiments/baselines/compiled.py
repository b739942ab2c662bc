"""Build the C baselines for this processor, and call them with NumPy arrays."""

import ctypes
import platform
import shutil
import subprocess
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from experiments.data import Unavailable

_FLAGS = ("-O3", "-march=native", "-pthread", "-fPIC")
# The papers' programs work on one number at a time.
_SEQUENTIAL = ("-fno-tree-vectorize",)
# Sums may be reordered, and expf comes from the C library's vector functions.
_BEST = ("-ffast-math", *["-mprefer-vector-width=512"] * (platform.machine() == "x86_64"))

_built: dict[tuple[str, bool], ctypes.CDLL] = {}


def _library(name: str, best: bool) -> ctypes.CDLL:
    """It is linked without -ffast-math, which would change how the whole process rounds."""
    if (name, best) not in _built:
        if not shutil.which("cc"):
            raise Unavailable("install a C compiler")
        with tempfile.TemporaryDirectory() as folder:
            source, flags = (
                Path(__file__).with_name("c") / f"{name}.c",
                _BEST if best else _SEQUENTIAL,
            )
            for step in (
                [*flags, "-c", source, "-o", "own.o"],
                ["-shared", "own.o", "-o", "own.so", "-lm"],
            ):
                subprocess.run(["cc", *_FLAGS, *map(str, step)], check=True, cwd=folder)
            _built[name, best] = ctypes.CDLL(f"{folder}/own.so")
    return _built[name, best]


def clock() -> float:
    """Count the seconds that have been spent inside the C functions."""
    return sum(ctypes.c_double.in_dll(library, "elapsed").value for library in _built.values())


def _argument(value: Any) -> Any:
    if isinstance(value, np.ndarray):
        if not value.flags.c_contiguous:
            raise TypeError("C takes only contiguous arrays")
        return value.ctypes
    return ctypes.c_double(value) if isinstance(value, float) else ctypes.c_long(value)


def function(source: str, name: str, best: bool = False) -> Callable[..., int]:
    """Return a function of c/`source`.c, whose parameters are pointers, longs and doubles.

    It is compiled to scalar code, or with `best` as fast as the compiler can make it.
    """
    compiled = getattr(_library(source, best), name)
    return lambda *arguments: compiled(*map(_argument, arguments))
