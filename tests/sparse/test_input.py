from dataclasses import replace

import numpy as np
import pytest
import scipy.sparse as sp

import clnn
from clnn.sparse import matmul, to_device, transpose
from clnn.sparse.transposition import VARIANTS
from tests.helpers import needs
from tests.sparse.cases import arrays, assert_identical, assert_product, messy

OPERATIONS = {
    **{name: lambda a, on, name=name: transpose(a, device=on, variant=name) for name in VARIANTS},
    "left": lambda a, on: matmul(a, messy(a.shape[1], 4, 9), device=on),
    "right": lambda a, on: matmul(messy(4, a.shape[0], 9), a, device=on),
    "vector": lambda a, on: matmul(a, np.ones(a.shape[1], np.float32), device=on),
    "dense left": lambda a, on: matmul(np.ones((3, a.shape[0]), np.float32), a, device=on),
    "dense right": lambda a, on: matmul(a, np.ones((a.shape[1], 64), np.float32), device=on),
    "to_device": lambda a, on: to_device(a, device=on),
}


@pytest.mark.filterwarnings("ignore::scipy.sparse.SparseEfficiencyWarning")
@pytest.mark.parametrize("kind", ["array", "matrix"])
@pytest.mark.parametrize("layout", ["csr", "csc", "coo", "bsr", "dia", "dok", "lil"])
def test_every_format_and_class(kind, layout):
    values = messy(12, 8, 30).toarray()
    a = getattr(sp, f"{layout}_{kind}")(values)
    expected = getattr(sp, f"{'csc' if layout == 'csc' else 'csr'}_{kind}")
    for result, exact in ((transpose(a), values.T), (matmul(a, a.T), values @ values.T)):
        assert type(result) is expected
        np.testing.assert_allclose(result.toarray(), exact, atol=1e-5)
    assert type(to_device(a).get()) is expected


@pytest.mark.parametrize("layout", ["csr", "coo", "dok"])
def test_sparse_vectors(layout):
    a, x = messy(6, 6, 20), np.float32([0, 2, 0, 0, -1, 0])
    v, dense = getattr(sp, f"{layout}_array")(x), a.toarray()
    np.testing.assert_allclose(matmul(a, v).toarray(), dense @ x, atol=1e-5, strict=True)
    np.testing.assert_allclose(matmul(v, a).toarray(), x @ dense, atol=1e-5, strict=True)
    np.testing.assert_allclose(matmul(v, dense), x @ dense, atol=1e-5, strict=True)
    assert matmul(v, v) == matmul(v, x) == matmul(x, v) == 5


def test_wide_indices_spare_room_and_read_only_arrays(device):
    a = messy(30, 30, 200)
    odd = a.copy()
    odd.indptr = a.indptr.astype(np.int64)
    odd.indices = np.append(a.indices, [-5, 10**12]).repeat(2)[::2]
    odd.data = np.append(a.data, [1, 1]).astype(">f4")
    for array in (odd.indptr, odd.indices, odd.data):
        array.flags.writeable = False
    assert_identical(transpose(odd, device=device), a.T.tocsr())
    assert_identical(matmul(odd, odd, device=device), matmul(a, a, device=device))


@pytest.mark.parametrize("operation", OPERATIONS)
def test_the_callers_matrix_is_never_changed(device, operation):
    a = messy(20, 30, 300)
    a.has_sorted_indices = True  # untrue
    before = arrays(a)
    OPERATIONS[operation](a, device)
    assert arrays(a) == before


@pytest.mark.parametrize("operation", OPERATIONS)
@pytest.mark.parametrize(
    "index", [np.int32(-1), np.int32(30), np.int32(2**31 - 1), np.int64(2**32)]
)
def test_an_index_out_of_range(device, operation, index):
    a = messy(20, 30, 300)
    a.indices = a.indices.astype(index.dtype)
    a.indices[299] = index
    with pytest.raises(ValueError, match=rf"indices\[299\] is {index}, .* below 30"):
        OPERATIONS[operation](a, device)


