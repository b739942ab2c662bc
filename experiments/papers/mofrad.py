"""Mofrad, Melhem, Ahmad and Hammoud's layer-wise sparse deep networks in CSC."""

from collections.abc import Callable, Iterator
from copy import copy
from functools import partial
from typing import Any

import numpy as np
import scipy.sparse
from sklearn.datasets import load_digits

import clnn
from clnn.formats import radix_net
from clnn.formats.challenge import BIASES, CAP
from experiments import data
from experiments.baselines import networks
from experiments.harness.charts import Chart, Panel
from experiments.harness.stage import Contender, Measurement, Stage
from experiments.harness.sweep import Sweep
from experiments.harness.tables import Table
from experiments.harness.views import ONE_THREAD
from experiments.papers.contenders import in_c

_NEURONS, _LAYERS = (1024, 4096, 16384, 65536), (120, 480, 1920)
_INPUTS = 60000  # the paper's, to which every time is scaled
_CONNECTIONS = 32  # of a neuron
_SEGMENT_WEIGHTS = 2**27  # in memory at once; the largest network has 4 · 10⁹
_SLOW_WORK = 2e10  # inputs × weights that sequential C and the paper's method get, if not all
_FEWEST_SURVIVORS = 2
_TIMES = "seconds", "low", "high", "device_seconds"


def inference(stage: Stage, neurons: int, layers: int, samples: int) -> Iterator[Measurement]:
    """RadiX-Net inference on MNIST, or without it on scikit-learn's digits, by threads.

    A large network is made and timed in segments of layers, each on the activations that the one
    before has left, and the times are added up. A later segment's check is also its timing.
    """
    if neurons not in BIASES:
        sizes = ", ".join(map(str, BIASES))
        raise data.Unavailable(f"the challenge's networks have {sizes} neurons")
    source = "MNIST" if data.folder("mnist") else "digits"
    images = data.mnist_images() if source == "MNIST" else load_digits().images * (255 / 16)
    images = np.resize(images, (samples, *images.shape[1:]))
    inputs = scipy.sparse.vstack(list(radix_net.inputs(images, neurons)), "csr")
    whole, edges = radix_net.RadixNet(neurons, layers), _CONNECTIONS * neurons * layers
    step, segments = _SEGMENT_WEIGHTS // (_CONNECTIONS * neurons), []
    for first in range(0, layers, step):
        weights = [whole[number] for number in range(first, min(first + step, layers))]
        network = clnn.SparseNetwork(weights, BIASES[neurons], cap=CAP, device=stage.devices[0])
        if not first:
            share = 1 if samples >= _INPUTS else _SLOW_WORK / (edges * samples)
            few = _like_the_whole(network.categories(inputs), samples, share)
        contenders = _contenders(stage, weights, network, inputs, few)
        if stage.is_revisit and not first:  # Else the first turn would pay for fresh memory.
            stage.check(contenders, 0)
        segments.append(stage.check(contenders, 0) if first else stage.race(contenders, 0))
        inputs = network.forward(inputs) if first + step < layers else None
        del weights, network, contenders
    for found, *later in zip(*segments, strict=True):
        values = found.values
        for name in values.keys() & _TIMES:
            values[name] += sum(own.values.get(name, 0) for own in later)
        values |= {"images": source} | ({} if found.device else {"slow_inputs": len(few)})
        yield found


def _like_the_whole(survivors: np.ndarray, count: int, share: float) -> np.ndarray:
    """Pick about a `share` of the rows, with as many survivors in proportion as all of them have.

    Most rows die within a few layers, so the survivors are nearly all of the work.
    """
    kept = max(_FEWEST_SURVIVORS, round(share * len(survivors)))
    if kept >= len(survivors):
        return np.arange(count)
    dead = np.setdiff1d(np.arange(count), survivors)
    return np.union1d(survivors[:kept], dead[: round(len(dead) * kept / len(survivors))])


def _contenders(
    stage: Stage, weights: list[Any], network: Any, inputs: Any, few: np.ndarray
) -> list[Contender]:
    """The slow methods take only the `few` rows. Each answers which of those survive."""

    def on_few(categories: Callable[[Any], np.ndarray]) -> dict[str, Any]:
        return {"run": partial(categories, inputs[few]), "repeats": len(few) / _INPUTS}

    def on_all(categories: Callable[[Any], np.ndarray]) -> dict[str, Any]:
        def run() -> np.ndarray:
            return np.flatnonzero(np.isin(few, categories(inputs)))

        return {"run": run, "repeats": inputs.shape[0] / _INPUTS}

    contenders = [in_c(**on_few(networks.sequential(weights, BIASES[inputs.shape[1]], CAP)))]
    for method, variant, rows in (("paper: CSC", "csc", on_few), ("clnn", "auto", on_all)):
        for device in stage.by_threads():
            own = copy(network)
            own.device, own.variant = device, variant
            contenders.append(Contender(method, device=device, **rows(own.categories)))
    return contenders


def _published(*seconds: float) -> dict[tuple[int, int], float]:
    return dict(zip([(n, depth) for n in _NEURONS for depth in _LAYERS], seconds, strict=True))


SWEEPS = [
    Sweep(
        "mofrad",
        inference,
        quick=[{"neurons": (1024, 4096), "layers": (8, 40), "samples": (30,)}],
        default=[{"neurons": _NEURONS, "layers": _LAYERS, "samples": (2000,)}],
        full=[{"neurons": _NEURONS, "layers": _LAYERS, "samples": (60000,)}],
        outputs=[
            Table(
                "mofrad-table-1",
                "Mofrad et al., Table I: the time of sparse inference, scaled to 60000 inputs",
                {"slow_inputs": "Inputs for sequential C and the paper's method"},
                published={
                    "Paper's, 1 thread": _published(
                        *(37.26, 131.01, 506.79, 145.48, 529.05, 2147.98),
                        *(604.03, 2067.13, 8919.98, 2551.63, 9716.59, 38260.04),
                    ),
                    "Paper's, 2 threads": _published(
                        *(19.37, 69.12, 269.27, 78.63, 286.47, 1111.61),
                        *(321.69, 1209.65, 4772.50, 1422.26, 5176.92, 20369.04),
                    ),
                    "Paper's, 12 threads": _published(
                        *(5.91, 19.07, 77.00, 23.26, 75.37, 291.08),
                        *(85.18, 316.55, 1245.41, 377.00, 1357.36, 5341.21),
                    ),
                },
                published_by=["neurons", "layers"],
                note="Each measured time is multiplied by 60000 over the inputs that it had.",
            ),
        ],
        labels={"samples": "Inputs for clnn"},
        most_seconds=12,
    ),
    Sweep(
        "mofrad-threads",
        inference,
        quick=[{"neurons": (1024, 4096), "layers": (8,), "samples": (30,)}],
        default=[{"neurons": _NEURONS, "layers": (12,), "samples": (2000,)}],
        full=[{"neurons": _NEURONS, "layers": (1920,), "samples": (60000,)}],
        outputs=[
            Chart(
                "mofrad-2",
                "Mofrad et al., Fig. 2: what threads gain, on {layers} layers of a RadiX-Net",
                [Panel("neurons", "speedup", log="x", over=ONE_THREAD)],
            )
        ],
        labels={"samples": "Inputs", "neurons": "Neurons in a layer"},
    ),
]
