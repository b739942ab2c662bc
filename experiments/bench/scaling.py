"""Two ranks beside one, and several devices beside the best of them alone."""

import json
import sys
import time
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

import clnn
from clnn.formats import challenge
from clnn.runtime.device import with_family
from experiments import data
from experiments.baselines import swarm as baselines
from experiments.bench.row import Row
from experiments.bench.swarm import PAPER, paper_model
from experiments.child import find_mpiexec, in_child
from experiments.harness.timing import Timing, duration, in_turn

# Given `device` or `comm`, and the part of the rows to pass, it makes a call that gives an answer.
Work = Callable[..., Callable[[], np.ndarray]]


def _swarm_training(part: Callable[[Any], Any], **where: Any) -> Callable[[], np.ndarray]:
    X, Y, _ = baselines.problem(PAPER, 30720)
    model = paper_model(max_iter=50, **where)
    return lambda: np.array(model.fit(part(X), part(Y.ravel())).loss_curve_[:10])


def _strategy(part: Callable[[Any], Any], **where: Any) -> Callable[[], np.ndarray]:
    X, y = map(part, data.mnist("train"))
    model = clnn.MLPClassifier(64, solver="es", max_iter=2, random_state=0, **where)
    return lambda: np.array(model.fit(X, y).loss_curve_)


def _sparse_inference(part: Callable[[Any], Any], **where: Any) -> Callable[[], np.ndarray]:
    files = challenge.Layout(data.challenge(), 1024, 120).layer_files()
    bias = challenge.BIASES[1024]
    network = clnn.SparseNetwork(files, bias, cap=challenge.CAP, widths=1024, **where)
    return partial(network.categories, part(data.challenge_inputs(1024)))


def _backprop(part: Callable[[Any], Any], **where: Any) -> Callable[[], np.ndarray]:
    X, y = map(part, data.fashion_mnist("train"))
    model = clnn.MLPClassifier((256, 128), batch_size=1024, max_iter=2, random_state=0, **where)
    return lambda: np.array(model.fit(X, y).loss_curve_[:1])


def _fitness(part: Callable[[Any], Any], **where: Any) -> Callable[[], np.ndarray]:
    X, Y, positions = baselines.problem(PAPER, 30720)
    return partial(clnn.SwarmFitness(PAPER, X, Y, **where), positions)


def _prediction(part: Callable[[Any], Any], **where: Any) -> Callable[[], np.ndarray]:
    X, y = data.fashion_mnist("train")
    model = clnn.MLPClassifier((256, 128), max_iter=1, random_state=0).fit(X[:1000], y[:1000])
    return partial(model.set_params(**where).predict_proba, X)


_WORK: dict[str, Work] = {
    "Swarm training, 9-15-6-1, 30720 samples, 50 iterations": _swarm_training,
    "MNIST by es, 784-64-10, 2 epochs": _strategy,
    "Official sparse layers, 60000 MNIST inputs": _sparse_inference,
    "Fashion-MNIST, 784-256-128-10, batch 1024, 2 epochs": _backprop,
    "Swarm fitness, 9-15-6-1, 30720 samples": _fitness,
    "Predicting Fashion-MNIST's 60000 rows": _prediction,
}
_RANK_BARS = {_swarm_training: 1.7, _strategy: 1.7, _sparse_inference: 1.7, _backprop: 1.5}


def ranks() -> Iterator[Row]:
    if not (mpiexec := find_mpiexec()):
        raise data.Unavailable("pip install mpi4py mpich")
    cpus = [d for d in (clnn.get_device(), *clnn.devices()) if d.kind == "cpu" and not d.problem]
    if not cpus:
        raise data.Unavailable("its ranks are threads of a CPU, and no driver has one")
    environment = {"CLNN_THREADS": "1", "CLNN_DEVICE": str(cpus[0].index)}
    for name, work in _WORK.items():
        if bar := _RANK_BARS.get(work):
            timings = _in_child(["ranks", name], environment, [mpiexec, "-n", "2"])
            yield _ratio(f"{name}: two ranks of one thread over one", timings, bar)


