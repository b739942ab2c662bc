"""Keep what is slow to make in the user's cache. A file that fails only costs making it again."""

import hashlib
import os
import tempfile
from contextlib import suppress
from pathlib import Path

from platformdirs import user_cache_dir

_DIGEST_BYTES = 32


def cache_folder() -> Path:
    return Path(os.environ.get("CLNN_CACHE") or user_cache_dir("clnn"))


def read(kind: str, key: str) -> bytes | None:
    """Return what was stored under this key, unless it is missing or damaged."""
    with suppress(OSError):
        stored = _path(kind, key).read_bytes()
        if stored[:_DIGEST_BYTES] == _digest(content := stored[_DIGEST_BYTES:]):
            return content
    return None


def store(kind: str, key: str, content: bytes) -> None:
    with suppress(OSError):
        (path := _path(kind, key)).parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=path.parent) as folder:
            (draft := Path(folder, path.name)).write_bytes(_digest(content) + content)
            os.replace(draft, path)


def _path(kind: str, key: str) -> Path:
    return cache_folder() / kind / _digest(key.encode()).hex()


def _digest(content: bytes) -> bytes:
    return hashlib.sha256(content).digest()
