"""Mofrad, Melhem, Ahmad and Hammoud's layer-wise sparse deep networks in CSC."""

import os
from collections.abc import Iterator
from copy import copy
from functools import partial

import numpy as np
import scipy.sparse
from sklearn.datasets import load_digits

import clnn
from clnn.formats import radix_net
from clnn.formats.challenge import BIASES, CAP
from experiments import data
from experiments.baselines import networks
from experiments.harness.charts import Chart, Panel
from experiments.harness.sweep import Contender, Measurement, Stage, Sweep
from experiments.harness.tables import Table
from experiments.harness.views import BASELINE

_NEURONS, _LAYERS = (1024, 4096, 16384, 65536), (120, 480, 1920)
_WEIGHT_BYTES = 8 + 6  # the baseline's copy and the toolkit's


def inference(stage: Stage, neurons: int, layers: int, samples: int) -> Iterator[Measurement]:
    """RadiX-Net inference on MNIST, or without it on scikit-learn's digits, by threads."""
    if neurons not in BIASES:
        raise data.Unavailable(
            f"the challenge's networks have {', '.join(map(str, BIASES))} neurons"
        )
    memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    if (needed := 32 * neurons * layers * _WEIGHT_BYTES) > memory // 2:
        raise data.Unavailable(f"it needs a machine with {2 * needed / 2**30:.0f} GiB of memory")
    source = "MNIST" if data.folder("mnist") else "digits"
    images = data.mnist_images() if source == "MNIST" else load_digits().images * (255 / 16)
    images = np.resize(images, (samples, *images.shape[1:]))
    inputs = scipy.sparse.vstack(list(radix_net.inputs(images, neurons)), "csr")
    weights = list(radix_net.RadixNet(neurons, layers))

    contenders = [
        Contender(BASELINE, partial(networks.sequential(weights, BIASES[neurons], CAP), inputs))
    ]
    network = clnn.SparseNetwork(weights, BIASES[neurons], cap=CAP, device=stage.devices[0])
    for method, variant in (("paper: CSC", "csc"), ("clnn", "auto")):
        for device in stage.by_threads():
            own = copy(network)
            own.device, own.variant = device, variant
            contenders.append(Contender(method, partial(own.categories, inputs), device))
    edges = samples * network.nnz
    for found in stage.race(contenders, 0):
        pairs = (("rate", "seconds"), ("rate_low", "high"), ("rate_high", "low"))
        found.values.update({rate: edges / float(found.values[time]) for rate, time in pairs})
        found.values["images"] = source
        yield found


def _published(*seconds: float) -> dict[tuple[int, int], float]:
    return dict(zip([(n, depth) for n in _NEURONS for depth in _LAYERS], seconds, strict=True))


_WIDE, _DEEP = {"layers": 120}, {"neurons": 1024}

SWEEPS = [
    Sweep(
        "mofrad",
        inference,
        quick=[
            {"neurons": (1024, 4096), "layers": (120,), "samples": (30,)},
            {"neurons": (1024,), "layers": (8,), "samples": (30,)},
        ],
        default=[
            {"neurons": _NEURONS[:3], "layers": (120,), "samples": (3000,)},
            {"neurons": (1024,), "layers": _LAYERS, "samples": (3000,)},
        ],
        full=[{"neurons": _NEURONS, "layers": _LAYERS, "samples": (60000,)}],
        outputs=[
            Table(
                "mofrad-table-1",
                "Mofrad et al., Table I: the time of sparse inference",
                published={
                    "Paper's, 1 thread, 60000 samples": _published(
                        *(37.26, 131.01, 506.79, 145.48, 529.05, 2147.98),
                        *(604.03, 2067.13, 8919.98, 2551.63, 9716.59, 38260.04),
                    ),
                    "Paper's, 12 threads": _published(
                        *(5.91, 19.07, 77.00, 23.26, 75.37, 291.08),
                        *(85.18, 316.55, 1245.41, 377.00, 1357.36, 5341.21),
                    ),
                },
                published_by=["neurons", "layers"],
            ),
            Chart(
                "mofrad-2",
                "Mofrad et al., Fig. 2: sparse inference on RadiX-Net",
                [
                    panel
                    for y in ("rate", "seconds")
                    for panel in (
                        Panel("neurons", y, _WIDE, "120 layers"),
                        Panel("layers", y, _DEEP, "1024 neurons"),
                        Panel("threads", y, _WIDE | _DEEP, "1024 neurons, 120 layers", "y"),
                    )
                ],
            ),
        ],
    )
]
