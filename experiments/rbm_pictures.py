"""Draw the manual's pictures of a machine's filters and of digits that a stack restores."""

import argparse
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

import clnn
from experiments import data


def _sheet(images: np.ndarray, columns: int, gap: float) -> np.ndarray:
    """28 × 28 images side by side, with lines of the value `gap` between them."""
    framed = np.pad(images.reshape(-1, 28, 28), ((0, 0), (1, 1), (1, 1)), constant_values=gap)
    return framed.reshape(-1, columns, 30, 30).swapaxes(1, 2).reshape(-1, 30 * columns)


def filters(X: np.ndarray) -> Figure:
    model = clnn.BernoulliRBM(256, batch_size=64, n_iter=20, weight_decay=1e-4, random_state=0)
    shown = model.fit(X).components_[:64]
    figure = Figure((8, 2), layout="constrained")
    axes = figure.subplots()
    sheet = _sheet(shown / np.abs(shown).max(1, keepdims=True), 16, np.nan)
    axes.imshow(sheet, "RdBu_r", vmin=-1, vmax=1)
    axes.set_axis_off()
    return figure


def restored(X: np.ndarray, unseen: np.ndarray) -> Figure:
    stack = clnn.RBMStack((512, 256), batch_size=64, weight_decay=1e-3, random_state=0).fit(X)
    damaged = np.where(np.random.default_rng(0).random(unseen.shape) < 0.1, 1 - unseen, unseen)
    rows = np.vstack([unseen, damaged, stack.reconstruct(damaged)])
    figure = Figure((8, 1.5), layout="constrained")
    axes = figure.subplots()
    axes.imshow(_sheet(rows, len(unseen), 0), "gray_r")
    axes.set(xticks=[], frame_on=False)
    axes.set_yticks([15, 45, 75], ["unseen", "10% flipped", "restored"])
    axes.tick_params(length=0)
    return figure


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m experiments.rbm_pictures", description=__doc__)
    parser.add_argument("--out", type=Path, default="build/figures", help="a folder for them")
    out = parser.parse_args().out
    X = data.mnist_images().reshape(60000, -1) / np.float32(255)
    out.mkdir(parents=True, exist_ok=True)
    filters(X).savefig(out / "rbm-filters.png", dpi=110)
    restored(X[:-16], X[-16:]).savefig(out / "rbm-restored.png", dpi=110)


if __name__ == "__main__":
    main()
