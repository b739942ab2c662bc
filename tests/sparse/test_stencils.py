"""Rows that repeat the one before, shifted, and small products by direct calls."""

import pickle

import numpy as np
import pytest
import scipy.sparse
from hypothesis import given
from hypothesis import strategies as st

from clnn import get_device
from clnn.runtime.device import with_family
from clnn.sparse import matmul, to_device, transpose


def banded(rows, offsets, holes, seed, dtype=float):
    """Its values differ from row to row and often cancel. Each hole breaks a run of rows."""
    random = np.random.default_rng(seed)
    dense = sum(np.eye(rows, k=k) for k in offsets) * random.choice([-1, 1, 2], (rows, rows))
    dense[random.integers(rows, size=holes), random.integers(rows, size=holes)] = 3
    dense[random.integers(rows, size=holes // 2)] = 0
    return scipy.sparse.csr_array(dense.astype(dtype))


def assert_same(result, expected):
    expected.sort_indices()
    assert (type(result), result.dtype, result.shape) == (
        type(expected),
        expected.dtype,
        expected.shape,
    )
    for name in ("indptr", "indices", "data"):
        np.testing.assert_array_equal(getattr(result, name), getattr(expected, name))


@pytest.mark.parametrize("variant", ["auto", "dense"])
@given(
    rows=st.integers(1, 150),
    offsets=st.sets(st.integers(-70, 70), min_size=1, max_size=7),
    holes=st.integers(0, 6),
    form=st.sampled_from(["csr", "csc"]),
)
def test_any_bands(variant, rows, offsets, holes, form):
    a, b = banded(rows, offsets, holes, 0).asformat(form), banded(rows, {0, 1, -3}, holes, 1)
    for left, right in ((a, a), (a, a.T), (a, b), (b, a)):
        assert_same(matmul(left, right, variant=variant), left @ right)


@pytest.mark.parametrize("width", [5, 31, 33, 60])  # 33² terms are more than a map holds
@pytest.mark.parametrize("dtype", ["float32", "int16", "complex128"])
def test_wide_bands_on_several_threads(device, width, dtype):
    a = banded(1500, range(-width // 2, width // 2), 4, 0, dtype)
    assert_same(matmul(a, a, device=device, variant="dense"), a @ a)


def test_a_bias_differs_along_a_run():
    a, bias = banded(90, (-1, 0, 5), 0, 0), -np.linspace(0, 3, 90)
    expected = scipy.sparse.csr_array(np.maximum((a @ a).toarray() + bias, 0))
    assert_same(matmul(a, a, bias=bias, relu=True), expected)


@pytest.mark.parametrize("kind", [scipy.sparse.csr_array, scipy.sparse.csc_matrix])
def test_a_result_has_all_that_scipys_constructor_would_give_it(kind):
    a = kind(banded(9, (0, 2), 1, 0)[:7])
    result = transpose(a)
    built = kind((result.data, result.indices, result.indptr), result.shape)
    built.has_sorted_indices = True
    np.testing.assert_equal(vars(result), vars(built))
    result.check_format()
    assert_same(pickle.loads(pickle.dumps(result)), kind(a.T))


@pytest.mark.parametrize("shape", [(300,), (300, 1), (300, 19)])
def test_a_resident_matrix_times_changing_operands(shape):
    a = banded(300, range(-10, 11), 5, 0)
    resident, random = to_device(a), np.random.default_rng(0)
    for dtype in ("d", "f", "d"):
        x = random.normal(size=shape).astype(dtype)
        for ours, theirs in ((resident, a), (resident.T, a.T), (resident @ resident, a @ a)):
            np.testing.assert_allclose(ours @ x, theirs @ x, atol=1e-11, strict=True)


def laplacian(side):
    line = scipy.sparse.diags([-1.0, 2.0, -1.0], [-1, 0, 1], (side, side), format="csr")
    return scipy.sparse.csr_array(scipy.sparse.kronsum(line, line, format="csr"))


@pytest.mark.parametrize(("is_shuffled", "kernels"), [(False, 0), (True, 2)])
def test_short_banded_rows_are_not_taken_for_scattered_ones(is_shuffled, kernels, launches):
    a = laplacian(750)
    if is_shuffled:
        a = a[np.random.default_rng(0).permutation(a.shape[0])]
    assert_same(matmul(a, a.T, device=with_family(get_device(), "cpu")), a @ a.T)
    assert launches.count("sort_bins") + launches.count("find_most") // 2 == kernels


@pytest.mark.parametrize("side", [150, 300])  # enough for several threads, and for a survey
def test_direct_calls_on_several_threads(side):
    a = laplacian(side)
    a.data = np.random.default_rng(0).choice([-1.0, 1.0, 2.0], a.nnz)
    assert_same(transpose(a), a.T.tocsr())
    assert_same(matmul(a, a.T), a @ a.T)
    a.indices[-2] = a.shape[1]
    for call in (transpose, lambda a: matmul(a, a), lambda a: matmul(a, np.ones(a.shape[1]))):
        with pytest.raises(ValueError, match="ind"):
            call(a)
