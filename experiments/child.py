"""Measure in a fresh process."""

import json
import os
import shutil
import subprocess
import sys
from collections.abc import Mapping, Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import Any


def in_child(
    module: str,
    arguments: list[str],
    environment: Mapping[str, str] = {},
    launcher: Sequence[str] = (),
) -> Any:
    """Run a module, and return the JSON that it prints."""
    command = [*launcher, sys.executable, "-m", module, *arguments]
    child = subprocess.run(
        command, env={**os.environ, **environment}, stdout=subprocess.PIPE, check=True
    )
    return json.loads(child.stdout)


def find_mpiexec() -> str | None:
    """Beside this Python, where the mpich wheel puts it, or on the path. None without mpi4py."""
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ.get("PATH", "")])
    return shutil.which("mpiexec", path=path) if find_spec("mpi4py") else None


def peak_bytes() -> int:
    status = Path("/proc/self/status")
    if status.exists():  # Linux's getrusage would count the peak of the parent as well
        return 1024 * int(status.read_text().partition("VmHWM:")[2].split()[0])
    import resource  # which Windows lacks

    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
