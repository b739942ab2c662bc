"""Sparse matrices that have caught kernels out, and how results are compared."""

import numpy as np
import scipy.sparse as sp


def values(count, dtype, random):
    dtype = np.dtype(dtype)
    if dtype.kind == "b":
        return random.random(count) < 0.8
    if dtype.kind in "iu":  # large enough to wrap
        limits = np.iinfo(dtype)
        return random.integers(limits.min, limits.max, count, dtype, endpoint=True)
    parts = random.normal(size=(2, count))
    return (parts[0] + 1j * parts[1] if dtype.kind == "c" else parts[0]).astype(dtype)


def messy(rows, columns, entries, dtype=np.float32, seed=0, skew=1):
    """CSR with unsorted and duplicate indices, stored zeros and, given `skew`, uneven lines."""
    random = np.random.default_rng(seed)
    entries *= bool(rows and columns)
    lines, indices = (random.random((2, entries)) ** skew * [[rows], [columns]]).astype(np.int32)
    pointers = np.hstack([0, np.bincount(lines, minlength=rows).cumsum()]).astype(np.int32)
    data = values(entries, dtype, random)
    data[::7] = 0
    return sp.csr_array((data, indices, pointers), shape=(rows, columns))


def whole(rows, columns, entries, dtype="f", seed=0, skew=2):
    """Small whole numbers, so that sums are exact and ties are many."""
    matrix = messy(rows, columns, entries, seed=seed, skew=skew)
    matrix.data = np.round(2 * matrix.data).astype(np.int64).astype(dtype)
    return matrix


def stored_entries(x):
    """List each place with the sum of its entries. A dense matrix stores them all."""
    if not sp.issparse(x):
        return list(np.ndenumerate(x))
    (x := x.tocoo(copy=True)).sum_duplicates()
    return list(zip(zip(x.row.tolist(), x.col.tolist(), strict=True), x.data, strict=True))


def every_term(a, b, add, multiply):
    """Give the product by its places, in float64, from each pair of stored entries."""
    rows, terms = {}, {}
    for (k, j), value in stored_entries(b):
        rows.setdefault(k, []).append((j, float(value)))
    for (i, k), value in stored_entries(a):
        for j, other in rows.get(k, ()):
            terms.setdefault((i, j), []).append(multiply(float(value), other))
    return {at: add.reduce(own).item() for at, own in terms.items()}


def arrays(matrix):
    return matrix.indptr.tolist(), matrix.indices.tolist(), matrix.data.tobytes()


def assert_identical(actual, expected):
    assert (type(actual), actual.shape) == (type(expected), expected.shape)
    assert actual.dtype == expected.dtype
    np.testing.assert_array_equal(actual.indptr, expected.indptr)
    np.testing.assert_array_equal(actual.indices, expected.indices)
    assert actual.data.tobytes() == expected.data.tobytes()


def assert_canonical(matrix):
    """By its arrays, whatever its flags say."""
    fresh = type(matrix)((matrix.data, matrix.indices, matrix.indptr), shape=matrix.shape)
    fresh.check_format(full_check=True)
    assert fresh.has_canonical_format
    assert (fresh.data != 0).all()


def assert_product(actual, a, b):
    """Integers exactly as SciPy's; floats to the rounding that their terms allow."""
    theirs = a @ b
    assert (type(actual), actual.dtype, actual.shape) == (type(theirs), theirs.dtype, theirs.shape)
    if sp.issparse(actual):
        assert_canonical(actual)
    if actual.dtype.kind not in "fc":
        assert (actual != theirs).sum() == 0
        return
    wide = np.result_type(actual.dtype, np.float64)
    exact = _entries(a, wide) @ _entries(b, wide)
    error = abs(actual.astype(wide) - exact)
    bound = 30 * np.finfo(actual.dtype).eps * (_entries(a, wide, abs) @ _entries(b, wide, abs))
    assert np.isfinite(error.data if sp.issparse(error) else error).all()
    assert (error > bound).sum() == 0


def _entries(x, dtype, function=np.array):
    """Converted entry by entry: SciPy's astype would first add duplicates in the narrow type."""
    if not sp.issparse(x):
        return function(x.astype(dtype))
    x = x.tocoo()
    return sp.coo_array((function(x.data.astype(dtype)), (x.row, x.col)), x.shape).tocsr()
