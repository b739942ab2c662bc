"""Datasets in idx, .npy and .npz files: which array has the features, and which the target."""

import re
from pathlib import Path

import numpy as np

from clnn.errors import InputError
from clnn.formats import idx, npy
from clnn.formats.arrays import Arrays, from_arrays
from clnn.formats.doubts import option
from clnn.formats.files import File, FilePath, is_file, name_of, read_bytes
from clnn.formats.matrices import matrix_from_npz, require_backed
from clnn.formats.request import Request
from clnn.formats.source import Source
from clnn.formats.table import Table

_FEATURES = ("x", "data", "features", "inputs", "images", "arr_0")
_TARGETS = ("y", "target", "targets", "labels", "label", "outputs", "arr_1")
_PARTS = {"train": "train", "val": "validation", "valid": "validation", "test": "test"}


def read_idx(source: Source, request: Request) -> Arrays | Table:
    """Read images as rows. By default, the labels come from the file that MNIST's naming gives."""
    path, target = source.path, request.target
    images = idx.read_array(source.content, path)
    if images.ndim == 1:
        raise InputError(f"{path} holds one number a sample, like labels. Name the images file.")
    if target is None:
        target = idx.labels_beside(Path(path))
    elif target is not False and not is_file(target):
        raise InputError(f"{path} is an idx file, so target is its labels file, not {target!r}.")
    return from_arrays(path, images, _labels(target) if target else None, "label")


def read_npy(source: Source, request: Request) -> Arrays | Table:
    return _from_one(source.path, npy.read_npy(source.content, source.path), request)


def read_npz(source: Source, request: Request) -> Arrays | Table:
    path, target = source.path, request.target
    arrays = npy.read_npz(source.content, path)
    if {"format", "shape", "data"} <= arrays.keys():
        matrix = matrix_from_npz(source.content, path)
        require_backed(path, matrix.shape[0], matrix.nnz)
        return from_arrays(path, matrix, _labels(target) if target else None, "target")
    if len(arrays) == 1:
        return _from_one(path, next(iter(arrays.values())), request)
    lowered = {name.lower(): array for name, array in arrays.items()}
    if parts := _parts(lowered):
        return _from_parts(path, parts, request)
    matrices = [name for name, array in lowered.items() if array.ndim > 1]
    if not matrices and (len(arrays) > 2 or not lowered.keys() & _TARGETS):
        return Table(list(arrays.values()), list(arrays), path)
    wanted = target.lower() if isinstance(target, str) else None
    listed = ", ".join(f"{name} {array.shape}" for name, array in arrays.items())
    if target and wanted not in lowered:
        raise InputError(f"{path} has no array {target!r}. Its arrays are: {listed}.")
    wanted = wanted or next((name for name in _TARGETS if name in lowered), None)
    others = [name for name in matrices or lowered if name != wanted]
    features = next((name for name in _FEATURES if name in others), others[0] if others else None)
    if wanted is None and len(arrays) == 2:
        wanted = next(name for name in lowered if name != features)
    is_known = features is not None and (features in _FEATURES or len(others) == 1)
    if not is_known or (wanted is None and target is None and request.like is None):
        role = "is the target" if is_known else "has the features"
        raise InputError(
            f"{path} does not show which of its arrays {role}: {listed}. Name the features X, or "
            f"name the target, as in {option('target', list(arrays)[-1])}."
        )
    y = lowered.get(wanted or "")
    return from_arrays(path, lowered[features or ""], y, wanted or "target")


def _from_one(path: FilePath, array: np.ndarray, request: Request) -> Arrays | Table:
    """Read one array. A matrix is a table, unless another file has the target."""
    target = request.target
    if array.dtype.names and array.ndim == 1:
        names = list(array.dtype.names)
        return Table([array[name] for name in names], names, path)
    if array.ndim == 1 and request.like and request.like.width > 1:  # one sample
        array = array[None]
    in_file = is_file(target) and not (isinstance(target, str) and target.isdecimal())
    if array.ndim == 2 and not in_file:
        return Table(array, None, path)
    if request.names_target and not in_file:
        raise InputError(f"{path} has shape {array.shape}, so target is a file, not {target!r}.")
    return from_arrays(path, array, _labels(target) if in_file else None, "target")


def _labels(file: File) -> np.ndarray:
    if not is_file(file):
        raise InputError(f"target must name the file that has the labels; got {file!r}.")
    content = read_bytes(file)
    return (npy.read_npy if npy.is_npy(content) else idx.read_array)(content, name_of(file))


def _parts(arrays: dict[str, np.ndarray]) -> dict[str, list[np.ndarray]]:
    """Return the features and target of each part, from names such as x_train or test_labels."""
    found: dict[str, dict[bool, np.ndarray]] = {}
    for name, array in arrays.items():
        words = re.split(r"[_-]", name.replace("validation", "val"))
        part = next((_PARTS[word] for word in words if word in _PARTS), None)
        role = next((word for word in words if word in _FEATURES + _TARGETS), None)
        if len(words) == 2 and part and role:
            found.setdefault(part, {})[role in _TARGETS] = array
    whole = all(len(pair) == 2 for pair in found.values())
    return {p: [found[p][False], found[p][True]] for p in _PARTS.values() if p in found and whole}


def _from_parts(path: FilePath, parts: dict[str, list[np.ndarray]], request: Request) -> Arrays:
    first_x, first_y = next(iter(parts.values()))
    for name, (x, y) in parts.items():
        alike = (x.shape[1:], y.shape[1:]) == (first_x.shape[1:], first_y.shape[1:])
        if not (x.ndim and alike and x.shape[:1] == y.shape[:1]):
            raise InputError(f"{path}: the {name} part has shapes {x.shape} and {y.shape}.")
    if request.names_target:
        raise InputError(f"{path} names its features and targets itself, so give no target.")
    x, y = (np.concatenate(arrays) for arrays in zip(*parts.values(), strict=True))
    sizes = {name: len(y) for name, (_, y) in parts.items()} if "train" in parts else None
    return from_arrays(path, x, y, "target")._replace(parts=sizes)
