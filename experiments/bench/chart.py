"""Draw the README's chart of the headline ratios from a results file, and from nothing else."""

import argparse
import json
import re
from pathlib import Path
from statistics import geometric_mean
from typing import Any, NamedTuple

from matplotlib.figure import Figure

from clnn.formats.files import replacing
from experiments import matrices


class Headline(NamedTuple):
    """The rows whose `work` begins with the `pattern`, and the peer's `call` in them."""

    label: str
    call: str
    pattern: str


_SUITE = f", ({'|'.join(matrices.SUITESPARSE)})"
HEADLINES = (
    Headline("Training a perceptron", "scikit-learn: MLP….fit", "A default fit"),
    Headline("Training one with Adam", "JAX: a whole fit in one jit", "Beside JAX"),
    Headline("Predicting with one", "scikit-learn: predict", r"Predicting (one|\d+) rows?, "),
    Headline("Training an RBM", "scikit-learn: BernoulliRBM.fit", r"RBM on MNIST, 256|Batch \d+,"),
    Headline("Training by swarm", "pyswarms: optimize, with NumPy", "A (whole )?swarm fit"),
    Headline("Swarm fitness", "PyTorch: baddbmm", "Swarm fitness, 10000"),
    Headline("Sparse networks", "GraphBLAS: y @ W", "Official layers, 60000|Random network"),
    Headline("Sparse × sparse", "SciPy: A @ A.T", rf"A @ A\.T{_SUITE}"),
    Headline("The same, with a plan", "SciPy: A @ A.T", rf"Planned A @ A\.T{_SUITE}"),
    Headline("Sparse transpose", "SciPy: A.T.tocsr()", f"Transpose{_SUITE}"),
    Headline("Sparse, on the device × vector", "SciPy: A @ x", "Resident × vector, "),
    Headline("Dense products, small to large", "NumPy: a @ b", "matmul, float"),
)
_WIN, _LOSS = "#0072B2", "#D55E00"


def ratios(results: dict[str, Any]) -> dict[Headline, list[float]]:
    """Give each headline's set of ratios. One that was not measured is left out."""
    found = {
        headline: [
            row["value"] for row in results["rows"] if re.match(headline.pattern, row["work"])
        ]
        for headline in HEADLINES
    }
    return {headline: values for headline, values in found.items() if values}


def _figures(ratio: float) -> str:
    return f"{ratio:.0f}×" if ratio >= 9.95 else f"{ratio:#.2g}×"


def _machine(results: dict[str, Any]) -> str:
    hardware = results["hardware"]
    device = hardware["device"]
    name = hardware["processor"] if device["kind"] == "cpu" else device["name"]
    return f"{name}, {device['compute_units']} compute units, {device['driver']}"


def figure(results: dict[str, Any]) -> Figure:
    """A bar grows from 1× to the geometric mean, and a line spans the set."""
    sets = ratios(results)
    drawn = Figure((9, 1.1 + 0.46 * len(sets)), dpi=100, layout="constrained")
    plot = drawn.add_subplot(xscale="log")
    for line, (headline, values) in enumerate(sets.items()):
        mean, low, high = geometric_mean(values), min(values), max(values)
        label = f"{headline.label}\nbeside {headline.call}"
        plot.barh(label, mean - 1, left=1, height=0.6, color=_WIN if mean >= 1 else _LOSS)
        plot.plot([low, high], [line, line], color="black", linewidth=1, marker="|")
        text = f"{_figures(mean)} ({_figures(low)} to {_figures(high)}, {len(values)} cases)"
        plot.text(1.12 * max(high, 1), line, text, va="center", fontsize=9)
    every = [1, *(value for values in sets.values() for value in values)]
    ticks = [0.01, 0.1, 0.3, 1, 3, 10, 30, 100]
    plot.set_xticks(ticks, [f"{tick:g}×" for tick in ticks])
    plot.set_xlim(0.8 * min(every), 30 * max(every))
    plot.axvline(1, color="black", linewidth=0.8)
    plot.invert_yaxis()
    plot.minorticks_off()
    plot.spines[["top", "right", "left"]].set_visible(False)
    plot.tick_params(left=False, labelsize=9)
    where = _machine(results)
    plot.set_xlabel(
        f"The peer's time over clnn's: the geometric mean and the range\n{where}", fontsize=9
    )
    return drawn


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m experiments.bench.chart", description=__doc__)
    parser.add_argument("results", type=Path, help="a file that `make bench` wrote")
    path = parser.parse_args().results
    with replacing(path.with_name("headline.png")) as stream:
        saved = json.loads(path.read_text())
        figure(saved).savefig(stream, format="png", metadata={"Software": None})
