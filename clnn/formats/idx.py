"""The idx format of MNIST: two zero bytes, a type, the number of sizes, the sizes, the values."""

import math
import re
from pathlib import Path

import numpy as np

from clnn.errors import InputError
from clnn.formats.dataset import Dataset, numbered
from clnn.formats.files import FilePath, read_bytes

_TYPES = {0x08: "u1", 0x09: "i1", 0x0B: ">i2", 0x0C: ">i4", 0x0D: ">f4", 0x0E: ">f8"}


def is_idx(content: bytes) -> bool:
    return len(content) >= 4 and content[:2] == b"\0\0" and content[2] in _TYPES and content[3] > 0


def read_idx(content: bytes, path: FilePath, labels: FilePath | None) -> Dataset:
    """Images as rows. Without `labels`, they come from the file that MNIST's naming points to."""
    images = read_array(content, path)
    if images.ndim == 1:
        raise InputError(f"{path} holds one number a sample, like labels. Name the images file.")
    data = images.reshape(len(images), -1)
    labels = labels or _labels_beside(Path(path))
    target = None if labels is None else read_array(read_bytes(labels), labels)
    if target is not None and (len(target) != len(data) or target.ndim > 2):
        raise InputError(
            f"{path} has {len(data)} images, but the labels in {labels} have shape {target.shape}."
        )
    count = 0 if target is None else target[0].size
    names = ["label"] if count == 1 else [f"label{number}" for number in numbered(count)]
    return Dataset(data, target, numbered(data.shape[1]), names)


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


def _labels_beside(path: Path) -> Path | None:
    name = re.sub(r"images([-.])idx\d", r"labels\1idx1", path.name)
    plain = re.sub(r"\.(gz|bz2|xz)$", "", name)
    candidates = (path.with_name(n) for n in (name, plain, plain + ".gz") if name != path.name)
    return next((candidate for candidate in candidates if candidate.exists()), None)
