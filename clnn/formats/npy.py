"""NumPy's .npy and .npz. Sizes are checked before memory is taken, and pickles are never opened."""

import io
import math
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
from numpy.lib import format as npy_format

from clnn.errors import InputError
from clnn.formats.files import FilePath, members
from clnn.formats.limits import require_memory


def is_npy(content: bytes) -> bool:
    return content.startswith(npy_format.MAGIC_PREFIX)


def is_npz(content: bytes) -> bool:
    return content.startswith((b"PK\x03\x04", b"PK\x05\x06"))


@contextmanager
def _damage(path: FilePath, kind: str) -> Iterator[None]:
    try:
        yield
    except (InputError, MemoryError):
        raise
    except Exception as error:  # zipfile, zlib, ast and NumPy each have errors of their own
        raise InputError(f"{path} is not a sound {kind} file: {error}") from error


def read_npy(content: bytes, path: FilePath) -> np.ndarray:
    stream = io.BytesIO(content)
    with _damage(path, ".npy"):
        if npy_format.read_magic(stream) == (1, 0):
            shape, _, dtype = npy_format.read_array_header_1_0(stream)
        else:
            shape, _, dtype = npy_format.read_array_header_2_0(stream)
        if dtype.hasobject:
            raise InputError(
                f"{path} holds Python objects, which cannot be loaded without running code. "
                "Save it as numbers or text, with astype(float) or astype(str)."
            )
        promised, found = math.prod(shape) * dtype.itemsize, len(content) - stream.tell()
        if promised != found or (not found and max(shape, default=0) > 2**20):
            raise InputError(
                f"{path} promises {promised} bytes of values for the shape {shape}, "
                f"and has {found}."
            )
        array: np.ndarray = npy_format.read_array(io.BytesIO(content), allow_pickle=False)
        return array.astype(array.dtype.newbyteorder("="), copy=False)


def read_npz(content: bytes, path: FilePath) -> dict[str, np.ndarray]:
    with _damage(path, ".npz"), zipfile.ZipFile(io.BytesIO(content)) as archive:
        files = members(archive)
        names = [file.filename for file in files]
        if "xl/workbook.xml" in names or "content.xml" in names:
            raise InputError(f"{path} is a spreadsheet's own file. Save the sheet as CSV.")
        if not files or not all(name.endswith(".npy") for name in names):
            raise InputError(
                f"{path} is an archive of {len(files)} files ({', '.join(names[:5])}). "
                "Unpack the one to read."
            )
        require_memory(f"{path}, unpacked,", sum(file.file_size for file in files))
        return {name[:-4]: read_npy(archive.read(name), f"{path} ({name})") for name in names}