@pytest.mark.parametrize(
    ("pointers", "message"),
    [
        ([0, 2, 1, 4], r"indptr\[1\] is 2, and the next is 1"),
        ([1, 2, 3, 4], "starts at 1"),
        ([0, 2, 3, 5], "ends at 5, with 4 indices"),
        ([0, 2, 4], "3 elements, and needs 4"),
        ([0.0, 1, 2, 4], "integers"),
    ],
)
def test_broken_pointers_launch_nothing(launches, pointers, message):
    a = messy(3, 5, 4)
    a.indptr = np.array(pointers)
    for operation in OPERATIONS.values():
        with pytest.raises(ValueError, match=message):
            operation(a, None)
    assert not launches


def test_other_formats_are_checked_before_scipy_converts_them():
    coo, bsr = messy(4, 4, 9).tocoo(), sp.bsr_array(np.ones((4, 4)), blocksize=(2, 2))
    coo.row[2] = bsr.indices[1] = 10**8
    for matrix in (coo, bsr):
        with pytest.raises(ValueError, match=r"out of range.*100000000"):
            transpose(matrix)


def test_a_result_past_32_bits_is_refused_with_its_size():
    column = sp.csr_array(np.ones((46341, 1), np.float32))
    if clnn.get_device().family != "cpu":
        pytest.skip("takes the GPU family minutes on a CPU")
    with pytest.raises(ValueError, match=r"2,147,488,281 entries in 16 GiB, is past .*2\*\*31"):
        matmul(column, column.T)


@pytest.mark.parametrize("limit", ["global_memory", "max_buffer"])
def test_a_result_past_the_devices_memory_is_refused_with_its_size(device, limit):
    column = sp.csr_array(np.ones((1000, 1), np.float32))
    with pytest.raises(ValueError, match=r"1,000,000 entries in 7.633 MiB.* 1 MiB"):
        matmul(column, column.T, device=replace(device, **{limit: 2**20}))


SQUARE = messy(3, 3, 4)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: transpose(np.eye(3)), "SciPy sparse matrix, not ndarray"),
        (lambda: transpose(SQUARE, variant="hash"), "one of auto, scatter"),
        (lambda: transpose(sp.coo_array((1, 2**31))), r"at most 2\*\*31 - 1"),
        (lambda: matmul(SQUARE, messy(4, 3, 4)), "A has 3 columns and B has 4 rows"),
        (lambda: matmul(SQUARE, SQUARE, variant="gather"), "one of auto, dense, hash"),
        (lambda: matmul(SQUARE, 2), "matrix or a vector"),
        (lambda: matmul(SQUARE, ["a"] * 3), "array of numbers"),
        (lambda: matmul(np.eye(3), np.eye(3)), "clnn.matmul"),
        (lambda: matmul(SQUARE, SQUARE, bias=1), "needs relu=True"),
        (lambda: matmul(SQUARE, SQUARE, bias=[1, 2], relu=True), "3 of them"),
        (lambda: matmul(SQUARE, np.eye(3), device=replace(clnn.get_device(), fp64=False)), "fp64"),
    ],
)
def test_mistakes_are_named(call, message):
    with pytest.raises(ValueError, match=message) as caught:
        call()
    assert isinstance(caught.value, clnn.ClnnError)


def test_suitesparse(device, data_folder):
    needs("float64")
    paths = sorted(data_folder.glob("suitesparse/*.mtx"))
    assert len(paths) == 12
    for path in paths:
        a = clnn.read_matrix(path)
        for variant in VARIANTS:
            assert_identical(transpose(a, device=device, variant=variant), a.T.tocsr())
        for variant in ("dense", "hash"):
            assert_product(matmul(a, a.T, device=device, variant=variant), a, a.T)
        block = np.random.default_rng(0).normal(size=(a.shape[1], 7))
        for pair in ((a, block), (block.T, a.T), (a, block[:, 0]), (block[:, 0], a.T)):
            assert_product(matmul(*pair, device=device), *pair)
