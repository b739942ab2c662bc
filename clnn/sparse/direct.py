"""The operands of direct calls on a CPU, and their transpose.

Each function returns None for what is not its case, bad input included. The queued path then takes
that, and words any error.
"""

from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from clnn.runtime.call import Call
from clnn.runtime.costs import SPARSE_OPERAND, HostCpu, thread_seconds
from clnn.runtime.direct import direct_call, is_plain
from clnn.runtime.phases import new_board
from clnn.runtime.profiling import Effort
from clnn.sparse import host, transpose_cpu
from clnn.sparse.matrix import Compressed, stored_bytes

TRANSPOSES = "auto", "scatter", "gather"  # the variants for matrices that fit the cache
_SAMPLES = 3  # of a pattern

_KINDS = {kind: form for form, kind in host.CLASSES.items()}
_INDEX_TYPES = {np.dtype(np.int32): "int", np.dtype(np.int64): "long"}
NUMBERS = {np.dtype(code) for code in "?bBhHiIlLqQfdFD"}
_NAMES = {p: (f"{p}pointers", f"{p}indices", f"{p}values") for p in ("", "a_", "b_")}
COMMON = {"family": "cpu", "denormals": True}


class Arrays(NamedTuple):
    """A matrix in the host's memory, with 32-bit indices and at least one entry.

    The arrays' sizes agree, but their contents are for a kernel to check.
    """

    pointers: np.ndarray
    indices: np.ndarray
    values: np.ndarray
    shape: tuple[int, int]
    by_rows: bool
    as_array: bool

    @property
    def sides(self) -> tuple[int, int]:
        """The number of lines, and their length."""
        return self.shape if self.by_rows else self.shape[::-1]

    @property
    def steps(self) -> int:
        return len(self.indices) + sum(self.shape)

    def arguments(self, prefix: str = "") -> dict[str, Any]:
        """Name its arrays as kernels do."""
        pointers, indices, values = _NAMES[prefix]
        return {pointers: self.pointers, indices: self.indices, values: self.values}


def of_scipy(cpu: HostCpu, matrix: Any) -> Arrays | None:
    """Take the arrays of a small CSR or CSC matrix of SciPy's."""
    if (form := _KINDS.get(type(matrix))) is None or len(shape := matrix.shape) != 2:
        return None
    pointers, indices, values = matrix.indptr, matrix.indices, matrix.data
    if not (is_plain(pointers) and is_plain(indices) and is_plain(values)):
        return None
    (as_array, by_rows), entries = form, indices.size
    fits = pointers.shape == (shape[not by_rows] + 1,)
    fits &= indices.shape == values.shape == (entries,)
    index = _INDEX_TYPES.get(indices.dtype) if pointers.dtype == indices.dtype else None
    fits &= cpu.takes(SPARSE_OPERAND, thread_seconds(scattered=entries + sum(shape)))
    if not (fits and index and entries and values.dtype in NUMBERS):
        return None
    arrays = Arrays(pointers, indices, values, shape, by_rows, as_array)
    if index == "int":
        return arrays
    narrow = pointers.astype(np.int32), indices.astype(np.int32)
    return Arrays(*narrow, values, shape, by_rows, as_array) if is_sound(cpu, arrays) else None


def of_resident(matrix: Compressed, as_array: bool) -> Arrays | None:
    """Find the arrays under a device matrix, if it lies in the host's memory."""
    pointers, indices, values = matrix.pointers.host, matrix.indices.host, matrix.values.host
    if not matrix.entries or pointers is None or indices is None or values is None:
        return None
    return Arrays(pointers, indices, values, matrix.shape, matrix.by_rows, as_array)


@lru_cache(maxsize=16)
def _check(cpu: HostCpu, dtype: np.dtype) -> Call:
    index = _INDEX_TYPES[dtype]
    return direct_call(cpu.alone, "sparse/direct_check_cpu", "check", index=index)


def is_sound(cpu: HostCpu, a: Arrays) -> bool:
    sound, (lines, length), call = np.empty(1, np.int32), a.sides, _check(cpu, a.indices.dtype)
    call.run(1, **a.arguments(), lines=lines, length=length, entries=len(a.indices), sound=sound)
    return bool(sound[0])


@lru_cache(maxsize=64)
def _kernel(cpu: HostCpu, is_shared: bool, name: str, itemsize: int, gathers: bool = False) -> Call:
    device = cpu.threaded if is_shared else cpu.alone
    parameters = COMMON | {"dtype": f"|V{itemsize}", "packs": True}
    return direct_call(device, "sparse/transpose_cpu", name, **parameters).given(
        window=transpose_cpu.WINDOW,
        samples=_SAMPLES,
        shift=0,
        first_phase=0,
        phases=transpose_cpu.PHASES - gathers,  # the last phase scatters
    )


def flipped(cpu: HostCpu, a: Arrays, variant: str = "auto") -> Arrays | None:
    """Return the same matrix stored the other way, by one of the `TRANSPOSES`."""
    (lines, length), entries, dtype = a.sides, len(a.indices), a.values.dtype
    nbytes = stored_bytes(lines, entries, dtype)
    if variant == "auto" and transpose_cpu.needs_survey(length, entries, nbytes):
        survey, streams = _kernel(cpu, False, "survey", dtype.itemsize), np.empty(_SAMPLES, "i")
        survey.run(1, indices=a.indices, entries=entries, streams=streams)
        if streams.sum() > _SAMPLES * transpose_cpu.OPEN_LINES:
            return None
    parts = cpu.threads_for(thread_seconds(scattered=2 * entries), max(1, entries // length))
    result = np.empty(length + 1, "i"), np.empty(entries, "i"), np.empty(entries, dtype)
    notes, gathers = np.empty(parts * transpose_cpu.NOTE, "i"), variant == "gather"
    call = _kernel(cpu, parts > 1, "transpose", dtype.itemsize, gathers)
    raw = call.kernel.parameters["values"].dtype
    arguments: dict[str, Any] = {
        "pointers": a.pointers,
        "indices": a.indices,
        "values": a.values.view(raw),
        "lines": lines,
        "entries": entries,
        "t_indices": result[1],
        "t_values": result[2].view(raw),
        "bins": length,
        "slots": np.empty(parts * length, "i"),
    }
    call.run(
        parts,
        **arguments,
        length=length,
        bin_starts=result[0],
        all_notes=notes,
        board=new_board(parts),
        parts=parts,
        effort=Effort(
            0, 4 * entries if gathers else stored_bytes(lines + length, 2 * entries, dtype)
        ),
    )
    if any(notes.tolist()[:: transpose_cpu.NOTE]):
        return None
    if gathers:
        arguments |= {"line_of": np.empty(entries, "i"), "t_pointers": result[0]}
        for name in ("invert", "gather"):
            _kernel(cpu, parts > 1, name, dtype.itemsize).run(parts, **arguments)
    return Arrays(*result, a.shape, not a.by_rows, a.as_array)


def transposed(cpu: HostCpu, matrix: Any, variant: str) -> Any:
    if not ((a := of_scipy(cpu, matrix)) and (t := flipped(cpu, a, variant))):
        return None
    return host.assembled(a.as_array, a.by_rows, a.shape[::-1], t.values, t.indices, t.pointers)
