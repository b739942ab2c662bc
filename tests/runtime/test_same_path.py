"""Variants and thread counts are compared by their times, so small work takes one path for all."""

from dataclasses import replace

import numpy as np
import pytest
import scipy.sparse

import clnn
from clnn.runtime import costs


@pytest.fixture(params=["all cores", "one core"])
def device(request):
    if not (cpu := costs.host_cpu(None)):
        pytest.skip("needs a CPU that takes direct calls")
    return cpu.threaded if request.param == "all cores" else replace(cpu.threaded, compute_units=1)


@pytest.mark.parametrize("variant", ["auto", "cpu", "naive", "gpu"])
@pytest.mark.parametrize("order", ["C", "F"])
def test_a_small_product_needs_no_queue(device, variant, order, launches):
    random = np.random.default_rng(0)
    a, b = random.random((7, 5), "f"), np.asarray(random.random((5, 19), "f"), order=order)
    with clnn.profile() as profile:
        found = clnn.matmul(a, b, device=device, variant=variant)
    np.testing.assert_allclose(found, a.astype(float) @ b, rtol=1e-5)
    assert len(profile.launches) == 1 and not launches


@pytest.mark.parametrize(("variant", "kernels"), [("auto", 1), ("scatter", 1), ("gather", 3)])
@pytest.mark.parametrize("rows", [30, 3000])
def test_a_small_transpose_needs_no_queue(device, variant, kernels, rows, launches):
    matrix = scipy.sparse.random(rows, 301, 0.2, "csr", "f", random_state=0)
    with clnn.profile() as profile:
        found, expected = (
            clnn.sparse.transpose(matrix, device=device, variant=variant),
            matrix.T.tocsr(),
        )
    for part in ("indptr", "indices", "data"):
        np.testing.assert_array_equal(getattr(found, part), getattr(expected, part))
    assert len(profile.launches) == kernels and not launches


def test_a_named_variant_does_not_leave_a_default_gpu(device, monkeypatch):
    beside = replace(costs.host_cpu(device), is_chosen=False)
    monkeypatch.setattr(costs, "_host_cpu", lambda *_: beside)
    assert costs.host_cpu(None) is beside and costs.host_cpu(None, "naive") is None


def test_other_limits_keep_to_the_queue(device):
    for limits in ({"compute_units": 10**4}, {"max_buffer": 2**20}):
        assert costs.host_cpu(replace(device, **limits)) is None
