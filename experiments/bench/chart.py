"""Draw the README's chart of the headline ratios from a results file, and from nothing else."""

import argparse
import json
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

from clnn.formats.files import replacing

# How each row's `work` begins: its label, and the peer that its ratio is over.
HEADLINES = {
    "thyroid1": ("Training a small perceptron", "scikit-learn"),
    "Fashion-MNIST, 784-256-128-10, Adam": ("Training on Fashion-MNIST", "PyTorch"),
    "A whole swarm fit": ("Training by particle swarm", "pyswarms"),
    "RBM on MNIST, 256 units": ("Training an RBM on MNIST", "scikit-learn"),
    "Official layers, 60000": ("The Graph Challenge", "GraphBLAS"),
    "A @ A, random": ("Sparse × sparse", "SciPy"),
    "Sparse × dense": ("Sparse × dense", "SciPy"),
    "Transpose, 10⁶ rows × 16, scattered": ("Sparse transpose", "SciPy"),
    "matmul, float32, 2048": ("A large dense product", "NumPy"),
    "Predicting one row, 64-100-10": ("Predicting one row", "scikit-learn"),
}
_WIN, _LOSS = "#0072B2", "#D55E00"


def figure(results: dict[str, Any]) -> Figure:
    """Bars grow from 1×: to the right for a win. A row that was not measured is left out."""
    shown = [
        (label, peer, row["value"])
        for start, (label, peer) in HEADLINES.items()
        for row in results["rows"]
        if row["work"].startswith(start)
    ]
    drawn = Figure((8, 1 + 0.3 * len(shown)), dpi=100, layout="constrained")
    plot = drawn.add_subplot(xscale="log")
    for line, (label, peer, ratio) in enumerate(shown):
        plot.barh(label, ratio - 1, left=1, height=0.65, color=_WIN if ratio >= 1 else _LOSS)
        figures = f"{ratio:.0f}" if ratio >= 10 else f"{ratio:#.2g}"
        plot.text(1.08 * max(ratio, 1), line, f"{figures}× {peer}", va="center", fontsize=9)
    ratios = [1, *(ratio for *_, ratio in shown)]
    ticks = [0.01, 0.1, 0.3, 1, 3, 10, 30, 100, 1000]
    plot.set_xticks(ticks, [f"{tick:g}×" for tick in ticks])
    plot.set_xlim(0.8 * min(ratios), 6 * max(ratios))
    plot.axvline(1, color="black", linewidth=0.8)
    plot.invert_yaxis()
    plot.minorticks_off()
    plot.spines[["top", "right", "left"]].set_visible(False)
    plot.tick_params(left=False)
    hardware = results["hardware"]
    device = hardware["device"]
    name = hardware["processor"] if device["kind"] == "cpu" else device["name"]
    where = f"{name}, {device['compute_units']} compute units, {device['driver']}"
    plot.set_xlabel(f"The peer's time over clnn's\n{where}", fontsize=9)
    return drawn


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m experiments.bench.chart", description=__doc__)
    parser.add_argument("results", type=Path, help="a file that `make bench` wrote")
    path = parser.parse_args().results
    with replacing(path.with_name("headline.png")) as stream:
        saved = json.loads(path.read_text())
        figure(saved).savefig(stream, format="png", metadata={"Software": None})
