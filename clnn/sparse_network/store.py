"""The layers of a sparse network: checked, packed, and kept in memory as far as they fit."""

import os
import zlib
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse

from clnn.errors import InputError
from clnn.formats.files import is_file, is_path, name_of
from clnn.formats.matrices import read_entries
from clnn.sparse import host
from clnn.sparse.matrix import MOST
from clnn.sparse.rectified import bias_vector
from clnn.sparse_network.layers import Block, Layer

_BLOCK_LAYERS = 16
_BLOCK_ENTRIES = 2**22


class _Span(NamedTuple):
    """A block's layers, and the block unless they are to be read again."""

    first: int
    end: int
    block: Block | None
    checksums: list[int]  # of each layer that is to be read again


class LayerStore:
    """Reads every layer once, now. Those past `memory` bytes are read again when they are needed,
    if they come from files or from a sequence that makes them on demand.

    `widths` is the inputs' and then each layer's. From layer `final_from` on, no bias is positive,
    so a row that is all zero stays so.
    """

    _memory: float = 2**31  # for the pickles of release 1

    def __init__(
        self, weights: Any, biases: Any, dtype: np.dtype, widths: Any, memory: float
    ) -> None:
        self.dtype, self._memory = dtype, memory
        self._sources = _listed(weights, "weights", "matrix")
        self.depth = len(self._sources)
        if not self.depth:
            raise InputError("weights is empty: a network needs at least one layer.")
        self._biases = [biases] * self.depth if np.isscalar(biases) else _listed(biases, "biases")
        if len(self._biases) != self.depth:
            raise InputError(
                f"There are {self.depth} layers and {len(self._biases)} biases. Give one for each "
                "layer, a number or a vector."
            )
        self._biases = list(map(_copied, self._biases))
        self._given = _widths(widths, self.depth)
        self._files: dict[int, str] = {}
        self.widths: list[int] = []
        self.entries: list[int] = []
        self.rising: list[bool] = []  # whether each layer has a positive bias
        self._spans: list[_Span] = []
        on_demand = not isinstance(self._sources, list)
        for block in self._blocks():
            numbers = range(block.first, block.end)
            again = on_demand or all(is_path(self._sources[n]) for n in numbers)
            memory -= block.nbytes
            kept = None if again and memory < 0 else block
            checksums = [] if kept else [_checksum(block, n) for n in numbers]
            self._spans += [_Span(block.first, block.end, kept, checksums)] * len(numbers)
        self.final_from = max((n + 1 for n, up in enumerate(self.rising) if up), default=0)
        self.streams = any(span.block is None for span in self._spans)
        if not self.streams:
            self._sources, self._biases = [], []
        elif not on_demand:
            self._sources = [os.path.abspath(s) if is_path(s) else None for s in self._sources]
        self._last: Block | None = None

    def arguments(self) -> dict[str, Any]:
        """Return arguments that make this store again. Layers that it does not keep stay unread."""
        weights: Any = self._sources
        biases: Any = self._biases
        if isinstance(weights, list):
            layers = [
                self.layer(n) if span.block else Layer(weights[n], biases[n])
                for n, span in enumerate(self._spans)
            ]
            weights, biases = [x.weights for x in layers], [x.bias for x in layers]
        rest = {"dtype": self.dtype, "widths": self.widths, "memory": self._memory}
        return {"weights": weights, "biases": biases, **rest}

    def _blocks(self) -> Iterator[Block]:
        pending: list[Layer] = []
        for number in range(self.depth):
            layer = self._read(number)
            fan_in, fan_out = layer.weights.shape
            if self.widths and fan_in != self.widths[-1]:
                hint = " Triplets have no shape of their own: give widths." * bool(self._files)
                raise InputError(
                    f"{self._name(number)} has {fan_in} rows, and the layer before it has "
                    f"{self.widths[-1]} columns.{hint}"
                )
            self.widths += [fan_out] if self.widths else [fan_in, fan_out]
            self.entries.append(layer.weights.nnz)
            self.rising.append(bool((layer.bias > 0).any()))
            entries = sum(self.entries[number - len(pending) :])
            if pending and (len(pending) == _BLOCK_LAYERS or entries > _BLOCK_ENTRIES):
                yield Block(number - len(pending), pending)
                pending = []
            pending.append(layer)
        yield Block(self.depth - len(pending), pending)

    def _name(self, number: int) -> str:
        return self._files.get(number, f"weights[{number}]")

    def _read(self, number: int) -> Layer:
        source = self._sources[number]
        if is_file(source):
            self._files[number] = name_of(source)
        name = self._name(number)
        shape = self._given and (self._given[number], self._given[number + 1])
        if is_file(source) and not (source := read_entries(source, shape or None)).nnz:
            raise InputError(f"{name} has no entries.")
        matrix = canonical(source, self.dtype, name)
        if shape and matrix.shape != shape:
            raise InputError(f"{name} has shape {matrix.shape}, and widths asks for {shape}.")
        bias = bias_vector(self._biases[number], matrix.shape[1], self.dtype, f"biases[{number}]")
        return Layer(matrix, bias)

    @cached_property
    def checksum(self) -> int:
        """A CRC of all weights and biases."""
        own = [
            _checksum(span.block, n) if span.block else span.checksums[n - span.first]
            for n, span in enumerate(self._spans)
        ]
        return zlib.crc32(repr((self.widths, own)).encode())

    def block(self, number: int) -> Block:
        """Return the block that has this layer."""
        first, end, block, checksums = self._spans[number]
        for ready in (block, self._last):
            if ready and ready.first == first:
                return ready
        block = Block(first, [self._read(n) for n in range(first, end)])
        for n, (shape, checksum) in enumerate(zip(block.shapes, checksums, strict=True), first):
            if (*shape, _checksum(block, n)) != (*self.widths[n : n + 2], checksum):
                raise InputError(f"{self._name(n)} has changed since the network was made.")
        self._last = block
        return block

    def layer(self, number: int) -> Layer:
        """Return one layer, whose values and bias are views of the block's."""
        arrays, bias = self.block(number).parts(number)
        return Layer(scipy.sparse.csc_array(arrays, tuple(self.widths[number : number + 2])), bias)


