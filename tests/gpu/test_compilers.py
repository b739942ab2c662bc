"""Every GPU program builds with NVIDIA's, AMD's and Intel's compilers, and none spills."""

import os
import platform

import numpy as np
import pytest

import clnn
from clnn.runtime.queue import Queue
from clnn.runtime.templates import render
from clnn.runtime.tiles import GpuTile
from experiments.gpu import counts
from experiments.gpu.cards import CARDS
from experiments.gpu.compilers import COMPILERS, Missing
from tests.gpu.simulated import check
from tests.gpu.workload import SPARSE, TEMPLATES, WORK, X, Y
from tests.helpers import forget_bound_calls

SPILLING = """
#define EACH _Pragma("unroll") for (int i = 0; i < 400; i++)
__kernel void crowded(__global float *x)
{
    float held[400];
    EACH held[i] = x[i + get_global_id(0)];
    for (int turn = 0; turn < x[0]; turn++)
        EACH held[i] = held[i] * held[(i + 1) % 400] + x[turn];
    EACH x[i + get_global_id(0)] = held[i];
}
"""


@pytest.fixture(scope="module", params=CARDS)
def card(request):
    card = CARDS[request.param]
    try:
        COMPILERS[card.compiler]("__kernel void nothing(__global int *x) { *x = 0; }")
    except Missing as missing:
        promised = ("NVIDIA", "Intel") if platform.machine() == "x86_64" else ("NVIDIA",)
        (pytest.fail if os.environ.get("CLNN_CI") and card.compiler in promised else pytest.skip)(
            str(missing)
        )
    if clnn.get_device().max_group_size < 256:
        pytest.skip("the default device allows less than this card")
    return card


def in_float64(device):
    options = {"dtype": "float64", "device": device}
    wide = np.tile(X, 110)
    clnn.matmul(wide, wide.T.astype(float), device=device)
    clnn.MLPClassifier((513, 3), max_iter=1, **options).fit(wide, Y)
    clnn.BernoulliRBM(3, n_iter=1, **options).fit(X > 0)
    clnn.SwarmFitness((5, 18, 3), X, np.eye(3)[Y], **options)(np.zeros(165))
    clnn.SparseNetwork([np.eye(5)], 0, **options).forward(X)
    for other in (SPARSE.T, wide.T[:5]):
        clnn.sparse.matmul(SPARSE.astype(complex), other, device=device)


@pytest.fixture(scope="module")
def programs(card):
    """The workload's templates and parameters, and those of the larger tiles and networks."""
    asked, build = {}, Queue.program

    def noted(queue, template, **parameters):
        if queue.device.family == "gpu":
            asked[template, *sorted(parameters.items())] = template, parameters
        return build(queue, template, **parameters)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Queue, "program", noted)
        forget_bound_calls()
        device = card.stand_in()
        for work in (*WORK.values(), check):
            list(work(device))
        for sizes in ((5, 30, 20, 3), (5, 40, 20, 20, 3)):
            fitness = clnn.SwarmFitness(sizes, X, np.eye(3)[Y], device=device)
            fitness(np.zeros(fitness.n_weights))
        if card.fp64:
            in_float64(device)
    larger = [
        (template, parameters | {"tile": tile})
        for template, parameters in asked.values()
        for tile in (GpuTile(16, 4, 16), GpuTile(16, 8, 8))
        if "slab" in repr(parameters.get("tile"))
        and (tile.block == 4 or (template, parameters["dtype"]) == ("dense/matmul_gpu", "float32"))
    ]
    return [*asked.values(), *larger]


def test_a_planted_error_and_spill_are_noticed(card):
    assert COMPILERS[card.compiler](SPILLING).spills["crowded"] > 0
    with pytest.raises(RuntimeError, match="undeclared"):
        COMPILERS[card.compiler](SPILLING.replace("float held", "float kept"))


def test_every_program_builds_without_a_spill(card, programs):
    assert {template for template, _ in programs} == TEMPLATES
    sources = {render(template, **parameters): template for template, parameters in programs}
    usable = (source for source in sources if card.fp64 or "cl_khr_fp64" not in source)
    built = ((sources[source], COMPILERS[card.compiler](source)) for source in usable)
    assert [(template, result.spills) for template, result in built if result.spills] == []


def test_registers_and_the_products_loop(card):
    device, compiler = card.stand_in(), COMPILERS[card.compiler]
    assert max(compiler(source).registers for source in counts.network_sources(device)) <= 128
    # On Xe-LP, each load from local memory takes two more instructions.
    least = 0.7 if card.compiler == "Intel" else 0.8
    assert least <= compiler(counts.product_source(device)).multiply_add_share() < 1
