from dataclasses import replace

import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st

from clnn.runtime.device import with_family
from clnn.runtime.selection import get_device
from clnn.sparse import matmul, product, product_cpu
from clnn.sparse import times_dense as dense
from tests.helpers import described, needs
from tests.sparse.cases import assert_canonical, assert_identical, assert_product, messy, values

# Rows, inner size, columns, and the entries of each operand.
SHAPES = [
    (0, 0, 0, 0, 0),
    (0, 3, 4, 0, 5),
    (3, 0, 4, 0, 0),
    (3, 4, 0, 5, 0),
    (3, 4, 5, 0, 6),
    (90, 4000, 90, 3, 3),  # no term at all
    (1, 1, 1, 4, 4),
    (1, 200, 1, 150, 150),
    (70, 1, 65, 60, 60),
    (33, 47, 4097, 300, 2000),
    (12, 40, 300007, 150, 9000),  # several windows of a GPU's bitmap; long lines to sort
    (700, 600, 500, 9000, 8000),
]


@pytest.mark.parametrize("variant", product.VARIANTS)
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_sparse_times_sparse(device, variant, dtype):
    needs(dtype)
    device = replace(device, compute_units=3)
    for m, k, n, left, right in SHAPES:
        for skew in (1, 4):
            a, b = messy(m, k, left, dtype, 1, skew), messy(k, n, right, dtype, 2, skew)
            for pair in ((a, b), (b.T, a.T), (a, b.tocsc()), (b.T, a.T.tocsr())):
                assert_product(matmul(*pair, device=device, variant=variant), *pair)


@pytest.mark.parametrize("variant", product.VARIANTS)
@pytest.mark.parametrize("dtype", ["?", "i1", "u2", "i4", "i8", "c8"])
def test_other_types(device, variant, dtype):
    a, b = messy(30, 20, 200, dtype, 1), messy(20, 40, 300, dtype, 2)
    assert_product(matmul(a, b, device=device, variant=variant), a, b)


@pytest.mark.parametrize("variant", dense.VARIANTS)
@pytest.mark.parametrize("dtype", ["?", "i1", "u2", "i8", "c16"])
def test_other_types_with_a_dense_operand(device, variant, dtype):
    needs("float64")
    a, b = messy(30, 20, 200, dtype), values(60, dtype, np.random.default_rng(0)).reshape(20, 3)
    assert_product(matmul(a, b, device=device, variant=variant), a, b)


@pytest.mark.parametrize(
    "types", [("f4", "f8"), ("i1", "f4"), ("i4", "f4"), ("?", "i8"), ("u8", "i1"), ("f4", "c8")]
)
def test_promotion(types):
    needs("float64")
    a, b = messy(9, 8, 30, types[0]), messy(8, 7, 30, types[1])
    for pair in ((a, b), (b.T, a.T), (a, b.toarray()), (a.toarray(), b)):
        assert_product(matmul(*pair), *pair)


@pytest.mark.parametrize("variant", product.VARIANTS)
def test_terms_that_cancel_leave_no_entry(device, variant):
    x, y = np.float32(0.1), np.float32(0.7)  # a fused multiply-add would leave their rounding
    a, b = sp.csr_array([[x, x], [x, 0 * x]]), sp.csr_array([[y, y], [-y, y]])
    assert matmul(a, b, device=device, variant=variant).indices.tolist() == [1, 0, 1]


def test_nan_infinity_and_denormals_are_kept(device):
    a = sp.csr_array(np.diag(np.float32([np.nan, np.inf, 1e-30])))
    b = sp.csr_array(np.diag(np.float32([1, -1, 1e-10])))
    np.testing.assert_array_equal(matmul(a, b, device=device).data, (a @ b).data)


def test_every_run_variant_and_thread_count_gives_the_same_bits(device):
    a = messy(900, 900, 15000, skew=3)
    first = matmul(a, a, device=device)
    for variant in product.VARIANTS:
        for units in (1, 5):
            other = replace(device, compute_units=units)
            assert_identical(matmul(a, a, device=other, variant=variant), first)


def test_more_lines_than_stamps_and_several_launches(monkeypatch, launches):
    device = replace(with_family(get_device(), "cpu"), compute_units=1)
    a, b = messy(140000, 50, 200000), messy(50, 90, 100)
    for variant in ("auto", "dense"):
        assert_product(matmul(a, b, device=device, variant=variant), a, b)
    monkeypatch.setattr(product_cpu, "thread_seconds", lambda scattered: 5e-6 * scattered)
    launches.clear()
    assert_product(matmul(a, b, device=device, variant="dense"), a, b)
    assert launches.count("numeric") > 5


