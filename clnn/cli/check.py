"""Run a kernel on a device in a child process, since a broken driver can end its process."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np

from clnn.errors import ClnnError, DeviceError
from clnn.runtime import pocl_cache
from clnn.runtime.device import Device
from clnn.runtime.queue import Queue
from clnn.runtime.selection import get_device

_TIME_LIMIT = 120  # seconds
_TURNS = 2**17  # Mesa's llvmpipe ends a loop after half as many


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
    if child.returncode > 0:
        return said or f"the test ended with status {child.returncode}."
    ended = f"its driver ended the process with signal {-child.returncode}. {said}".strip()
    if device.driver.startswith("PoCL"):
        return f"its kernel cache, {pocl_cache.sound_folder()}, may need deleting: {ended}"
    return ended


def _run_kernels(index: int) -> None:
    values = np.arange(100, dtype=np.float32)
    with Queue(get_device(index)) as queue:
        buffer = queue.upload(values)
        queue.launch(
            queue.bind(queue.program("runtime/check")["square"], 1, values=buffer), values.size
        )
        if not np.array_equal(queue.read(buffer), values**2):
            raise DeviceError("a small kernel gave a wrong answer.")
        states = queue.zeros(1, np.uint32)
        queue.launch(
            queue.bind(queue.program("runtime/check")["iterate"], 1, states=states), 1, turns=_TURNS
        )
        if queue.read(states)[0] != _iterated():
            raise DeviceError(f"a loop of {_TURNS} turns gave a wrong answer.")


def _iterated() -> int:
    state = 0
    for _ in range(_TURNS):
        state = ((state ^ state >> 15) * 2654435761 + 1) % 2**32
    return state


if __name__ == "__main__":
    try:
        _run_kernels(int(sys.argv[1]))
    except ClnnError as error:
        sys.exit(str(error))
