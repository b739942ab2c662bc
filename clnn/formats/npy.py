"""NumPy's .npy and .npz. Sizes are checked before memory is taken, and pickles are never opened."""

import io
import math
import zipfile

import numpy as np
from numpy.lib import format as npy_format

from clnn.errors import InputError
from clnn.formats.files import FilePath, damage_reported, members


def is_npy(content: bytes) -> bool:
    return content.startswith(npy_format.MAGIC_PREFIX)


def read_npy(content: bytes, path: FilePath) -> np.ndarray:
    stream = io.BytesIO(content)
    with damage_reported(path, "not a sound .npy file"):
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
    with (
        damage_reported(path, "not a sound .npz file"),
        zipfile.ZipFile(io.BytesIO(content)) as archive,
    ):
        names = members(archive, path)
        if "content.xml" in names or "xl/workbook.bin" in names:
            raise InputError(f"{path} is another kind of workbook. Save it as .xlsx or CSV.")
        if not names or not all(name.endswith(".npy") for name in names):
            raise InputError(
                f"{path} is an archive of {len(names)} files ({', '.join(names[:5])}). "
                "Unpack the one to read."
            )
        return {name[:-4]: read_npy(archive.read(name), f"{path} ({name})") for name in names}
