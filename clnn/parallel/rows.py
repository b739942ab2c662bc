"""Make one set of samples of the rows that the ranks each pass."""

import zlib
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import scipy.sparse
from sklearn.utils import _safe_indexing, indexable  # both are in its public reference

from clnn.errors import InputError
from clnn.parallel.ranks import RankGroup
from clnn.runtime.samples import Samples, rows_of


def distribute(
    ranks: RankGroup, arrays: Sequence[Any], checked: Callable[..., Sequence[Any]]
) -> Samples:
    """Return this rank's rows of X, with all targets and weights. `arrays` is those three.

    Ranks that all pass the same rows mean them once. Otherwise theirs follow each other, by rank.
    `checked` validates and converts one rank's arrays.
    """
    if ranks.size == 1:
        return Samples(*checked(*arrays))
    counts = ranks.gather(_row_count(arrays[0]))
    if not any(counts):
        raise InputError("No rank has any rows.")
    own = counts[ranks.rank]
    converted: Sequence[Any] = checked(*arrays) if own else [None] * len(arrays)
    x, *others = converted
    if not all(counts):  # a rank without rows learns their form from another's first
        lender = next(rank for rank, count in enumerate(counts) if count)
        example = ranks.gather(_first_rows(arrays) if ranks.rank == lender else None)[lender]
        if not own:
            x, *others = (None if a is None else a[:0] for a in checked(*example or ()))
    ranks.require_same({"number of features": x.shape[1]})
    if len(set(counts)) == 1 and all(ranks.agrees(checksum(array)) for array in converted[::-1]):
        part = ranks.share(own)
        return replace(Samples(rows_of(x, part.start, part.stop), *others), offset=part.start)
    whole = (joined(ranks.gather(array)) for array in others)
    return replace(Samples(x, *whole), offset=sum(counts[: ranks.rank]))


def even_shares(ranks: RankGroup, x: Any) -> list[slice]:
    """Return the rows that each rank is to pass, so that `distribute` finds all of `x` again.

    Shares that look alike would count only once, so in that case each rank passes all rows.
    """
    count, x = x.shape[0], x if scipy.sparse.issparse(x) else np.asarray(x)
    shares = [ranks.share(count, rank) for rank in range(ranks.size)]
    if ranks.size > 1 and not count % ranks.size:
        first, *others = (checksum(rows_of(x, share.start, share.stop)) for share in shares)
        if all(other == first for other in others):
            return [slice(0, count)] * ranks.size
    return shares


def picked(ranks: RankGroup, samples: Samples, most: int) -> Samples:
    """Give every rank a copy of the first few of the `samples.rows`, in any order."""
    assert samples.rows is not None
    own, _ = replace(samples, rows=samples.rows[:most]).own()
    assert own.rows is not None
    part = own.taken(own.rows)
    return Samples(*(joined(ranks.gather(array)) for array in (part.x, part.y, part.weights)))


def collected(ranks: RankGroup, samples: Samples) -> Samples:
    """Give every rank all rows."""
    return replace(samples, x=joined(ranks.gather(samples.x)), offset=None)


def _row_count(x: Any) -> int:
    return 0 if x is None else x.shape[0] if hasattr(x, "shape") else len(x)


def _first_rows(arrays: Sequence[Any]) -> list[Any]:
    def first(array: Any) -> Any:
        return _safe_indexing(indexable(array)[0], slice(0, 1))

    return [array if array is None or np.isscalar(array) else first(array) for array in arrays]


def checksum(array: Any, earlier: tuple[int, ...] = (0, 0, 0), dtype: str = "f") -> tuple[int, ...]:
    """Return CRCs of the values, with numbers as `dtype`, that go on from `earlier` rows'."""
    if array is None:
        return earlier
    if scipy.sparse.issparse(array):
        parts = array.data, array.indices, np.diff(array.indptr)
        return tuple(map(_crc, parts, earlier, (dtype, "q", "q")))
    return _crc(array, earlier[0], dtype), *earlier[1:]


def _crc(array: np.ndarray, crc: int, dtype: str) -> int:
    step = max(1, 2**20 * len(array) // max(array.size, 1))
    for start in range(0, len(array), step):
        part = array[start : start + step]
        with np.errstate(over="ignore"):
            is_text = array.dtype.kind not in "biuf"
            content = repr(part.tolist()).encode() if is_text else part.astype(dtype).tobytes()
        crc = zlib.crc32(content, crc)
    return crc


def joined(parts: Sequence[Any]) -> Any:
    """Return the parts' rows, one below the other."""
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
