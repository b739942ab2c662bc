"""Products with `mask`, with `top_k`, and with a positive bias."""

import tracemalloc
from dataclasses import replace
from itertools import product

import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st

from clnn.sparse import DeviceMatrix, host, matmul, to_device
from tests.helpers import needs
from tests.sparse.cases import arrays, assert_canonical, assert_identical, messy, whole

FORMS = sp.csr_array, lambda m: m.tocsc(), lambda m: m.toarray()


def places(mask):
    return sp.csr_array((np.ones(mask.nnz), mask.indices, mask.indptr), mask.shape).toarray() > 0


def largest(dense, count):
    result = np.zeros_like(dense)
    for row, values in zip(result, dense, strict=True):
        kept = sorted(np.flatnonzero(values), key=lambda j: (-float(values[j]), j))[:count]
        row[kept] = values[kept]
    return result


def assert_equal(result, expected):
    assert_canonical(result)
    np.testing.assert_array_equal(result.toarray(), expected)


@pytest.mark.parametrize(
    ("m", "k", "n", "entries"),
    [(0, 3, 4, 5), (3, 0, 4, 5), (3, 4, 0, 5), (5, 4, 3, 0), (1, 1, 1, 3), (61, 37, 900, 2500)],
)
def test_every_form_of_the_operands(device, m, k, n, entries):
    device = replace(device, compute_units=3)
    a, b, mask = (
        whole(m, k, entries // 4),
        whole(k, n, 3 * entries, seed=1),
        messy(m, n, entries // 5),
    )
    full, before = a.toarray().astype(float) @ b.toarray(), [arrays(x) for x in (a, b, mask)]
    for left, right, form in product(FORMS, FORMS, FORMS[:2]):
        pair, given = (left(a), right(b)), form(mask)
        result = matmul(*pair, mask=given, device=device)
        assert_equal(result, full * places(mask))
        assert result.format == getattr(pair[0], "format", given.format)
        assert not np.shares_memory(result.indices, given.indices)
        both = matmul(*pair, mask=given, top_k=2, device=device)
        assert_equal(both, largest(full * places(mask), 2))
    for left, right, count in product(FORMS, FORMS, (1, 7, 10**12)):
        result = matmul(left(a), right(b), top_k=count, device=device)
        assert_equal(result, largest(full, count))
        assert result.format == getattr(left(a), "format", "csr")
    assert before == [arrays(x) for x in (a, b, mask)]


@given(st.lists(st.integers(1, 70), min_size=4, max_size=4), st.integers(0, 900))
def test_any_sparse_operands(device, sizes, entries):
    m, k, n, count = sizes
    a, b, mask = (
        whole(m, k, entries),
        whole(k, 9 * n, entries, seed=1),
        messy(m, 9 * n, 2 * entries),
    )
    full = a.toarray().astype(float) @ b.toarray()
    assert_equal(matmul(a, b, mask=mask, device=device), full * places(mask))
    assert_equal(matmul(a, b, top_k=count, device=device), largest(full, count))


@pytest.mark.parametrize("dtype", ["?", "i1", "u2", "i8", "f8"])
def test_other_types(device, dtype):
    needs("float64")
    a, b, mask = whole(20, 30, 200, dtype), whole(30, 70, 900, dtype, 1), messy(20, 70, 300, "?")
    full = (a @ b).toarray()
    for pair in ((a, b), (a.toarray(), b.toarray())):
        result = matmul(*pair, mask=mask, device=device)
        assert result.dtype == dtype
        assert_equal(result, full * places(mask))
    assert_equal(matmul(a, b, top_k=4, device=device), largest(full, 4))


@pytest.mark.parametrize("depth", [1, 8, 131])
def test_dense_operands_in_floats(device, depth):
    a, b = np.random.default_rng(0).normal(size=(2, 300, depth)).astype("f")
    mask = messy(300, 300, 9000, skew=3)
    expected = a.astype(float) @ b.T * places(mask)
    result = matmul(a, b.T, mask=mask, device=replace(device, compute_units=3))
    np.testing.assert_allclose(result.toarray(), expected, atol=1e-4)


def test_nan_shows_and_spoils_no_other_place(device):
    a = sp.csr_array(np.float32([[1, 0], [0, 2]]))
    b = sp.csr_array(np.float32([[5, np.nan, np.inf, 7] * 20, [1, 2, 3, 4] * 20]))
    assert matmul(a, b, top_k=2, device=device).indices.tolist() == [1, 5, 3, 7]
    assert matmul(a, b, mask=sp.eye_array(2, 80), device=device).data.tolist() == [5, 4]


def test_a_very_wide_product(device):
    a, b = whole(20, 30, 100), whole(30, 2**31 - 1, 400, seed=1)
    columns, narrow = np.unique(b.indices, return_inverse=True)
    full = (a @ sp.csr_array((b.data, narrow, b.indptr))).toarray()
    expected = sp.csr_array(largest(full, 3))
    top = matmul(a, b, top_k=3, device=device)
    assert (top.indices == columns[expected.indices]).all() and (top.data == expected.data).all()
    assert_identical(matmul(a, b, mask=top, device=device), top)
    everything = matmul(a, b, device=device)
    assert_identical(matmul(a, b, mask=everything, device=device), everything)


def test_a_bias_that_cannot_fit_is_refused_before_any_work(launches):
    with pytest.raises(ValueError, match="10,000,000,000 entries"):
        matmul(*[sp.eye_array(10**5, dtype="f")] * 2, bias=1, relu=True)
    assert not launches


@pytest.mark.parametrize("forms", [(0, 0), (0, 2), (2, 0), (2, 2)])
def test_the_whole_product_is_never_held(device, forms, monkeypatch):
    monkeypatch.setattr("clnn.runtime.device.SCRATCH_BYTES", 2**19)
    a = abs(whole(1200, 4, 9000, skew=1))
    pair = FORMS[forms[0]](a), FORMS[forms[1]](a.T.tocsr())
    matmul(*pair, top_k=3, device=device)
    tracemalloc.start()
    result = matmul(*pair, top_k=3, device=device)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1200**2 * 4 / 2
    assert_equal(result[::50], largest((a[::50] @ a.T).toarray(), 3))


def test_a_device_matrix_stays_there(device):
    a = whole(30, 30, 200)
    sent = to_device(a, device=device)
    for ours, theirs in (({"mask": sent}, {"mask": a}), ({"top_k": 2}, {"top_k": 2})):
        result = matmul(sent, sent.T, **ours)
        assert isinstance(result, DeviceMatrix)
        assert_identical(result.get(), matmul(a, a.T, device=device, **theirs))
    assert isinstance(matmul(sp.csr_matrix(a), a, top_k=1), sp.csr_matrix)


@pytest.mark.parametrize(("left", "right"), list(product(FORMS[:2], repeat=2)))
def test_a_positive_bias_stays_on_the_device(device, left, right, monkeypatch):
    a, b, bias = whole(20, 9, 40), whole(9, 30, 50, seed=1), np.arange(30) % 5 - 2
    pair = to_device(left(a), device=device), to_device(right(b), device=device)
    with monkeypatch.context() as patch:
        patch.delattr(host, "fetch")
        result = matmul(*pair, bias=bias, relu=True)
    assert_equal(result.get(), np.maximum((a @ b).toarray() + bias, 0))


EYE = sp.eye_array(3, format="csr")
STRAY = sp.csr_array((np.ones(3), [0, 1, 7], [0, 1, 2, 3]), shape=(3, 3))


@pytest.mark.parametrize(
    ("operands", "options", "message"),
    [
        ((EYE, EYE), {"top_k": 0}, "above 0; got 0"),
        ((EYE, EYE), {"top_k": 1.5}, "whole number"),
        ((EYE, EYE), {"mask": sp.eye_array(3, 4)}, r"mask has shape \(3, 4\)"),
        ((EYE, EYE), {"mask": np.eye(3)}, "mask must be a SciPy sparse matrix"),
        ((EYE, EYE), {"mask": STRAY}, "mask has an index out of range"),
        ((EYE, STRAY), {"top_k": 1}, "B has an index out of range"),
        ((EYE, 1j * EYE), {"top_k": 1}, "no order"),
        ((EYE, np.ones(3)), {"top_k": 1}, "two matrices"),
        ((EYE, EYE), {"mask": EYE, "relu": True}, "do not go with variant, bias, relu or out"),
    ],
)
def test_refusals(operands, options, message):
    with pytest.raises(ValueError, match=message):
        matmul(*operands, **options)
