"""The plans fill real cards, and a call waits and allocates little. Nothing here is timed."""

import numpy as np
import pytest
import scipy.sparse

import clnn
from clnn.dense import matmul_plans
from clnn.network import backprop_gemm_gpu
from clnn.network.layout import layout_for
from clnn.network.workload import Workload
from experiments.gpu import counts
from experiments.gpu.cards import CARDS
from tests.network.cases import network_of
from tests.reference.mlp import Case
from tests.sparse.cases import assert_product, messy


@pytest.fixture(params=CARDS)
def card(request):
    if clnn.get_device().max_group_size < 256:
        pytest.skip("the default device allows less than this card")
    return CARDS[request.param].stand_in()


def test_a_step_has_few_launches_that_fill_the_card(card):
    step = counts.training_step(card)
    assert step.launches <= 4
    assert min(step.forward_groups, step.gradient_groups) >= card.compute_units


def test_a_repeated_call_allocates_nothing_and_seldom_waits(card):
    repeats = {name: counts.repeated(call) for name, call in counts.everyday_calls(card).items()}
    assert {name: r.allocations for name, r in repeats.items() if r.allocations} == {}
    assert 1 <= repeats["Sparse × sparse"].waits <= 2
    assert 1 <= repeats["Sparse network"].waits <= 4


@pytest.mark.parametrize("width", [1, 3, 40])
def test_a_huge_row_is_shared_out(card, width):
    assert counts.busiest_item(card) <= 4
    parts = messy(900, 500, 2700, "i4"), messy(1, 500, 40_000, "i4"), messy(5000, 500, 9, "i4")
    a, b = scipy.sparse.vstack(parts, "csr"), np.arange(500 * width, dtype="i4").reshape(500, -1)
    assert_product(clnn.sparse.matmul(a, b, device=card), a, b)


def test_tiles_grow_with_the_product_and_batches_are_cut_evenly():
    card = CARDS["NVIDIA H100"].stand_in()
    shapes = (matmul_plans.Shape(n, n, n, np.dtype("f")) for n in (256, 1024, 4096))
    assert [matmul_plans.plan(card, s).parameters["tile"].size for s in shapes] == [32, 64, 128]
    case = Case("float32", "relu", "softmax", "log_loss", True, "adam")
    for width, capacity in ((4096, 8192), (3 * 4096, 4096)):
        layout = layout_for(card, network_of(case, (784, width, 2048, 10)))
        work = Workload(layout, False, 8192, 8192, True)
        assert backprop_gemm_gpu.plan(card, work).capacity == capacity
