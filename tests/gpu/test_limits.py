"""What real devices would be asked for. The default device stands in, under their limits."""

import re
from dataclasses import replace
from functools import cache

import numpy as np
import pytest

import clnn
from clnn.dense import matmul_plans
from clnn.network.backprop import Evaluation, Learning, Rates
from clnn.network.device_network import DeviceNetwork
from clnn.network.optimizers import Settings
from clnn.rbm import machine as rbm
from clnn.rbm import steps as rbm_steps
from clnn.runtime.call import Call
from clnn.runtime.feed import Feed
from clnn.runtime.queue import Queue
from clnn.runtime.samples import Samples
from clnn.runtime.templates import render
from clnn.swarm.fitness import Fitness
from clnn.swarm.fitness_plans import Job
from clnn.training import starting
from tests.gpu.workload import WORK
from tests.helpers import assert_close
from tests.network.cases import network_of
from tests.reference.mlp import Case

KIB, MIB, GIB = 2**10, 2**20, 2**30
# Compute units, items a group, local memory, one buffer, all memory, fp64, the host's memory.
CARDS = {
    "NVIDIA H100": (132, 1024, 48 * KIB, 20 * GIB, 80 * GIB, True, False),
    "AMD RX 6800": (30, 256, 64 * KIB, 13 * GIB, 16 * GIB, True, False),
    "Intel Iris Xe": (96, 512, 64 * KIB, 4 * GIB - 8 * KIB, 6 * GIB, False, True),
    "Apple M1": (8, 256, 32 * KIB, GIB, 5 * GIB, False, True),
    "groups of one": (4, 1, 32 * KIB, GIB, 4 * GIB, False, False),
    "small buffers": (4, 64, 16 * KIB, 16 * MIB, 256 * MIB, False, False),
}
FIELDS = "compute_units max_group_size local_memory max_buffer global_memory fp64 shares_memory"


@pytest.fixture(params=CARDS)
def card(request, monkeypatch):
    """A device with a card's limits. Everything that it is asked for must keep within them."""
    real = clnn.get_device()
    card = replace(
        real, family="gpu", **dict(zip(FIELDS.split(), CARDS[request.param], strict=True))
    )
    build, bind, allocate = Queue.program, Queue.bind, Queue._allocate

    def checked_build(queue, template, **parameters):
        if queue.device == card and not card.fp64:
            source = re.sub(r"//.*", "", render(template, **parameters))
            assert not re.search(r"double|fp64", source), template
        return build(queue, template, **parameters)

    def checked_bind(queue, kernel, size, /, **arguments):
        if queue.device == card:
            declared = kernel.parameters
            asked = sum(
                arguments[n].size * declared[n].dtype.itemsize for n in kernel.local_parameters
            )
            assert size <= card.max_group_size and kernel.local_memory + asked <= card.local_memory
        return bind(queue, kernel, size, **arguments)

    def checked_allocation(queue, nbytes, *rest):
        assert queue.device != card or nbytes <= card.max_buffer
        return allocate(queue, nbytes, *rest)

    monkeypatch.setattr(Queue, "program", checked_build)
    monkeypatch.setattr(Queue, "bind", checked_bind)
    monkeypatch.setattr(Queue, "_allocate", checked_allocation)
    return card


@cache
def expected(name):
    return list(WORK[name](clnn.get_device()))


@pytest.mark.parametrize("name", WORK)
def test_small_work_gives_the_same_answers(card, name):
    real = clnn.get_device()
    if card.local_memory > real.local_memory or min(card.max_group_size, 256) > real.max_group_size:
        pytest.skip("the default device allows less than this card")
    for result, wanted in zip(WORK[name](card), expected(name), strict=True):
        assert_close(result, wanted, "float32", 200)


@pytest.fixture
def grids(monkeypatch):
    """Launches are noted instead of run: for each kernel, the most items that it was given."""
    most = {}

    def noted(queue, call: Call, groups, *_, **__):
        assert groups * call.group_size < 2**31  # some drivers count items in 32 bits
        most[call.kernel.name] = max(most.get(call.kernel.name, 0), groups * call.group_size)

    monkeypatch.setattr(Queue, "launch", noted)
    return most


def fills(card, items):
    return items >= card.compute_units * min(card.max_group_size, 64)


CASE = Case("float32", "relu", "softmax", "log_loss", True, "adam")
IMAGES = Samples(np.zeros((8192, 784), np.float32), np.zeros((8192, 1), np.float32))


@pytest.mark.parametrize("batch", [1024, 8192])
def test_a_large_network(card, grids, batch):
    layers = network_of(CASE, (784, 1024, 256, 10))
    start = starting.first_weights(layers, "relu", np.random.RandomState(0), None, [None] * 3)
    with Queue(card) as queue:
        network = DeviceNetwork(queue, layers, [start], 2)
        Learning(network, IMAGES, batch, Settings()).enqueue(
            np.arange(8192, dtype=np.int32), Rates(0.1, 0.1)
        )
        assert all(
            fills(card, grids[f"dense_{name}"]) for name in ("forward", "backward", "gradient")
        )
        Evaluation(network, IMAGES, True).enqueue()


@pytest.mark.parametrize("sizes", [(9, 15, 6, 1), (784, 100, 10)])
def test_a_large_swarm(card, grids, sizes):
    samples = replace(IMAGES, x=np.ascontiguousarray(IMAGES.x[:, : sizes[0]]))
    with Queue(card) as queue:
        feed = Feed(queue, samples)
        job = Job(network_of(replace(CASE, solver="gradient"), sizes), False, 32, feed.window)
        positions, result = queue.empty(32 * job.weights, "f"), queue.empty(32, "f")
        Fitness(queue, job, "auto", feed, job.weights, 1.0).enqueue(result, positions)
    assert fills(card, max(grids.values()))


def test_a_large_machine(card, grids):
    weights = rbm.Weights(np.zeros((1024, 784)), np.zeros(1024), np.zeros(784))
    with Queue(card) as queue:
        machine = rbm.DeviceMachine(queue, rbm.Machine(weights), np.dtype("f"))
        steps, chain = rbm_steps.learning(1, True), queue.zeros(512 * 1024, "f")
        rows = rbm.Rows.of(queue, IMAGES.x)
        rbm.Pass(machine, steps, rows, rbm.Rule(512, 0.1), chain=chain).enqueue()
    assert all(fills(card, grids[name]) for name in ("up", "down", "update"))


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("sides", [(2048, 2048, 2048), (100000, 8, 64), (1001, 777, 1283)])
def test_a_large_product(card, sides, dtype):
    plan = matmul_plans.plan(card, matmul_plans.Shape(*sides, np.dtype(dtype)))
    tile = plan.parameters["tile"]
    assert plan.group_size <= card.max_group_size and fills(card, plan.groups * plan.group_size)
    assert tile.local_elements * np.dtype(dtype).itemsize <= card.local_memory


def test_float64_without_fp64_is_refused(card):
    with pytest.raises(ValueError, match="no float64"):
        clnn.MLPRegressor(dtype="float64", device=replace(card, fp64=False)).fit([[0], [1]], [0, 1])
