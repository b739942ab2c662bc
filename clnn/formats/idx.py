"""The idx format of MNIST: two zero bytes, a type, the number of sizes, the sizes, the values."""

import math
import re
from pathlib import Path

import numpy as np

from clnn.errors import InputError
from clnn.formats.files import FilePath

_TYPES = {0x08: "u1", 0x09: "i1", 0x0B: ">i2", 0x0C: ">i4", 0x0D: ">f4", 0x0E: ">f8"}


def is_idx(content: bytes) -> bool:
    return len(content) >= 4 and content[:2] == b"\0\0" and content[2] in _TYPES and content[3] > 0


def read_array(content: bytes, path: FilePath) -> np.ndarray:
    if not is_idx(content) or len(content) < (start := 4 + 4 * content[3]):
        raise InputError(f"{path} does not start with a whole idx header.")
    dtype = np.dtype(_TYPES[content[2]])
    shape = tuple(np.frombuffer(content, ">u4", content[3], 4).tolist())
    promised, found = math.prod(shape) * dtype.itemsize, len(content) - start
    if promised != found:
        raise InputError(
            f"{path} promises {promised} bytes of values for the shape {shape}, and has {found}."
        )
    if not found:
        raise InputError(f"{path} has no values: its shape is {shape}.")
    values = np.frombuffer(content, dtype, offset=start).astype(dtype.newbyteorder("="))
    return values.reshape(shape if len(shape) <= 3 else (shape[0], -1))


def labels_beside(path: Path) -> Path | None:
    name = re.sub(r"images([-.])idx\d", r"labels\1idx1", path.name)
    plain = re.sub(r"\.(gz|bz2|xz|zst)$", "", name)
    candidates = (path.with_name(n) for n in (name, plain, plain + ".gz") if name != path.name)
    return next((candidate for candidate in candidates if candidate.exists()), None)