def _checksum(block: Block, number: int) -> int:
    checksum = 0
    matrix, bias = block.parts(number)
    for array in (*matrix, bias):
        checksum = zlib.crc32(array.data, checksum)
    return checksum


def canonical(matrix: Any, dtype: np.dtype, name: str) -> Any:
    """Copy a layer's weights as a CSC matrix: finite, sorted, without duplicates or zeros."""
    if scipy.sparse.issparse(matrix):
        sides = matrix.ndim
        matrix = host.checked_here(matrix, name)
    else:
        matrix = as_array(matrix, name)
        sides = matrix.ndim
    if sides != 2 or matrix.dtype.kind not in "biuf":
        raise InputError(
            f"{name} must be a matrix of real numbers; it is {sides}-D {matrix.dtype}."
        )
    with np.errstate(over="ignore", invalid="ignore"):
        matrix = scipy.sparse.csc_array(matrix.astype(dtype))
        matrix.sum_duplicates()
    matrix.eliminate_zeros()
    if not np.isfinite(matrix.data).all():
        entry = np.argmin(np.isfinite(matrix.data))
        row, column = matrix.indices[entry] + 1, np.searchsorted(matrix.indptr, entry, "right")
        raise InputError(
            f"{name} has a weight that is NaN, or infinite in {dtype}, in row {row} and column "
            f"{column} (counting from 1)."
        )
    if matrix.nnz > MOST:
        raise InputError(f"{name} has {matrix.nnz:,} weights; the limit is 2**31 - 1.")
    return matrix


def as_array(values: Any, name: str) -> np.ndarray:
    try:
        return np.asarray(values)
    except ValueError as error:
        raise InputError(f"{name} is not a matrix: {error}") from error


def _copied(bias: Any) -> Any:
    return bias.copy() if hasattr(bias, "copy") else bias


def _listed(items: Any, name: str, each: str = "number or vector") -> Any:
    """Make a list, unless the items come from a sequence of the caller's own kind."""
    one = is_file(items) or scipy.sparse.issparse(items) or not np.iterable(items)
    if (
        one
        or isinstance(items, Mapping | set)
        or (name == "weights" and getattr(items, "ndim", 3) != 3)
    ):
        raise InputError(f"{name} must be a list with a {each} for each layer, even for one layer.")
    own_kind = isinstance(items, Sequence) and not isinstance(items, list | tuple)
    return items if own_kind else list(items)


def _widths(widths: Any, depth: int) -> list[int]:
    if widths is None:
        return []
    listed = list(widths) if np.iterable(widths) else [widths] * (depth + 1)
    if len(listed) != depth + 1 or not all(isinstance(w, Integral) and int(w) >= 0 for w in listed):
        raise InputError(
            f"widths must be a whole number, or {depth + 1} of them: the inputs' and each layer's. "
            f"Got {widths!r}."
        )
    return list(map(int, listed))
