"""The files of the Graph Challenge's sparse networks: where they lie, and how they are read."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse

from clnn.errors import InputError
from clnn.formats import matrix_market, triplets
from clnn.formats.files import FilePath, read_bytes, replacing
from clnn.formats.matrices import read_entries, read_rows, text_lines

BIASES = {1024: -0.30, 4096: -0.35, 16384: -0.40, 65536: -0.45}
CAP = 32.0


@dataclass(frozen=True)
class Layout:
    """The names of one network's files."""

    folder: Path
    neurons: int
    layers: int

    def layer(self, number: int) -> Path:
        """Counting from 0."""
        return self.folder / f"neuron{self.neurons}" / f"n{self.neurons}-l{number + 1}.tsv"

    @property
    def inputs(self) -> Path:
        return self.folder / f"sparse-images-{self.neurons}.tsv"

    @property
    def truth(self) -> Path:
        return self.folder / f"neuron{self.neurons}-l{self.layers}-categories.tsv"

    def layer_files(self) -> list[Path]:
        """Return every layer's file, or raise an error that names the first that is missing."""
        files = []
        for number in range(self.layers):
            if (path := present(self.layer(number))) is None:
                raise InputError(
                    f"Layer {number + 1} of {self.layers} is missing: there is no "
                    f"{self.layer(number)}, plain or compressed."
                )
            files.append(path)
        return files


def present(path: Path) -> Path | None:
    """Return the file, or else a compressed one of that name."""
    candidates = (Path(f"{path}{suffix}") for suffix in ("", ".gz", ".bz2", ".xz"))
    return next((candidate for candidate in candidates if candidate.exists()), None)


def read_inputs(path: FilePath, neurons: int) -> Any:
    """Read a float32 CSR matrix with a row for each input."""
    inputs = read_rows(path, neurons, np.dtype(np.float32))
    if not inputs.nnz:
        raise InputError(f"{path} has no entries.")
    if inputs.shape[1] != neurons:
        raise InputError(f"{path} has {inputs.shape[1]} columns, for layers of {neurons} neurons.")
    if not np.isfinite([inputs.data.min(), inputs.data.max()]).all():
        entry = np.argmin(np.isfinite(inputs.data))
        row, column = np.searchsorted(inputs.indptr, entry, "right"), inputs.indices[entry] + 1
        raise InputError(f"{path}: row {row}, column {column} is NaN, or infinite in float32.")
    return inputs


def read_truth(path: FilePath) -> np.ndarray:
    """Rising row numbers from 0. The file lists them from 1, or is a Matrix Market vector."""
    lines = text_lines(read_bytes(path), path)
    if matrix_market.recognises(lines.content):
        vector = scipy.sparse.coo_array(read_entries(path))
        if 1 not in vector.shape:
            raise InputError(f"{path} has shape {vector.shape}; categories are one column.")
        return np.unique((vector.row + vector.col)[vector.data != 0]).astype(np.int64)
    numbers = triplets.unquoted(lines).parse({"category": np.int64})["category"]
    if (numbers < 1).any():
        raise lines.error(int(np.argmax(numbers < 1)), "categories count from 1")
    return np.unique(numbers) - 1


def write_rows(path: FilePath, parts: Iterable[Any]) -> None:
    """Write as triplets the matrix that these matrices make, one below the other."""
    with replacing(path) as stream:
        above = 0
        for part in map(scipy.sparse.coo_array, parts):
            shape = above + part.shape[0], part.shape[1]
            places = part.row + above, part.col
            triplets.write(stream, scipy.sparse.coo_array((part.data, places), shape))
            above = shape[0]


def write_truth(path: FilePath, categories: np.ndarray) -> None:
    with replacing(path) as stream:
        stream.write("".join(f"{category + 1}\n" for category in categories).encode())
