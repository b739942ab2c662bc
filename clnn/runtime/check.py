"""Run a kernel on a device in a child process, since a broken driver can end its process."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np

from clnn.errors import ClnnError, DeviceError
from clnn.runtime.device import Device
from clnn.runtime.queue import Queue
from clnn.runtime.selection import get_device

_TIME_LIMIT = 120  # seconds


def check_device(device: Device) -> str | None:
    """Return what went wrong on the device, or None if it computed the right answer."""
    if device.problem:
        return device.problem
    # The child must find this copy of clnn, installed or not.
    path = [str(Path(__file__).parents[2]), *filter(None, [os.environ.get("PYTHONPATH")])]
    try:
        child = subprocess.run(
            [sys.executable, "-m", __name__, str(device.index)],
            env={**os.environ, "PYTHONPATH": os.pathsep.join(path)},
            capture_output=True,
            text=True,
            errors="replace",
            timeout=_TIME_LIMIT,
        )
    except subprocess.TimeoutExpired:
        return f"a small kernel did not end within {_TIME_LIMIT} s."
    if child.returncode == 0:
        return None
    said = " ".join(child.stderr.split())[-400:]
    if child.returncode < 0:
        return f"its driver ended the process with signal {-child.returncode}. {said}".strip()
    return said or f"the test ended with status {child.returncode}."


def _run_kernel(index: int) -> None:
    values = np.arange(100, dtype=np.float32)
    with Queue(get_device(index)) as queue:
        buffer = queue.upload(values)
        queue.launch(queue.bind(queue.program("check")["square"], 1, values=buffer), values.size)
        if not np.array_equal(queue.read(buffer), values**2):
            raise DeviceError("a small kernel gave a wrong answer.")


if __name__ == "__main__":
    try:
        _run_kernel(int(sys.argv[1]))
    except ClnnError as error:
        sys.exit(str(error))
