"""The progress bar and the loss plot."""

import sys
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from tqdm import tqdm

from clnn.formats.files import replacing


@contextmanager
def progress_bar(model: Any, hidden: bool = False) -> Iterator[None]:
    """Show the model's epochs on standard error. The caller reports how the fit ends."""
    bars: list[tqdm] = []  # it opens with the first epoch, so an earlier error stands alone

    def advance(fitted: Any) -> None:
        if not bars:
            done = fitted.n_iter_ - 1
            bars.append(tqdm(total=model.max_iter, initial=done, unit="epoch", file=sys.stderr))
        bars[0].set_postfix_str(f"loss {fitted.loss_:.4g}", refresh=False)
        bars[0].update()

    model.set_params(callback=None if hidden else advance)
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Maximum iterations|Training interrupted")
            yield
        for bar in bars:
            bar.total = bar.n  # it may have converged early
    finally:
        model.set_params(callback=None)
        for bar in bars:
            bar.close()


def plot_losses(path: str, title: str, curves: Mapping[str, Sequence[float] | None]) -> None:
    from matplotlib.figure import Figure
    from matplotlib.ticker import MaxNLocator

    figure = Figure(figsize=(7, 4.2), dpi=120, layout="constrained")
    axes = figure.subplots()
    drawn = {label: curve for label, curve in curves.items() if curve}
    for (label, curve), style in zip(drawn.items(), ("-", "--", ":"), strict=False):
        axes.plot(
            range(1, len(curve) + 1), curve, style, label=label, marker="." * (len(curve) < 20)
        )
    axes.set(xlabel="Epoch", ylabel="Loss")
    axes.set_title(title, parse_math=False)
    if all(min(curve) > 0 for curve in drawn.values()):
        axes.set_yscale("log")
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.grid(alpha=0.3, which="both")
    if drawn:
        axes.legend()
    with replacing(path) as stream:
        figure.savefig(stream, format=Path(path).suffix[1:].lower())
