"""What a result was measured on."""

import os
import platform
from dataclasses import asdict
from importlib import metadata
from pathlib import Path
from typing import Any

from threadpoolctl import threadpool_info

import clnn

_PACKAGES = ("numpy", "scipy", "scikit-learn", "torch", "pyswarms", "pyopencl")
_BENCH_PEERS = (
    "jax",
    "catboost",
    "pandas",
    "onnxruntime",
    "numexpr",
    "python-graphblas",
    "sparse-dot-topn",
    "mkl",
)


def describe() -> dict[str, Any]:
    blas = [pool for pool in threadpool_info() if pool["user_api"] == "blas"]
    return {
        "processor": _processor(),
        "cores": os.cpu_count(),
        "device": asdict(clnn.get_device()),
        "blas": [
            {
                key: pool.get(key)
                for key in ("internal_api", "version", "architecture", "num_threads")
            }
            for pool in blas
        ],
        "versions": versions(*_BENCH_PEERS),
    }


def versions(*more: str) -> dict[str, str]:
    installed = {p.name.lower().replace("_", "-"): p.version for p in metadata.distributions()}
    own = {"python": platform.python_version(), "clnn": clnn.__version__}
    cupy = (name for name in installed if name.startswith("cupy"))  # such as cupy-cuda12x
    names = *_PACKAGES, *more, *cupy
    return own | {name: installed[name] for name in names if name in installed}


def machine() -> str:
    return f"{_processor()}, {os.cpu_count()} cores"


def _processor() -> str:
    """With its family and model where it has them: a virtual machine's name often says neither."""
    info = Path("/proc/cpuinfo")
    lines = info.read_text().splitlines() if info.exists() else []
    found = {key.strip(): value.strip() for key, _, value in (n.partition(":") for n in lines)}
    name = found.get("model name") or platform.processor() or platform.machine()
    if "cpu family" in found and "model" in found:
        name += f" (family {found['cpu family']}, model {found['model']})"
    return name
