"""Kharbanda and Campbell, Fast Neural Network Training on General Purpose Computers."""

import threading
import time
from collections.abc import Callable, Iterator
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np
from threadpoolctl import ThreadpoolController

import clnn
from experiments import proben1
from experiments.baselines import backprop
from experiments.baselines.backprop import Problem
from experiments.harness.charts import Chart, Panel
from experiments.harness.stage import CORES, Contender, Measurement, Stage, spread
from experiments.harness.sweep import Sweep
from experiments.harness.tables import Table
from experiments.harness.views import BASELINE, BEST
from experiments.papers.contenders import for_epochs, in_c

_THREADS, _MAP_REDUCE = "C threads", "map-reduce in C"
_BLAS, _ONE_BLAS, _OFFLOADED = "BLAS", "BLAS on one thread", "products offloaded"
_PAPER, _TUNED = "paper: by sample", "clnn"
_SLOW_WORK = 5e7  # weights × patterns × epochs in one call of a slow method


def _problem(samples: int) -> Problem:
    """Random patterns in the shape of Proben1's thyroid problem."""
    X = np.random.default_rng(0).random((samples, 21))
    return Problem.of(X, np.eye(3)[X[:, :3].argmax(axis=1)], (32,), rate=0.5)


def _race(
    stage: Stage, contenders: list[Contender], problem: Problem, epochs: int
) -> list[Measurement]:
    """Only the toolkit's default is so quick that it needs all the epochs to hide its set-up."""
    few = min(epochs, max(5, int(_SLOW_WORK / problem.start.size / len(problem.X))))
    scaled = [for_epochs(c, epochs if c.method == _TUNED else few, epochs) for c in contenders]
    return stage.race(scaled, 1e-3, idle=True, epochs=min(epochs, 5))


def _in_c(problem: Problem) -> list[Contender]:
    return [
        in_c(partial(backprop.batch, problem)),
        in_c(partial(backprop.batch_by_blocks, problem), BEST),
    ]


def _on_devices(stage: Stage, problem: Problem) -> list[Contender]:
    fit = partial(backprop.on_device, problem)
    return [
        Contender(method, partial(fit, device=device, variant=variant), device)
        for device in stage.devices
        for method, variant in ((_PAPER, "sample"), (_TUNED, "auto"))
    ]


def _by_products(stage: Stage, problem: Problem) -> list[Contender]:
    """The products are offloaded to one core of a CPU, and are compared with one thread of BLAS."""
    train, alone = partial(backprop.by_products, problem), ThreadpoolController().wrap(limits=1)
    contenders = [Contender(_BLAS, train, None, CORES), Contender(_ONE_BLAS, alone(train))]
    for device in stage.on_threads([1]).devices:
        offloaded = partial(train, matmul=partial(clnn.matmul, device=device))
        contenders.append(Contender(_OFFLOADED, alone(offloaded), device))
    return contenders


def by_patterns(stage: Stage, samples: int, epochs: int) -> list[Measurement]:
    """Batch backprop on a 21-32-3 network, in each of the paper's ways."""
    problem = _problem(samples)
    threaded = [
        in_c(partial(backprop.batch, problem, threads=CORES, maps=maps), method, host_threads=CORES)
        for method, maps in ((_THREADS, False), (_MAP_REDUCE, True))
    ]
    others = *_by_products(stage, problem), *_on_devices(stage, problem)
    return _race(stage, [*_in_c(problem), *threaded, *others], problem, epochs)


def cpu_use(stage: Stage, samples: int, epochs: int) -> Iterator[Measurement]:
    """The host's CPU use while it trains that network again and again."""
    problem = _problem(samples)
    sequential, (blas, _, *offloaded) = _in_c(problem)[0], _by_products(stage, problem)
    contenders = [sequential, blas, *offloaded, *_on_devices(stage, problem)]
    stage.check(contenders, 1e-3, epochs=min(epochs, 5))
    for contender in contenders:
        work = partial(contender.run, epochs=epochs)
        work()  # which may compile
        time.sleep(0 if stage.quick else 0.5)
        for before, after in pairwise(_clocks(work, 4 if stage.quick else 20)):
            wall, process, caller = after - before
            yield contender.measured(
                elapsed=after[0], process=100 * process / wall, caller=100 * caller / wall
            )


