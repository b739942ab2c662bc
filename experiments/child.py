"""Measure in a fresh process."""

import json
import os
import resource
import subprocess
import sys
from collections.abc import Mapping, Sequence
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


def peak_bytes() -> int:
    status = Path("/proc/self/status")
    if status.exists():  # Linux's getrusage would count the peak of the parent as well
        return 1024 * int(status.read_text().partition("VmHWM:")[2].split()[0])
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
