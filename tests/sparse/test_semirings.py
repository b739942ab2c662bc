"""Semirings and thresholds, against a sum over every pair of stored entries."""

import tracemalloc

import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st

import clnn
from clnn.sparse import matmul
from tests.sparse.cases import every_term, stored_entries, whole

MIN_SKEWED = np.minimum, lambda a, b: a - 2 * b  # whose operands cannot be swapped
FORMS = sp.csr_array, lambda m: m.tocsc(), lambda m: m.toarray()


def entries_of(result):
    found = dict(stored_entries(result))
    assert result.has_sorted_indices and len(found) == result.nnz
    return found


@given(st.integers(0, 2), st.integers(0, 2), st.sampled_from([(1, 9, 1), (23, 31, 40), (5, 0, 3)]))
def test_every_form_of_the_operands(device, left, right, shape):
    m, k, n = shape
    a, b = FORMS[left](whole(m, k, 150)), FORMS[right](whole(k, n, 200, seed=1))
    wanted, mask = every_term(a, b, *MIN_SKEWED), whole(m, n, 300, seed=2)
    found = matmul(a, b, semiring=MIN_SKEWED, device=device)
    if max(left, right) < 2:
        assert entries_of(found) == wanted and found.format == a.format
    else:
        assert found.tolist() == [[wanted.get((i, j), np.inf) for j in range(n)] for i in range(m)]
    places = dict(stored_entries(mask))
    found = matmul(a, b, semiring=MIN_SKEWED, mask=mask, device=device)
    assert entries_of(found) == {at: value for at, value in wanted.items() if at in places}


@pytest.mark.parametrize("variant", ["auto", "hash"])
def test_long_lines_and_a_stencil(device, variant):
    stencil = sp.diags([1, 0, 2], [-1, 0, 1], (90, 90), "csr", "f")
    for a, b in ((whole(6, 70, 300), whole(70, 900, 4000, skew=1)), (stencil, stencil)):
        found = matmul(a, b, semiring=MIN_SKEWED, device=device, variant=variant)
        assert entries_of(found) == every_term(a, b, *MIN_SKEWED)


@pytest.mark.parametrize(
    ("semiring", "given", "dtype", "identity"),
    [
        ((np.maximum, np.minimum), "i1", "i1", -128),
        ((np.logical_or, np.logical_and), "f", "?", False),
        ((np.add, lambda a, b: 1), "?", "i8", 0),
    ],
)
def test_other_types_with_a_vector_on_the_device(device, semiring, given, dtype, identity):
    a, x = whole(40, 30, 70, given), whole(1, 30, 50, given).toarray()[0]
    there, wanted = clnn.to_device(a, device=device), every_term(a, x[:, None], *semiring)
    found = matmul(there, clnn.to_device(x, device=device), semiring=semiring)
    assert type(found) is clnn.DeviceArray and found.dtype == dtype
    assert found.get().tolist() == [wanted.get((i, 0), identity) for i in range(40)]
    found = matmul(there, there.T, semiring=semiring).get()
    assert found.dtype == dtype and entries_of(found) == every_term(a, a.T, *semiring)


def test_integers_keep_their_no_path(device):
    a, none = sp.coo_array(([1, 2, 5], ([0, 1, 1], [0, 1, 1])), (3, 2)), np.iinfo(int).max
    found = matmul(a, np.array([none, 1]), semiring=(np.minimum, np.add), device=device)
    assert found.tolist() == [none, 8, none]


def above(entries, threshold, most=None):
    rows = {}
    for (i, j), value in sorted(entries.items(), key=lambda item: (-item[1], item[0])):
        if value > threshold:
            rows.setdefault(i, []).append(((i, j), value))
    return {at: value for row in rows.values() for at, value in row[:most]}


@given(st.integers(0, 2), st.integers(0, 2), st.sampled_from([-3, 0, 2, 4.5, 1e9]), st.booleans())
def test_a_threshold(device, left, right, threshold, is_wide):
    a, b = FORMS[left](whole(23, 31, 150)), FORMS[right](whole(31, 2000 if is_wide else 40, 200))
    wanted = {at: value for at, value in every_term(a, b, np.add, np.multiply).items() if value}
    for most in (None, 2):
        found = matmul(a, b, threshold=threshold, top_k=most, device=device)
        assert entries_of(found) == above(wanted, threshold, most)


def test_a_threshold_with_a_mask_a_semiring_or_integers(device):
    a, mask = whole(23, 31, 150), whole(23, 23, 200)
    wanted, places = every_term(a, a.T, *MIN_SKEWED), dict(stored_entries(mask))
    masked = {at: value for at, value in wanted.items() if at in places}
    assert 0 in masked.values()
    for options, entries in (({}, wanted), ({"mask": mask}, masked)):
        for most in (None, 3):
            own = {"threshold": -1.5, "top_k": most, "semiring": MIN_SKEWED} | options
            assert entries_of(matmul(a, a.T, **own, device=device)) == above(entries, -1.5, most)
    a = whole(23, 31, 150, "i2")
    wanted = {at: value for at, value in every_term(a, a.T, np.add, np.multiply).items() if value}
    for threshold in (-2.5, -1e9):
        found = matmul(a, a.T, threshold=threshold, device=device)
        assert entries_of(found) == above(wanted, threshold)


def test_a_threshold_never_holds_the_whole_product(device, monkeypatch):
    monkeypatch.setattr("clnn.runtime.device.SCRATCH_BYTES", 2**19)
    a = abs(whole(1500, 4, 11000, skew=1))
    dense = (a @ a.T).toarray()
    for share in (0.999, 0.98):  # The second overflows a CPU's first guess.
        threshold = np.quantile(dense, share)
        matmul(a, a.T, threshold=threshold, device=device)
        tracemalloc.start()
        found = matmul(a, a.T, threshold=threshold, device=device)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert peak < dense.nbytes / 2
        assert np.array_equal(found.toarray(), dense * (dense > threshold))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"semiring": (np.multiply, np.add)}, "add is np.add, np.minimum"),
        ({"semiring": "min_plus"}, "must be a pair"),
        ({"semiring": (np.add, max)}, "np.maximum"),
        ({"semiring": (np.add, lambda a, b: a * np.ones(2))}, "single real numbers"),
        ({"semiring": MIN_SKEWED, "relu": True}, "without a semiring"),
        ({"threshold": np.nan}, "threshold must be a real number"),
        ({"threshold": "1"}, "threshold must be a real number"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(ValueError, match=message):
        matmul(whole(3, 3, 4), whole(3, 3, 4), **options)
