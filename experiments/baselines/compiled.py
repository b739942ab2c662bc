"""Build the C baselines for this processor, and call them with NumPy arrays."""

import ctypes
import shutil
import subprocess
import tempfile
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from experiments.data import Unavailable

# `omp simd` lets a marked sum be vectorised. It starts no threads.
_FLAGS = ("-O3", "-march=native", "-fopenmp-simd", "-pthread", "-shared", "-fPIC")


@cache
def _library(name: str) -> ctypes.CDLL:
    if not shutil.which("cc"):
        raise Unavailable("install a C compiler")
    with tempfile.TemporaryDirectory() as folder:
        source, built = Path(__file__).with_name("c") / f"{name}.c", f"{folder}/{name}.so"
        subprocess.run(["cc", *_FLAGS, source, "-o", built, "-lm"], check=True)
        return ctypes.CDLL(built)


def _argument(value: Any) -> Any:
    if isinstance(value, np.ndarray):
        if not value.flags.c_contiguous:
            raise TypeError("C takes only contiguous arrays")
        return value.ctypes
    return ctypes.c_double(value) if isinstance(value, float) else ctypes.c_long(value)


def function(source: str, name: str) -> Callable[..., int]:
    """A function of c/`source`.c. Its parameters are pointers, longs and doubles."""
    compiled = getattr(_library(source), name)
    return lambda *arguments: compiled(*map(_argument, arguments))