def _clocks(work: Callable[[], object], count: int) -> np.ndarray:
    """Ten times a second: the time, and the CPU time of the process and of this thread."""
    thread, readings = time.pthread_getcpuclockid(threading.get_ident()), []

    def watch() -> None:
        for _ in range(count + 1):
            readings.append((time.perf_counter(), time.process_time(), time.clock_gettime(thread)))
            time.sleep(0.1)

    watcher = threading.Thread(target=watch)
    watcher.start()
    while watcher.is_alive():
        work()
    return np.subtract(readings, readings[0])


def on_proben1(stage: Stage, problem: str, epochs: int) -> Iterator[Measurement]:
    """The time of batch backprop on each Proben1 problem, and the test error that rprop reaches."""
    task = proben1.for_backprop(problem)
    yield from _race(stage, [*_in_c(task), *_on_devices(stage, task)], task, epochs)
    for device in () if stage.is_revisit else stage.devices:
        errors, seconds = proben1.trials(problem, 1 if stage.quick else 10, device=device)
        values: dict[str, Any] = {"error": np.mean(errors), "published": proben1.published(problem)}
        values |= spread(seconds) | {"comparable": 0}
        yield Measurement("clnn, rprop until it stops", device, device.compute_units, values)


def _chart(number: int, subject: str, methods: list[str], over: str, log: str = "x") -> Chart:
    title = f"Kharbanda and Campbell, Fig. {number}: {subject}, 21-32-3"
    return Chart(
        f"kharbanda-{number}", title, [Panel("samples", "speedup", log=log, over=over)], methods
    )


SWEEPS = [
    Sweep(
        "kharbanda-patterns",
        by_patterns,
        quick=[{"samples": (50, 300), "epochs": (2,)}],
        default=[{"samples": (100, 300, 1000, 2500, 5000, 15000), "epochs": (500,)}],
        full=[{"samples": (100, 250, *range(500, 5001, 500), 15000, 50000), "epochs": (500,)}],
        outputs=[
            _chart(2, "a thread on each core", [_THREADS], BASELINE),
            _chart(3, "map-reduce beside plain threads", [_MAP_REDUCE], _THREADS),
            _chart(4, "only the products on the device", [_OFFLOADED], _ONE_BLAS),
            _chart(6, "all the work on the device", [_PAPER, _TUNED], _BLAS, "xy"),
        ],
        labels={"samples": "Patterns"},
    ),
    Sweep(
        "kharbanda-cpu",
        cpu_use,
        quick=[{"samples": (300,), "epochs": (2,)}],
        default=[{"samples": (5000,), "epochs": (500,)}],
        full=[{"samples": (5000,), "epochs": (500,)}],
        outputs=[
            Chart(
                "kharbanda-5",
                "Kharbanda and Campbell, Fig. 5: the host's CPU use during batch backprop, 21-32-3",
                [
                    Panel("elapsed", "process", title="The whole process", log=""),
                    Panel("elapsed", "caller", title="The calling thread", log=""),
                ],
                methods=(_BLAS, _OFFLOADED, _PAPER),
            )
        ],
        labels={
            "samples": "Patterns",
            "elapsed": "Time since the start (s)",
            **dict.fromkeys(("process", "caller"), "CPU use (% of a core)"),
        },
        rounds=1,
    ),
    Sweep(
        "kharbanda-proben1",
        on_proben1,
        quick=[{"problem": ("cancer1", "heartac1"), "epochs": (2,)}],
        default=[{"problem": proben1.PROBLEMS, "epochs": (500,)}],
        full=[{"problem": proben1.PROBLEMS, "epochs": (500,)}],
        outputs=[
            Table(
                "kharbanda-proben1",
                "Kharbanda and Campbell: Proben1 problems, with 32 hidden units",
                {"error": "Test error with rprop (%)", "published": "Prechelt's test error (%)"},
                note="The times of C and of the paper's method are scaled from fewer epochs.",
            )
        ],
    ),
]
