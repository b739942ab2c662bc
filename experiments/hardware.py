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


def describe() -> dict[str, Any]:
    installed = {package.name.lower(): package.version for package in metadata.distributions()}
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
        "versions": {"python": platform.python_version(), "clnn": clnn.__version__}
        | {name: installed[name] for name in _PACKAGES if name in installed},
    }


def _processor() -> str:
    info = Path("/proc/cpuinfo")
    lines = info.read_text().splitlines() if info.exists() else []
    names = [line.partition(":")[2].strip() for line in lines if line.startswith("model name")]
    return f"{names[0] if names else platform.processor()} ({platform.machine()})"
