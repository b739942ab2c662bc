"""Kharbanda and Campbell, Fast Neural Network Training on General Purpose Computers."""

import threading
import time
from collections.abc import Callable, Iterator
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np

import clnn
from experiments import proben1
from experiments.baselines import backprop
from experiments.baselines.backprop import Problem
from experiments.harness.charts import Chart, Panel
from experiments.harness.stage import CORES, Contender, Measurement, Stage, spread
from experiments.harness.sweep import Sweep
from experiments.harness.tables import Table
from experiments.harness.views import BASELINE, BEST
from experiments.papers.contenders import in_c

_THREADS, _PROCESSES, _BLAS = "C threads", "map-reduce", "BLAS"
_OFFLOADED, _PAPER, _TUNED = "products offloaded", "paper: by sample", "clnn"


def _problem(samples: int) -> Problem:
    """Random patterns in the shape of Proben1's thyroid problem."""
    X = np.random.default_rng(0).random((samples, 21))
    return Problem.of(X, np.eye(3)[X[:, :3].argmax(axis=1)], (32,), rate=0.5)


def _in_c(problem: Problem, epochs: int) -> list[Contender]:
    return [
        in_c(partial(backprop.batch, problem, epochs=epochs)),
        in_c(partial(backprop.batch_by_blocks, problem, epochs=epochs), BEST),
    ]


def _on_devices(stage: Stage, problem: Problem, epochs: int) -> list[Contender]:
    fit = partial(backprop.on_device, problem, epochs=epochs)
    return [
        Contender(method, partial(fit, device=device, variant=variant), device)
        for device in stage.devices
        for method, variant in ((_PAPER, "sample"), (_TUNED, "auto"))
    ]


def _in_one_process(stage: Stage, problem: Problem, epochs: int) -> list[Contender]:
    by_products = partial(backprop.by_products, problem, epochs=epochs)
    return [
        *_in_c(problem, epochs),
        in_c(
            partial(backprop.batch, problem, epochs=epochs, threads=CORES),
            _THREADS,
            host_threads=CORES,
        ),
        Contender(_BLAS, by_products, None, CORES),
        *(
            Contender(_OFFLOADED, partial(by_products, matmul=partial(clnn.matmul, device=d)), d)
            for d in stage.devices
        ),
        *_on_devices(stage, problem, epochs),
    ]


def by_patterns(stage: Stage, samples: int, epochs: int) -> list[Measurement]:
    """Batch backprop on a 21-32-3 network, in eight ways."""
    problem = _problem(samples)
    with backprop.map_reduce(problem, CORES) as train:
        mapped = Contender(_PROCESSES, partial(train, epochs=epochs), None, CORES)
        contenders = [*_in_one_process(stage, problem, epochs), mapped]
        return stage.race(contenders, 1e-3, idle=True, epochs=min(epochs, 5))


def cpu_use(stage: Stage, samples: int, epochs: int) -> Iterator[Measurement]:
    """The host's CPU use while it trains that network again and again."""
    contenders = _in_one_process(stage, _problem(samples), epochs)
    stage.check(contenders, 1e-3, epochs=min(epochs, 5))
    for contender in contenders:
        time.sleep(0 if stage.quick else 0.5)
        for before, after in pairwise(_clocks(contender.run, 4 if stage.quick else 30)):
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
    yield from stage.race(
        [*_in_c(task, epochs), *_on_devices(stage, task, epochs)], 1e-3, epochs=min(epochs, 5)
    )
    for device in stage.devices:
        errors, seconds = proben1.trials(problem, 1 if stage.quick else 10, device=device)
        values: dict[str, Any] = {"error": np.mean(errors), "published": proben1.published(problem)}
        values |= spread(seconds) | {"comparable": 0}
        yield Measurement("clnn, rprop until it stops", device, device.compute_units, values)


def _chart(number: int, subject: str, *methods: str) -> Chart:
    title = f"Kharbanda and Campbell, Fig. {number}: {{epochs}} epochs of batch backprop, 21-32-3"
    panels = [Panel("samples", y) for y in ("seconds", "speedup", "speedup_best")]
    return Chart(f"kharbanda-{number}", f"{title}, {subject}", panels, (*methods, BEST, _TUNED))


SWEEPS = [
    Sweep(
        "kharbanda-patterns",
        by_patterns,
        quick=[{"samples": (50, 300), "epochs": (2,)}],
        default=[{"samples": (100, 300, 1000, 2500, 5000, 15000), "epochs": (50,)}],
        full=[{"samples": (100, 250, *range(500, 5001, 500), 15000, 50000), "epochs": (500,)}],
        outputs=[
            _chart(2, "one thread and several", BASELINE, _THREADS),
            _chart(3, "threads and processes", _THREADS, _PROCESSES),
            _chart(4, "products on the host and on the device", _BLAS, _OFFLOADED),
            _chart(6, "BLAS and all on the device", _BLAS, _PAPER),
        ],
        labels={"samples": "Patterns"},
    ),
    Sweep(
        "kharbanda-cpu",
        cpu_use,
        quick=[{"samples": (300,), "epochs": (2,)}],
        default=[{"samples": (5000,), "epochs": (200,)}],
        full=[{"samples": (5000,), "epochs": (500,)}],
        outputs=[
            Chart(
                "kharbanda-5",
                "Kharbanda and Campbell, Fig. 5: the host's CPU use during batch backprop, 21-32-3",
                [Panel("elapsed", "process", log=""), Panel("elapsed", "caller", log="")],
            )
        ],
        labels={
            "samples": "Patterns",
            "elapsed": "Time since the start (s)",
            "process": "CPU use of the process (% of a core)",
            "caller": "CPU use of the calling thread (% of a core)",
        },
    ),
    Sweep(
        "kharbanda-proben1",
        on_proben1,
        quick=[{"problem": ("cancer1", "heartac1"), "epochs": (2,)}],
        default=[{"problem": proben1.PROBLEMS, "epochs": (50,)}],
        full=[{"problem": proben1.PROBLEMS, "epochs": (500,)}],
        outputs=[
            Table(
                "kharbanda-proben1",
                "Kharbanda and Campbell: Proben1 problems, with 32 hidden units",
                {"error": "Test error with rprop (%)", "published": "Prechelt's test error (%)"},
            )
        ],
    ),
]
