import gc
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import scipy.sparse as sp
from scipy.sparse import linalg

import clnn
from clnn.runtime.queue import Queue
from clnn.sparse import matmul, to_device, transpose
from tests.helpers import needs
from tests.sparse.cases import assert_identical, assert_product, messy


def test_a_chain_never_brings_a_matrix_back(device, monkeypatch):
    a = messy(60, 40, 500)
    on = to_device(a, device=device)
    sizes, read = [], Queue.read_later
    monkeypatch.setattr(Queue, "read_later", lambda q, b, x: sizes.append(b.size) or read(q, b, x))
    gram = on.T @ on
    chain = gram @ transpose(on).tocsc()
    assert max(sizes) <= 6  # counts and flags
    assert (gram.shape, gram.format, gram.dtype) == ((40, 40), "csc", np.float32)
    assert_product(gram.get(), a.T, a)
    assert_product(chain.get(), gram.get(), a.T)
    assert chain.nnz == chain.get().nnz


def test_it_is_a_copy_both_ways(device):
    a = messy(20, 30, 100)
    on, expected = to_device(a, device=device), a.copy()
    a.data[:], a.indices[:] = 7, -1
    del a
    gc.collect()
    on.get().data[:] = 9
    assert_identical(on.get(), expected)
    assert_identical(on.T.get(), expected.T)
    assert_identical(on.tocsc().get(), expected.tocsc())


def test_with_operands_on_the_host(device):
    needs("float64")
    a, b = messy(20, 30, 100), messy(30, 20, 100, "f8")
    on = to_device(a, device=device)
    assert_product((on @ b).get(), a, b)
    assert_product((b @ on).get(), b, a)
    for _ in range(2):  # the second time from the forms that it keeps
        assert_product(on @ b.toarray(), a, b.toarray())
        assert_product(b.toarray() @ on, b.toarray(), a)
        assert_product(on.T @ np.ones(20), a.T, np.ones(20))
    assert_product(matmul(on, b).get(), a, b)


def test_scipys_solvers_take_it(device):
    needs("float64")
    tall, b = messy(50, 30, 600, "f8"), np.arange(50.0)
    on = to_device(tall, device=device)
    exact = np.linalg.lstsq(tall.toarray(), b, rcond=None)[0]
    np.testing.assert_allclose(linalg.lsqr(on, b, atol=1e-12, btol=1e-12)[0], exact, atol=1e-7)
    np.testing.assert_allclose(linalg.cg(on.T @ on, on.T @ b, rtol=1e-12)[0], exact, atol=1e-7)
    largest = linalg.svds(on, 1, return_singular_vectors=False)
    assert largest == pytest.approx(np.linalg.norm(tall.toarray(), 2))
    lazy = 2 * on @ linalg.aslinearoperator(sp.eye_array(30)) + on
    np.testing.assert_allclose(lazy @ exact, 3 * tall @ exact)


def test_the_adjoint_conjugates():
    a, x = messy(5, 4, 12, "c8"), np.complex64([1, 2j, 3, 4 - 1j, 0])
    np.testing.assert_allclose(to_device(a).H @ x, a.conj().T @ x, atol=1e-5)
    np.testing.assert_allclose(to_device(a).T @ x, a.T @ x, atol=1e-5)


def test_it_pickles_and_threads_share_it():
    a = messy(200, 200, 3000)
    on = pickle.loads(pickle.dumps(to_device(a).T))
    with ThreadPoolExecutor(3) as pool:
        for result in pool.map(lambda _: (on @ on).get(), range(6)):
            assert_product(result, a.T, a.T)


def test_a_star_between_arrays_is_not_taken_for_the_matrix_product():
    a = messy(4, 4, 9)
    for left, right in ((a, to_device(a)), (to_device(a), a), (to_device(a), to_device(a))):
        with pytest.raises(TypeError, match="Use @"):
            left * right
    assert_product((to_device(sp.csr_matrix(a)) * a).get(), sp.csr_matrix(a), a)


def test_operators_keep_scipys_meaning_or_are_refused():
    a, column = np.float32([[0, 1, 1], [1, 0, 0], [2, 1, 0]]), np.float32([[1], [2], [3]])
    array, matrix = to_device(sp.csr_array(a)), to_device(sp.csr_matrix(a))
    for dense in (column, column.ravel(), a, a.tolist(), clnn.to_device(a)):
        for left, right in ((array, dense), (dense, array)):
            with pytest.raises(TypeError, match=r"\* is element-wise"):
                left * right
    with pytest.raises(TypeError, match=r"\*\* is element-wise"):
        array**2
    for product in (matrix * column, array @ column, array(column), array.dot(column)):
        assert np.array_equal(product, a @ column)
    assert np.array_equal(matrix**2 @ column, a @ a @ column)
    assert np.array_equal((2 * array * 3).get().toarray(), 6 * a)
    with pytest.raises(TypeError, match="element-wise"):
        sp.csr_array(a) * matrix
    for left, right in ((sp.csr_array(a), matrix), (sp.csr_matrix(a), array)):
        for result in (left + right, 3 * left - right):
            assert type(result.get()) is type(left)
            assert np.array_equal(result.get().toarray(), 2 * a)


@pytest.mark.parametrize("dtype", ["f", "d"])
def test_a_matrix_of_diagonals_times_a_vector(dtype):
    """Some slices have gaps, one has a row out of order, and one is scattered."""
    random = np.random.default_rng(0)
    a = sp.diags(random.normal(size=(5, 1)), [-70, -1, 0, 1, 90], (60003, 60010), "csr", dtype)
    a.data[::97] = 0
    a.eliminate_zeros()
    a.indices[5000:5002] = a.indices[5000:5002][::-1].copy()
    a.indices[9000:9100] = random.integers(60010, size=100)
    x = random.normal(size=60010).astype(dtype)
    x[::501] = np.inf
    there = to_device(sp.csr_array(a))
    with clnn.profile() as recorded, np.errstate(invalid="ignore"):
        for _ in range(2):
            np.testing.assert_allclose(there @ x, a @ x.astype(float), 0, 20 * np.finfo(dtype).eps)
    finds = [own for own in recorded.launches if own.kernel == "find_diagonals"]
    assert len(finds) == 2 * (there.device.family == "cpu")


@pytest.mark.parametrize(("rows", "entries"), [(150_001, 300_000), (50_003, 260_000)])
def test_a_scattered_matrix_and_its_transpose_times_a_vector(rows, entries):
    a = messy(rows, 777, entries, skew=2)
    there = to_device(a)
    with clnn.profile() as recorded:
        for ours, theirs in ((there, a), (there.T, a.T)) * 2:
            x = np.random.default_rng(0).normal(size=theirs.shape[1]).astype("f")
            assert_product(ours @ x, theirs, x)
    finds = [own for own in recorded.launches if own.kernel == "find_panels"]
    assert len(finds) == (1 + (there.device.compute_units > 1)) * (there.device.family == "cpu")
