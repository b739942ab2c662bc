"""Cut rows into parts for several devices or ranks, and join them again."""

import zlib
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse
from sklearn.utils import _safe_indexing, indexable  # both are in its public reference

from clnn.errors import InputError
from clnn.runtime.team import Team
from clnn.sparse.inference import rows_of

ROW_UNIT = 64  # the fewest rows that a device is given


class Spread(NamedTuple):
    """This rank's rows of `x`, which begin at row `first`, and all rows of the `others`."""

    x: Any
    first: int
    others: list[Any]


def spread(team: Team, arrays: Sequence[Any], checked: Callable[..., Sequence[Any]]) -> Spread:
    """What the ranks each pass, as one set: X, then what goes with its rows or is None.

    Ranks that all pass the same rows mean them once. Otherwise theirs follow each other, by rank.
    `checked` validates and converts one rank's arrays.
    """
    counts = team.gather(_row_count(arrays[0]))
    if not any(counts):
        raise InputError("No rank has any rows.")
    own = counts[team.rank]
    converted: Sequence[Any] = checked(*arrays) if own else [None] * len(arrays)
    x, *others = converted
    if not all(counts):  # a rank without rows learns their form from another's first
        lender = next(rank for rank, count in enumerate(counts) if count)
        example = team.gather(_first_rows(arrays) if team.rank == lender else None)[lender]
        if not own:
            x, *others = (None if a is None else a[:0] for a in checked(*example or ()))
    team.require_same({"number of features": x.shape[1]})
    alike = len(set(counts)) == 1 and not team.has_shares
    if alike and all(team.agrees(digest(array)) for array in converted[::-1]):
        part = team.share(own)
        return Spread(rows_of(x, part.start, part.stop), part.start, others)
    return Spread(x, sum(counts[: team.rank]), [joined(team.gather(a)) for a in others])


def _row_count(x: Any) -> int:
    return 0 if x is None else x.shape[0] if hasattr(x, "shape") else len(x)


def _first_rows(arrays: Sequence[Any]) -> list[Any]:
    def first(array: Any) -> Any:
        return _safe_indexing(indexable(array)[0], slice(0, 1))

    return [array if array is None or np.isscalar(array) else first(array) for array in arrays]


def digest(array: Any) -> Any:
    """Of the values, whatever their type."""
    if array is None:
        return None
    if scipy.sparse.issparse(array):
        return array.shape, *map(digest, (array.data, array.indices, array.indptr))
    is_text, checksum = array.dtype.kind not in "biuf", 0
    step = max(1, 2**20 * len(array) // max(array.size, 1))
    for first in range(0, len(array), step):
        part = array[first : first + step]
        with np.errstate(over="ignore"):
            content = repr(part.tolist()).encode() if is_text else part.astype("f").tobytes()
        checksum = zlib.crc32(content, checksum)
    return array.shape, checksum


def joined(parts: Sequence[Any]) -> Any:
    """The parts' rows, one below the other."""
    if len(parts) == 1 or all(part is None for part in parts):
        return parts[0]
    if any(part is None for part in parts) or len({part.shape[1:] for part in parts}) > 1:
        shapes = ", ".join(str(getattr(part, "shape", None)) for part in parts)
        raise InputError(f"The ranks' targets or weights do not fit together; they are {shapes}.")
    if len({part.dtype.kind in "biuf" for part in parts}) > 1:
        raise InputError("Some ranks' labels are numbers, and others' are not.")
    if any(map(scipy.sparse.issparse, parts)):
        return scipy.sparse.vstack(list(map(scipy.sparse.csr_array, parts)), "csr")
    return np.concatenate(parts)
