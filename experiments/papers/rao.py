"""Rao and Ramana, Accelerating Training of Deep Neural Networks on GPU using CUDA."""

import math
import time
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

import clnn
from clnn.dense import matmul_plans
from clnn.dense.matmul_calls import strided_arguments
from clnn.runtime.device import Device
from clnn.runtime.queue import Queue
from clnn.runtime.strided import Strided
from experiments.baselines import backprop, products, rbm
from experiments.harness.agreement import require_same
from experiments.harness.charts import Chart, Panel
from experiments.harness.stage import CORES, Contender, Measurement, Stage, spread
from experiments.harness.sweep import Sweep
from experiments.harness.tables import Table
from experiments.harness.views import BASELINE, BEST
from experiments.papers.contenders import both_in_c, for_epochs

_NAIVE, _UNWAITED = "paper: naive kernel", "naive kernel, not waited for"
_CLBLAST, _KERNELS_ALONE = "CLBlast, for CUBLAS", "its kernels alone"
_DEPTH = 6
_SMALLEST_QUEUED = (
    64  # A smaller product runs in the calling thread, so there is nothing to wait for.
)
_WORK_IN_C = 2e6  # patterns × bits² × epochs in one call
_TIMED_PRODUCTS = 2**20  # multiplications in one timed call of the host, at least


