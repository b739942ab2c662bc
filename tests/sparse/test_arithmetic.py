"""What keeps a chain of sparse operations on the device."""

import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse.linalg import LinearOperator, aslinearoperator, cg

import clnn
from tests.helpers import assert_close, needs
from tests.sparse.cases import assert_canonical, messy

SIDES = st.sampled_from([0, 1, 3, 40])


def placed(matrix, device, form):
    """As CSR, as CSC, or as the transpose of either."""
    stored = matrix if form % 2 == 0 else matrix.tocsc()
    return (
        clnn.to_device(stored.T, device=device).T
        if form > 1
        else clnn.to_device(stored, device=device)
    )


@given(SIDES, SIDES, st.integers(0, 3), st.integers(0, 3), st.integers(-45, 45))
def test_every_operation_against_numpy(any_memory, rows, columns, first, second, k):
    a, b = messy(rows, columns, 300), messy(rows, columns, 90, seed=1)
    A, B = placed(a, any_memory, first), placed(b, any_memory, second)
    x, y = (sp.coo_array(m).astype(float).toarray() for m in (a, b))
    results = [
        (A + B, x + y), (A - B, x - y), (A + b, x + y), (b - A, y - x),
        (2 * A, 2 * x), (A * 0.5, x / 2), (A / 4, x / 4), (-A, -x),
    ]  # fmt: skip
    for result, wanted in results:
        assert type(result) is type(A) and result.dtype == np.float32
        assert_close(result.get().toarray(), wanted, "float32", 100)
    assert_canonical((A + B).get())
    for result, wanted in ((A.toarray(), x), (A.sum(0), x.sum(0)), (A.sum(-1), x.sum(1))):
        assert type(result) is clnn.DeviceArray
        assert_close(result.get(), wanted, "float32", 400)
    np.testing.assert_allclose(A.diagonal(k).get(), x.diagonal(k), atol=1e-4)
    assert A.sum() == pytest.approx(x.sum(), abs=1e-3) and type(A.sum()) is np.float32


TYPES = ["bool", "int8", "uint32", "int64", "float32", "float64", "complex64"]


@pytest.mark.filterwarnings("ignore:Casting complex")
@pytest.mark.parametrize(("old", "new"), [*zip(TYPES, TYPES[3:] + TYPES[:3], strict=True)])
def test_types(any_memory, old, new):
    needs("float64")
    x = np.array([[0, 100, 3], [1, 0, 0]]).astype(old)
    D = clnn.to_device(sp.csr_array(x), device=any_memory)
    assert D.astype(new).dtype == new and np.array_equal(D.astype(new).toarray(), x.astype(new))
    wide = x.astype(np.result_type(old, np.int64))
    for result, wanted in (
        (D + D, 2 * wide),
        (D * 100, 100 * wide),
        (-D, -wide),
        (D - 2 * D, -wide),
        (D * (1 + 2j), wide * (1 + 2j)),
        (D * 2**40, wide * 2**40),
    ):
        assert np.array_equal(result.toarray(), wanted)
    assert D.sum() == wide.sum() and np.array_equal(D.sum(axis=1), wide.sum(axis=1))


def test_sums_and_multiples_do_not_wrap_or_overflow_early(any_memory):
    needs("float64")

    def one(value, dtype):
        return clnn.to_device(sp.csr_array(np.array([[value]], dtype)), device=any_memory)

    D, small = one(2 * 10**9, "i4"), one(2.0**-100, "f")
    for result, wanted in (
        (2 * D, 4 * 10**9),
        (sum([D, D]), 4 * 10**9),
        (D * 2**70, 2e9 * 2**70),
        (one(3, "i1") * 2**60, 3 * 2**60),
        (one(2**60, "u8") - one(2**60 + 1, "u8"), -1),
        (one(2**63, "u8") + one(1, "u8"), 2**63 + 1),
        (small * 2.0**130, 2**30),
        (small / 2.0**200, 2.0**-300),
    ):
        assert result.get().data.tolist() == [wanted]
    assert type(clnn.to_device(np.ones(1), device=any_memory) @ D) is clnn.DeviceArray


def test_a_long_sum_keeps_its_digits(any_memory):
    D = clnn.to_device(sp.csr_array(np.full((1, 10**6), 0.1, "f")), device=any_memory)
    assert D.sum() == pytest.approx(1e5, rel=2e-5)


def test_they_are_still_linear_operators(any_memory):
    a = sp.diags([-1, 3, -1], [-1, 0, 1], (30, 30), "csr", np.float32)
    D, b = clnn.to_device(a, device=any_memory), np.ones(30, np.float32)
    for operator in (2 * D, D + D, D + aslinearoperator(a), aslinearoperator(a) + D, 3 * D - D):
        assert isinstance(operator, LinearOperator)
        assert_close(2 * a @ cg(operator, b)[0], b, "float32", 1000)


@pytest.mark.parametrize("width", [None, 1, 3, 40])
@pytest.mark.parametrize("form", range(2))
def test_dense_products_stay_with_bias_relu_and_out(any_memory, width, form):
    a = messy(50, 30, 400)
    D, exact = placed(a, any_memory, form), sp.coo_array(a).astype(float).toarray()
    random, more = np.random.default_rng(0), () if width is None else (width,)
    x, y = (random.normal(size=shape).astype("f") for shape in ((30, *more), (*more, 50)))
    X, Y = (clnn.to_device(array, device=any_memory) for array in (x, y))
    for pair, wanted in (
        ((D, X), exact @ x),
        ((a, X), exact @ x),
        ((Y, D), y @ exact),
        ((D.T, Y.T), (y @ exact).T),
    ):
        result = clnn.sparse.matmul(*pair)
        assert type(result) is clnn.DeviceArray
        assert_close(result.get(), wanted, "float32", 100)
        bias = random.normal(size=wanted.shape[-1])
        for out in (result, clnn.to_device(np.empty(wanted.shape, "f"), device=any_memory)):
            assert clnn.sparse.matmul(*pair, bias=bias, relu=True, out=out) is out
            assert_close(out.get(), np.maximum(wanted + bias, 0), "float32", 100)
    assert type(D @ X) is type(Y @ D) is type(Y @ a) is type(D.dot(X)) is clnn.DeviceArray
    assert_close(clnn.sparse.matmul(D, x, bias=1), exact @ x + 1, "float32", 100)


def test_selective_products_take_device_arrays(any_memory):
    x = np.float32([[1, 2], [3, -4]])
    X = clnn.to_device(x, device=any_memory)
    result = clnn.sparse.matmul(X, X, mask=sp.eye(2, format="csr"))
    assert np.array_equal(result.toarray(), np.diag(np.diag(x @ x)))


def test_bad_calls():
    D = clnn.to_device(sp.eye(3, format="csr", dtype="f"))
    for call, message in (
        (lambda: D + sp.eye(2), "do not add up"),
        (lambda: D.sum(2), "axis must be"),
        (lambda: D.diagonal(0.5), "k must be"),
        (lambda: D.astype("U3"), "No device computes"),
        (lambda: clnn.sparse.matmul(D, D, out=np.empty((3, 3))), "out is for a dense result"),
        (lambda: clnn.to_device(sp.eye(10**6, format="csr")).toarray(), "one buffer"),
    ):
        with pytest.raises(ValueError, match=message):
            call()
