"""What `clnn tune` has found, kept by device and driver in the user's cache."""

import hashlib
import json
import os
import re
from functools import lru_cache
from pathlib import Path
from typing import Any

from clnn.errors import warn
from clnn.runtime.device import Device, Tuning
from clnn.runtime.disk_cache import cache_folder
from clnn.runtime.knobs import KNOBS

_VERSION = 1
_MOST_BYTES = 2**16


def path_for(device: Device) -> Path:
    return _path(device.name, device.driver, *_places())


def stored(device: Device) -> Tuning:
    """Return what was tuned for this device. Its file is read once in a process."""
    return _read(path_for(device))


def forget() -> None:
    """Have the files read afresh."""
    _read.cache_clear()


def content(device: Device, tuning: Tuning) -> bytes:
    """Return what to write to `path_for`."""
    record = {"version": _VERSION, "device": device.name, "driver": device.driver}
    return (json.dumps(record | {"knobs": dict(tuning)}, indent=1) + "\n").encode()


def _places() -> tuple[str, str]:
    return os.environ.get("CLNN_CACHE", ""), os.environ.get("XDG_CACHE_HOME", "")


@lru_cache(maxsize=64)
def _path(name: str, driver: str, *_places: str) -> Path:
    words = re.sub(r"[^a-z0-9]+", "-", f"{name} {driver}".lower())[:80].strip("-")
    digest = hashlib.sha256(f"{name}\n{driver}".encode()).hexdigest()[:8]
    return cache_folder() / "tuning" / f"{words}-{digest}.json"


@lru_cache(maxsize=64)
def _read(path: Path) -> Tuning:
    try:
        with open(path, "rb") as file:
            record = json.loads(file.read(_MOST_BYTES))
        if record["version"] != _VERSION:
            raise ValueError(f"its version is {record['version']}")
        # A knob of a later release is passed over.
        return tuple((n, _candidate(n, v)) for n, v in record["knobs"].items() if n in KNOBS)
    except (FileNotFoundError, NotADirectoryError, PermissionError):
        return ()
    except (OSError, ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
        warn(
            f"The tuning file {path} is damaged, and is ignored ({error}). "
            "Run `clnn tune` again, or `clnn tune --reset`."
        )
        return ()


def _candidate(name: str, value: Any) -> Any:
    """Return the table's own value, since some become kernel source."""
    candidates = KNOBS[name].candidates
    if (value := tuple(value) if isinstance(value, list) else value) not in candidates:
        raise ValueError(f"{name} cannot be {value!r}")
    return candidates[candidates.index(value)]
