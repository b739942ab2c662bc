"""Try a device in a child process, since a broken driver can end its process."""

import os
import subprocess
import sys
import warnings
from pathlib import Path

import numpy as np

import clnn
from clnn.errors import ClnnError, DeviceError
from clnn.runtime import pocl_cache
from clnn.runtime.device import Device
from clnn.runtime.queue import Queue

_TIME_LIMIT = 300  # seconds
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
        return f"a small fit did not end within {_TIME_LIMIT} s."
    if child.returncode == 0:
        return None
    said = " ".join(child.stderr.split())[-400:]
    if child.returncode > 0:  # which on Windows includes a crash
        return said or f"the test ended with status {child.returncode}."
    ended = f"its driver ended the process with signal {-child.returncode}. {said}".strip()
    if device.driver.startswith("PoCL"):
        return f"its kernel cache, {pocl_cache.sound_folder()}, may need deleting: {ended}"
    return ended


def _run_long_loop(device: Device) -> None:
    with Queue(device) as queue:
        states = queue.zeros(1, np.uint32)
        queue.launch(
            queue.bind(queue.program("runtime/check")["iterate"], 1, states=states), 1, turns=_TURNS
        )
        if queue.read(states)[0] != _iterated():
            raise DeviceError(f"a loop of {_TURNS} turns gave a wrong answer.")


def _fit(device: Device) -> None:
    """Train and predict on the device itself, and then a row in the calling thread, if it can."""
    X = np.random.default_rng(0).standard_normal((2000, 64), np.float32)
    y = X[:, :3].argmax(axis=1)
    model = clnn.MLPClassifier((128, 64), max_iter=5, random_state=0, device=device).fit(X, y)
    hidden = X.astype(np.float64)
    for weights, biases in zip(model.coefs_, model.intercepts_, strict=True):
        hidden = np.maximum(scores := hidden @ weights + biases, 0)
    chances = np.exp(scores) / np.exp(scores).sum(axis=1, keepdims=True)
    found = np.vstack([model.predict_proba(X[:1]), model.predict_proba(X[1:])])
    if not np.allclose(found, chances, atol=1e-4) or np.mean(found.argmax(axis=1) == y) < 0.7:
        raise DeviceError("a small fit gave a wrong answer.")


def _iterated() -> int:
    state = 0
    for _ in range(_TURNS):
        state = ((state ^ state >> 15) * 2654435761 + 1) % 2**32
    return state


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    try:
        _run_long_loop(chosen := clnn.get_device(int(sys.argv[1])))
        _fit(chosen)
    except ClnnError as error:
        sys.exit(str(error))
