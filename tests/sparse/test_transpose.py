from dataclasses import replace

import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st

from clnn.runtime.device import with_family
from clnn.runtime.selection import get_device
from clnn.sparse import transpose
from clnn.sparse.transposition import VARIANTS
from tests.sparse.cases import arrays, assert_identical, messy

EVERY = list(VARIANTS)
SHAPES = [
    (0, 0, 0),
    (0, 5, 0),
    (5, 0, 0),
    (4, 6, 0),
    (1, 1, 3),
    (1, 300, 700),
    (300, 1, 700),
    (257, 256, 255),
    (33, 257, 2049),
    (5000, 70001, 900),
    (900, 3001, 130003),  # several parts and bins
    (200001, 300001, 70001),  # a line's number and an index in a bin do not fit one int
]


@pytest.mark.parametrize("variant", EVERY)
def test_the_slides_example(device, variant):
    columns = [1, 3, 5, 2, 0, 1, 5, 4, 0, 6, 2, 2, 1, 7]
    letters = np.frombuffer(b"abcdefghijklmn", np.uint8)
    A = sp.csr_array((letters, columns, [0, 3, 4, 7, 8, 10, 11, 12, 14]))
    assert arrays(transpose(A, device=device, variant=variant)) == (
        [0, 2, 5, 8, 9, 10, 12, 13, 14],
        [2, 4, 0, 2, 7, 1, 5, 6, 0, 3, 0, 2, 4, 7],
        b"eiafmdklbhcgjn",
    )


@pytest.mark.parametrize("variant", EVERY)
@pytest.mark.parametrize("units", [1, 7])
def test_awkward_shapes_equal_scipys(device, variant, units):
    device = replace(device, compute_units=units)
    for shape in SHAPES:
        for skew in (1, 9):
            A = messy(*shape, skew=skew)
            assert_identical(transpose(A, device=device, variant=variant), A.T.tocsr())
            assert_identical(transpose(A.T, device=device, variant=variant), A.tocsc())


@pytest.mark.parametrize("variant", VARIANTS)
@pytest.mark.parametrize("dtype", ["?", "i2", "f4", "f8", "c16", "G"])
def test_values_move_bit_for_bit(variant, dtype):
    A = messy(40, 50, 900, dtype)
    # Random bytes include signalling NaNs and denormals.
    raw = np.random.default_rng(0).integers(0, 256, (900, A.dtype.itemsize), np.uint8)
    A.data = raw.view(dtype).ravel()
    result = transpose(A, variant=variant)
    assert result.dtype == A.dtype
    assert result.data.tobytes() == raw[np.argsort(A.indices, kind="stable")].tobytes()


@given(st.integers(0, 300), st.integers(0, 300), st.integers(0, 3000), st.sampled_from(EVERY))
def test_any_matrix(device, rows, columns, entries, variant):
    A = messy(rows, columns, entries, seed=entries, skew=3)
    result = transpose(A, device=device, variant=variant)
    assert_identical(result, A.T.tocsr())
    np.testing.assert_array_equal(result.toarray(), A.toarray().T)


def test_it_converts_between_csr_and_csc(device):
    A = messy(30, 20, 200)
    assert_identical(transpose(A, device=device).T, A.tocsc())
    assert_identical(transpose(A.tocsc(), device=device).T, A.tocsc().tocsr())


def test_auto_chooses_from_the_pattern(launches):
    cpu = with_family(get_device(), "cpu")
    transpose(sp.diags_array([1.0] * 9, offsets=range(9), shape=(90000, 90000)), device=cpu)
    assert "transpose" in launches
    assert "spread" not in launches
    transpose(messy(90000, 90000, 810000), device=cpu)
    assert "spread" in launches


def test_groups_of_one_item():
    device = replace(with_family(get_device(), "gpu"), max_group_size=1)
    A = messy(70, 300, 2000)
    assert_identical(transpose(A, device=device), A.T.tocsr())