@pytest.mark.parametrize("columns", [2000, 3 * 10**5, 3 * 10**7])
@pytest.mark.parametrize("close", [False, True])
def test_each_form_of_the_dense_accumulator(launches, columns, close):
    device = replace(with_family(get_device(), "cpu"), compute_units=2)
    a, b = messy(500, 30, 6000), messy(30, columns, 900)
    if close:
        b.indices[:] = (np.arange(900) // 10 * 7919 + b.indices % 9) % columns
    result = matmul(a, b, device=device, variant="dense")
    assert launches.count("make_masks") == 1 + close
    assert_identical(result, matmul(a, b, device=device, variant="hash"))
    assert_product(result, a, b)


@pytest.mark.parametrize("dtype", ["float32", "i2", "?"])
@pytest.mark.parametrize("skew", [1, 30])  # which crowds the buckets, and repeats indices
def test_short_scattered_lines_are_sorted_to_the_same_bits(dtype, skew):
    device = replace(with_family(get_device(), "cpu"), compute_units=2)
    a, b = messy(400, 60, 3000, dtype, skew=2), messy(60, 3 * 10**6, 500, dtype, 1)
    b.indices[:] = np.random.default_rng(0).random(500) ** skew * b.shape[1]
    result = matmul(a, b, device=device, variant="dense")
    assert_identical(result, matmul(a, b, device=device, variant="hash"))
    assert_product(result, a, b)


def test_a_very_wide_product_needs_no_wide_accumulator(device):
    a, b = messy(20, 30, 100), messy(30, 2**31 - 1, 400)
    b.indices[-1] = 2**31 - 2
    columns, narrow = np.unique(b.indices, return_inverse=True)
    expected = a @ sp.csr_array((b.data, narrow, b.indptr))
    expected.sort_indices()
    result = matmul(a, b, device=device)
    np.testing.assert_array_equal(result.indices, columns[expected.indices])
    np.testing.assert_allclose(result.data, expected.data, rtol=1e-5)
    with pytest.raises(ValueError, match=r'"dense" needs 1 GiB.*"auto"'):
        matmul(a, b, device=with_family(device, "cpu"), variant="dense")


def test_the_accumulator_is_chosen_by_size():
    def choice(lines, length, terms, span=None):
        cpu = described(kind="cpu", compute_units=4)
        return product_cpu.choose_accumulator(cpu, lines, length, span or length, terms, 2**27)

    assert choice(10**5, 10**5, 10**7) == "dense"
    assert choice(10**5, 10**9, 10**10) == "hash"
    assert choice(10, 10**6, 1000) == "hash"
    assert choice(10**6, 10**6, 10**7) == "hash"
    assert choice(10**6, 10**6, 10**7, span=4000) == "dense"


def test_groups_of_one_item():
    device = replace(with_family(get_device(), "gpu"), max_group_size=1)
    a, b = messy(20, 30, 200, skew=4), messy(30, 9000, 4000, skew=4)
    assert_product(matmul(a, b, device=device), a, b)
    assert_product(matmul(a, b.toarray()[:, :70], device=device), a, b.toarray()[:, :70])


@pytest.mark.parametrize("variant", product.VARIANTS)
@pytest.mark.parametrize("layout", ["csr", "csc"])
@pytest.mark.parametrize("bias", [None, -0.4, 0.3, np.linspace(-1, 1, 45)])
def test_bias_and_relu(device, variant, layout, bias):
    a, b = messy(60, 30, 150).asformat(layout), messy(30, 45, 200).asformat(layout)
    result = matmul(a, b, device=device, variant=variant, bias=bias, relu=True)
    assert_canonical(result)
    sums = a.toarray().astype(float) @ b.toarray() + (0 if bias is None else bias)
    np.testing.assert_allclose(result.toarray(), np.maximum(sums, 0), atol=1e-5)
    assert (result.format, result.dtype) == (layout, np.float32)


@pytest.mark.parametrize("variant", dense.VARIANTS)
@pytest.mark.parametrize(
    ("dtype", "widths"), [("float32", (0, 1, 2, 3, 15, 17, 64, 131)), ("float64", (1, 7, 70))]
)
def test_with_a_dense_operand(device, variant, dtype, widths):
    needs(dtype)
    device, random = replace(device, compute_units=3), np.random.default_rng(0)
    for shape in [(0, 4, 0), (4, 0, 0), (3, 4, 0), (1, 1, 2), (37, 53, 400), (601, 411, 70000)]:
        a = messy(*shape, dtype, skew=2)
        for width in widths:
            b = random.normal(size=(shape[1], width)).astype(dtype)
            c = random.normal(size=(width, shape[0])).astype(dtype)
            for pair in ((a, b), (c, a), (a.T, c.T), (b.T, a.T)):
                assert_product(matmul(*pair, device=device, variant=variant), *pair)


def test_vectors_lists_and_strides(device):
    a, block = messy(30, 20, 200), np.random.default_rng(0).random((60, 60), np.float32)
    for pair in ((a, block[0, :20]), (block[:30, 0], a), (a, block[40:0:-2, ::20])):
        assert_product(matmul(*pair, device=device), *pair)
    np.testing.assert_allclose(matmul(a, [True] * 20, device=device), a.sum(axis=1), atol=1e-5)


@given(st.lists(st.integers(0, 70), min_size=3, max_size=3), st.integers(0, 600), st.booleans())
def test_any_product(device, sizes, entries, by_columns):
    m, k, n = sizes
    a, b = messy(m, k, entries, seed=m), messy(k, n, entries, seed=n, skew=3)
    a, b = (b.T, a.T) if by_columns else (a, b)
    result = matmul(a, b, device=device)
    assert_product(result, a, b)
    np.testing.assert_allclose(result.toarray(), a.toarray().astype(float) @ b.toarray(), atol=1e-2)
