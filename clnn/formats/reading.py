"""Read a dataset in whichever format its contents show."""

from collections.abc import Sequence
from os import PathLike
from typing import Any

from clnn.errors import InputError
from clnn.formats.dataset import Dataset
from clnn.formats.files import FilePath, decode, read_bytes
from clnn.formats.idx import is_idx, read_idx
from clnn.formats.proben1 import is_proben1, read_proben1


def read_dataset(
    path: FilePath,
    target: Any = None,
    *,
    header: bool | None = None,
    features: Sequence[str] | None = None,
    labels: bool = False,
) -> Dataset:
    """Read a CSV, Proben1 or idx file, which may be compressed with gzip, bzip2 or xz.

    Parameters
    ----------
    target : for CSV, the target column's name or its position from 0, or a list of them; the
        last column by default. For idx images, the labels file; by default the one beside them.
    header : whether a CSV file's first row has the names. By default its contents decide.
    features : the CSV columns to read, by name. With this, only a named `target` is read.
    labels : the CSV target holds classes, so keep them as they are written, such as ``1.10``.
    """
    content = read_bytes(path)
    if is_idx(content):
        if not isinstance(target, str | PathLike | None):
            raise InputError(
                f"{path} is an idx file, so target is its labels file, not {target!r}."
            )
        return read_idx(content, path, target)
    text = decode(content, path)
    del content
    if is_proben1(text):
        if target is not None:
            raise InputError(f"{path} is a Proben1 file, whose header says what the target is.")
        return read_proben1(text, path)
    from clnn.formats.delimited import read_delimited  # pandas is slow to import

    return read_delimited(text, path, target, header, features, labels)
