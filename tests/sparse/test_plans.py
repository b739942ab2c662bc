import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st

import clnn
from clnn.sparse import plan
from tests.sparse.cases import every_term, stored_entries, whole

USUAL, MIN_SKEWED = (np.add, np.multiply), (np.minimum, lambda a, b: a - 2 * b)


def renewed(matrix, seed=5):
    values = np.random.default_rng(seed).integers(-3, 4, matrix.nnz).astype(matrix.dtype)
    return type(matrix)((values, matrix.indices.copy(), matrix.indptr.copy()), matrix.shape)


def assert_product(found, a, b, semiring=USUAL, mask=None):
    found, wanted = found.get() if hasattr(found, "get") else found, every_term(a, b, *semiring)
    places = wanted if mask is None else dict(stored_entries(mask))
    assert (found.format, found.shape) == (a.format, (a.shape[0], b.shape[1]))
    assert type(found)((found.data, found.indices, found.indptr), found.shape).has_canonical_format
    assert dict(stored_entries(found)) == {at: x for at, x in wanted.items() if at in places}


@given(st.lists(st.booleans(), min_size=5, max_size=5), st.sampled_from([0, 1, 150]))
def test_new_values_in_any_form(any_memory, choices, entries):
    """Entries that cancel stay, since the reference keeps them too."""
    a_turned, b_turned, a_stays, b_stays, has_mask = choices
    a = whole(31, 23, entries).T if a_turned else whole(23, 31, entries)
    b = whole(40, 31, 200, seed=1).T if b_turned else whole(31, 40, 200, seed=1)
    mask = whole(23, 40, 300, seed=2) if has_mask else None
    multiply = plan(a, b, mask=mask, device=any_memory)
    for seed in (1, 2):
        a, b = renewed(a, seed), renewed(b, seed + 2)
        pairs = (a, a_stays), (b, b_stays)
        found = multiply(*(clnn.to_device(x, device=any_memory) if on else x for x, on in pairs))
        assert hasattr(found, "device") == (a_stays or b_stays)
        assert_product(found, a, b, mask=mask)


@pytest.mark.parametrize("keeps_slots", [True, False])
def test_a_semiring_with_and_without_room_for_the_slots(device, monkeypatch, keeps_slots):
    monkeypatch.setattr("clnn.sparse.planned._MOST_SLOTS", 2**16 if keeps_slots else 1)
    for a in (whole(23, 31, 150), whole(23, 31, 150).T):
        multiply = plan(a, a.T, semiring=MIN_SKEWED, device=device)
        with clnn.profile() as recorded:
            assert_product(multiply(new := renewed(a), a.T), new, a.T, MIN_SKEWED)
        assert ("sparse/masked" in str([own.program for own in recorded.launches])) != keeps_slots


def test_enough_terms_for_threads_and_a_line_too_long_for_a_slot(device):
    wide = sp.csr_array(np.ones((2, 70000), "f"))
    for a, b in ((whole(3000, 900, 40000, skew=1),) * 2, (whole(3, 2, 6), wide)):
        b = a.T if b is a else b
        found = plan(a, b, device=device)(a := renewed(a), b)
        assert (found != a @ b).nnz == 0


def test_out_and_results_that_are_the_callers_own(any_memory):
    a = sp.csr_array(np.float32([[1, 2], [3, 4]]))
    multiply, there = plan(a, a, device=any_memory), clnn.to_device(a, device=any_memory)
    first = multiply(a, a)
    first.indices[:] = first.indptr[:] = 0
    out, kept, x = multiply(a, a), multiply(there, there), np.ones(2, "f")
    assert (kept @ x).tolist() == [17, 37] and (kept.T @ x).tolist() == [22, 32]
    assert multiply(2 * a, a, out=out) is out and multiply(there * 2, there, out=kept) is kept
    assert (kept @ x).tolist() == [34, 74] and (kept.T @ x).tolist() == [44, 64]
    wanted = np.linalg.matrix_power(out.toarray(), 2)
    for own in (out, kept):
        found = multiply(own, own, out=own)
        assert np.array_equal(np.asarray(found.toarray()), wanted)
    for bad in (first, a.astype(float), a.toarray(), a.tocoo()):
        with pytest.raises(ValueError, match=r"^out "):
            multiply(a, a, out=bad)


def test_another_pattern_is_refused(any_memory):
    a = whole(20, 20, 60)
    original, multiply = a.copy(), plan(a, a, device=any_memory)
    a.indices[-1] = (a.indices[-1] + 1) % 20  # which must not reach the plan
    moved = original.copy()
    moved.indptr[1] -= 1
    for other in (a, moved, original.T, whole(20, 20, 61), whole(20, 21, 60)):
        for form in (other, clnn.to_device(other, device=any_memory)):
            with pytest.raises(ValueError, match="B does not have the plan's pattern"):
                multiply(original, form)
    assert_product(multiply(original, original), original, original)
    with pytest.raises(ValueError, match="A must be a SciPy sparse matrix"):
        multiply(original.toarray(), original)
    with pytest.raises(ValueError, match="two matrices that multiply"):
        plan(a, whole(3, 3, 3))
