"""The container of a saved model: safetensors, with a JSON description in its metadata."""

import hashlib
import json
from contextlib import nullcontext

import numpy as np
import safetensors
import safetensors.numpy

from clnn.errors import InputError
from clnn.formats.files import File, FilePath, name_of, raw_bytes, replacing
from clnn.formats.saved_values import Arrays, Description, Saved, plain

FORMAT_VERSION = 3


def write_model(file: File, description: Description, arrays: Arrays) -> None:
    arrays = {name: np.ascontiguousarray(array) for name, array in arrays.items()}
    text = json.dumps(description, default=lambda value: plain(value, "The model"))
    metadata = {
        "format": "clnn",
        "format_version": str(FORMAT_VERSION),
        "model": text,
        "sha256": _digest(text, arrays),
    }
    content = safetensors.numpy.save(arrays, metadata)
    with nullcontext(file) if hasattr(file, "write") else replacing(name_of(file)) as stream:
        stream.write(content)


def read_model(file: File) -> Saved:
    path, content = name_of(file), raw_bytes(file)
    try:
        arrays = safetensors.numpy.load(content)
        header = content[8 : 8 + int.from_bytes(content[:8], "little")]
        metadata = json.loads(header).get("__metadata__") or {}
    except (safetensors.SafetensorError, TypeError, ValueError, LookupError) as error:
        raise InputError(
            f"{path} is not a clnn model, or is cut off or damaged: {error}"
        ) from error
    _require_known_format(metadata, path)
    if metadata.get("sha256") != _digest(metadata.get("model", ""), arrays):
        raise InputError(f"{path} is damaged: its contents do not match its checksum.")
    try:
        return json.loads(metadata["model"]), arrays
    except (KeyError, ValueError, RecursionError) as error:
        raise InputError(f"{path} is damaged: its description is not JSON.") from error


def _require_known_format(metadata: dict[str, str], path: FilePath) -> None:
    version = metadata.get("format_version", "")
    if metadata.get("format") != "clnn" or not version.isdecimal() or len(version) > 9:
        raise InputError(f"{path} is a safetensors file, but not a model that clnn saved.")
    require_known_version(int(version), path)


def require_known_version(version: int, what: FilePath) -> None:
    if version > FORMAT_VERSION:
        raise InputError(
            f"{what} has format version {version}, and this clnn reads up to {FORMAT_VERSION}. "
            "Upgrade clnn."
        )


def _digest(text: str, arrays: Arrays) -> str:
    digest = hashlib.sha256(text.encode())
    for name, array in sorted(arrays.items()):
        digest.update(f"{name} {array.dtype.name} {array.shape}".encode())
        digest.update(array.tobytes())
    return digest.hexdigest()