def all_devices() -> Iterator[Row]:
    """Several drivers for one CPU get a thread each, and so stand in for separate devices."""
    usable = [device for device in clnn.devices() if not device.problem]
    if len(usable) < 2:
        raise data.Unavailable("there is only one device; a second CPU driver will do")
    only_cpus = all(device.kind == "cpu" for device in usable)
    how = f"{len(usable)} devices{' of one thread' * only_cpus} over the best"
    for name, work in _WORK.items():
        if work is not _backprop:
            timings = _in_child(["all", name], {"CLNN_THREADS": "1"} if only_cpus else {})
            yield _ratio(f"{name}: {how}", timings, 1 / 1.1)


def slow_device() -> Iterator[Row]:
    if not any(d.driver.startswith("PoCL 3") and not d.problem for d in clnn.devices()):
        raise data.Unavailable("install PoCL 3, which can list a CPU twice")
    for name, work in _WORK.items():
        if work is not _backprop:
            timings = _in_child(["slow", name], {"POCL_DEVICES": "pthread pthread"})
            yield _ratio(f"{name}: with a slow device on the same cores", timings, 1 / 1.1)


def _in_child(*given: Any) -> dict[str, Timing]:
    if isinstance(seconds := in_child(__name__, *given), str):
        raise data.Unavailable(seconds)
    return {name: Timing(times) for name, times in seconds.items()}


def _ratio(work: str, timings: dict[str, Timing], bar: float) -> Row:
    alone, together = timings["alone"].median, timings["together"].median
    detail = f"{duration(together)}; alone {duration(alone)}"
    return Row(work, alone / together, "{:.2f}×", bar, detail=detail, timings=timings)


def _compared(calls: dict[str, Callable[[], np.ndarray]]) -> dict[str, list[float]]:
    """Neither leaves a thread spinning, so they take many short turns without a pause."""
    np.testing.assert_allclose(calls["together"](), calls["alone"](), rtol=1e-4, atol=1e-6)
    timings = in_turn(calls, 15, warm_ups=dict.fromkeys(calls), idle=False)
    return {name: timing.seconds for name, timing in timings.items()}


def _measure_ranks(work: Work) -> dict[str, list[float]] | None:
    """Rank 0 takes the times. The other sleeps until it is called, and leaves its core idle."""
    from mpi4py import MPI

    comm = MPI.COMM_WORLD

    def half(rows: Any) -> Any:
        return rows[rows.shape[0] * comm.rank // 2 : rows.shape[0] * (comm.rank + 1) // 2]

    try:
        shared = work(half, comm=comm)
    except data.Unavailable:
        if comm.rank:
            return None
        raise
    while comm.rank:
        while not comm.iprobe():
            time.sleep(0.001)
        if not comm.recv():
            return None
        shared()

    def together() -> np.ndarray:
        comm.send(True, 1)
        return shared()

    seconds = _compared({"together": together, "alone": work(lambda rows: rows)})
    comm.send(False, 1)
    return seconds


def _measure_slow(work: Work) -> dict[str, list[float]]:
    chosen = clnn.get_device(None if clnn.get_device().driver.startswith("PoCL 3") else "pocl 3")
    fast, slow = (device for device in clnn.devices() if device.driver == chosen.driver)
    return _measure_devices(work, [fast, with_family(slow, "gpu")])


def _measure_devices(work: Work, devices: Any = "all") -> dict[str, list[float]]:
    """Each "call" is as many as take half a second, so the median has the slow rounds in it."""
    places = {"together": devices, "alone": clnn.get_device(devices)}
    calls = {name: work(lambda rows: rows, device=device) for name, device in places.items()}
    calls["alone"]()
    start = time.perf_counter()
    calls["alone"]()
    times = max(1, round(0.5 / (time.perf_counter() - start)))

    def repeated(call: Callable[[], np.ndarray]) -> np.ndarray:
        return [call() for _ in range(times)][-1]

    return _compared({name: partial(repeated, call) for name, call in calls.items()})


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    measures: Any = {"ranks": _measure_ranks, "slow": _measure_slow, "all": _measure_devices}
    try:
        result: Any = measures[sys.argv[1]](_WORK[sys.argv[2]])
    except data.Unavailable as reason:
        result = str(reason)
    if result:
        print(json.dumps(result))