def by_size(stage: Stage, size: int) -> Iterator[Measurement]:
    """The product of two square float64 matrices."""
    a, b = np.random.default_rng(0).standard_normal((2, size, size))
    repeats = max(1, _TIMED_PRODUCTS // size**3)
    contenders = [
        *both_in_c(partial(products.triple_loop, a, b, repeats), repeats=repeats),
        Contender("CBLAS", partial(products.blas, a, b, repeats), None, CORES, repeats=repeats),
    ]
    devices, library = [d for d in stage.devices if d.fp64], products.find_clblast()
    for device in devices:
        if library and not stage.quick:  # it takes a minute to compile
            run = partial(products.clblast, library, device, a, b)
            contenders.append(Contender(_CLBLAST, run, device))
        for method, variant in ((_NAIVE, "naive"), ("clnn", "auto")):
            run = partial(clnn.matmul, a, b, device=device, variant=variant)
            contenders.append(Contender(method, run, device))
    yield from stage.race(contenders, 1e-12, idle=True)
    for device in devices if size >= _SMALLEST_QUEUED else ():
        values = spread(_launches(device, a, b)) | {"comparable": 0}
        yield Measurement(_UNWAITED, device, device.compute_units, {**values})


def _launches(device: Device, a: np.ndarray, b: np.ndarray) -> list[float]:
    """What a clock shows if it is read as soon as the naive kernel has been queued."""
    n, seconds = len(a), []
    with Queue(device) as queue:
        shape = matmul_plans.Shape(n, n, n, a.dtype, b_is_dense_by_rows=True)
        plan, program = queue.plan_and_build(
            lambda limits: matmul_plans.plan(limits, shape, "naive")
        )
        left, right = (Strided.copy_of(queue, x) for x in (a, b))
        operands = strided_arguments("a", left) | strided_arguments("b", right)
        c = queue.empty(n * n, a.dtype)
        call = queue.bind(program["matmul"], plan.group_size, **operands, c=c, m=n, n=n, depth=n)
        for _ in range(1 if n > 512 else 5):
            began = time.perf_counter()
            queue.launch(call, plan.groups)
            seconds.append(time.perf_counter() - began)
            queue.wait()
        answers = {BEST: products.triple_loop(a, b, best=True).ravel(), _UNWAITED: queue.read(c)}
    require_same(answers, 1e-12)
    return seconds


def _patterns(bits: int) -> np.ndarray:
    """As many as bits. The paper gives no number, but its times grow with the cube of the bits."""
    return np.random.default_rng(0).integers(2, size=(bits, bits)).astype(np.float32)


def _race(
    stage: Stage, runs: list[Any], bits: int, epochs: int, tolerance: float
) -> list[Measurement]:
    """Only the toolkit's fit has anything to set up, so only it runs all the epochs.

    Rounding grows over thousands of epochs, so the answers are compared after three.
    """
    (in_c, by_products, tuned), few = runs, min(epochs, math.ceil(_WORK_IN_C / bits**3))
    contenders = [for_epochs(own, few, epochs) for own in both_in_c(in_c)]
    for device in stage.devices:
        naive = partial(by_products, matmul=partial(clnn.matmul, device=device, variant="naive"))
        paper = Contender(_NAIVE, naive, device)
        contenders += [for_epochs(own, 1, epochs) for own in (paper, _kernels_alone(paper))]
        contenders.append(Contender("clnn", partial(tuned, epochs=epochs, device=device), device))
    return stage.race(contenders, tolerance, epochs=3)


def _kernels_alone(contender: Contender) -> Contender:
    """Time only its kernels, as if the host's part of the work, and each launch, cost nothing."""
    seconds = 0.0

    def run(epochs: int) -> Any:
        nonlocal seconds
        with clnn.profile() as profile:
            answer = contender.run(epochs=epochs)
        seconds += sum(launch.seconds for launch in profile.launches)
        return answer

    return Contender(_KERNELS_ALONE, run, contender.device, clock=lambda: seconds)


def odd_or_even(stage: Stage, bits: int, epochs: int) -> list[Measurement]:
    """Backprop on whether a number is odd, with six hidden layers and a step after each pattern."""
    X = _patterns(bits)
    problem = backprop.Problem.of(X, X[:, -1:], (bits,) * _DEPTH, rate=0.1)
    by_pattern = (partial(own, batch_size=1) for own in (backprop.by_products, backprop.on_device))
    methods: Any = (backprop.online, *by_pattern)
    return _race(stage, [partial(m, problem) for m in methods], bits, epochs, tolerance=1e-2)


def stack(stage: Stage, bits: int, epochs: int) -> list[Measurement]:
    """A stack of six machines as wide as its patterns, with a step after each pattern."""
    problem = rbm.Stack.of(_patterns(bits), _DEPTH, stage.devices[0])
    methods = (rbm.in_c, rbm.by_products, rbm.on_device)
    # Rounding may turn a draw. Unrelated draws would differ by more than 1.
    return _race(stage, [partial(m, problem) for m in methods], bits, epochs, tolerance=0.1)


def _published(xs: Any, **columns: tuple[float, ...]) -> dict[str, dict[Any, float]]:
    return {
        f"Paper's {name}": {(x,): value for x, value in zip(xs, values, strict=True)}
        for name, values in columns.items()
    }


def _training(name: str, measure: Any, subject: str, table: int, **columns: Any) -> Sweep:
    bits, subject = range(10, 101, 10), subject + ", {epochs} epochs"
    published = {f"{h}, 30000 epochs": v for h, v in _published(bits, **columns).items()}
    panels = [Panel("bits", "speedup", log="y", methods=(_NAIVE, _KERNELS_ALONE, BEST, "clnn"))]
    return Sweep(
        name,
        measure,
        quick=[{"bits": (10, 30), "epochs": (3,)}],
        default=[{"bits": bits, "epochs": (500,)}],
        full=[{"bits": bits, "epochs": (30000,)}],
        outputs=[
            Table(
                f"rao-table-{table}",
                f"Rao and Ramana, Table {table}: {subject}",
                {},
                published,
                ["bits"],
                "Only clnn runs all the epochs. The others' times are scaled from fewer.",
            ),
            Chart(f"rao-{table + 4}", f"Rao and Ramana, Fig. {table + 4}: {subject}", panels),
        ],
        labels={"bits": "Bits in a pattern"},
    )


_SIZES = [2**power for power in range(2, 11)]
_PRODUCTS = "the product of square float64 matrices"

# fmt: off
SWEEPS = [
    Sweep(
        "rao-products",
        by_size,
        quick=[{"size": (4, 64)}],
        default=[{"size": _SIZES}],
        full=[{"size": _SIZES}],
        outputs=[
            Table(
                "rao-table-1",
                f"Rao and Ramana, Table 1: {_PRODUCTS}",
                published=_published(
                    _SIZES,
                    loop=(1e-6, 11e-6, 71e-6, 560e-6, 2971e-6, 0.018, 0.124, 0.995, 10.9),
                    CBLAS=(2e-6, 2e-6, 5e-6, 26e-6, 210e-6, 887e-6, 3768e-6, 0.02106, 0.160893),
                    CUBLAS=(
                        267e-6, 269e-6, 437e-6, 430e-6, 303e-6, 648e-6, 2033e-6, 0.011976, 0.093565
                    ),
                    kernel=(13e-6, 13e-6, 13e-6, 14e-6, 3e-6, 5e-6, 4e-6, 8e-6, 10e-6),
                ),
                published_by=["size"],
                note='The time "not waited for" is read as soon as the kernel has been queued.',
            ),
            Chart(
                "rao-4", f"Rao and Ramana, Fig. 4: {_PRODUCTS}",
                [Panel("size", "seconds")], (BASELINE, "CBLAS", _CLBLAST, _NAIVE, _UNWAITED),
            ),
            Chart(
                "rao-5", f"Rao and Ramana, Fig. 5: {_PRODUCTS}",
                [Panel("size", "speedup", over=over) for over in (BASELINE, "CBLAS")],
                (_NAIVE, _UNWAITED, "clnn"),
            ),
        ],
        labels={"size": "Rows and columns"},
    ),
    _training(
        "rao-backprop", odd_or_even, "odd or even, by six hidden layers", 2,
        CPU=(0.872, 6.48, 20.4, 50.5, 93.1, 161, 256, 392, 545, 759),
        GPU=(1.26, 1.60, 2.48, 0.103, 0.103, 0.103, 0.103, 0.103, 0.103, 0.102),
    ),
    _training(
        "rao-stack", stack, "a stack of six Boltzmann machines", 3,
        CPU=(1.39, 11.1, 34.9, 85.5, 160, 276, 440, 672, 935, 1303),
        GPU=(2.16, 2.73, 4.27, 0.172, 0.172, 0.172, 0.172, 0.172, 0.172, 0.172),
    ),
]
# fmt: on
