"""The pictures that the commands draw."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib import rc_context
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from sklearn import metrics

from clnn.cli.scores import Answers
from clnn.formats.files import replacing

_MOST_NAMED = 12  # classes whose counts and curves are labelled
_MOST_POINTS = 20_000


def plot_losses(
    path: str,
    title: str,
    curves: Mapping[str, Sequence[float] | None],
    best: tuple[int, float] | None = None,
) -> None:
    """`best` is the epoch whose weights were kept, and its validation loss."""
    figure = Figure(figsize=(7, 4.2), dpi=120, layout="constrained")
    axes = figure.subplots()
    drawn = {label: curve for label, curve in curves.items() if curve}
    for (label, curve), style in zip(drawn.items(), ("-", "--", ":"), strict=False):
        axes.plot(
            range(1, len(curve) + 1), curve, style, label=label, marker="." * (len(curve) < 20)
        )
    if best:
        label = f"kept: epoch {best[0]}, validation loss {best[1]:.4g}"
        axes.axvline(best[0], color="grey", linestyle=":", label=label)
    axes.set(xlabel="Epoch", ylabel="Loss")
    if all(min(curve) > 0 for curve in drawn.values()):
        axes.set_yscale("log")
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.grid(alpha=0.3, which="both")
    if drawn:
        axes.legend()
    _save(figure, title, path)


@rc_context({"text.parse_math": False})  # labels come from the user's file
def plot_answers(path: str, title: str, answers: Answers, confusion: dict[str, Any] | None) -> None:
    figure = Figure(figsize=(11 if confusion else 6, 5), dpi=120, layout="constrained")
    *left, axes = figure.subplots(1, 2 if confusion else 1, squeeze=False)[0]
    if confusion:
        _draw_confusion(left[0], **confusion)
    (_draw_values if answers.chances is None else _draw_curves)(axes, answers)
    axes.grid(alpha=0.3)
    _save(figure, title, path)


def _draw_confusion(axes: Any, classes: list[str], counts: list[list[int]]) -> None:
    """Shade each row by its shares, so that a rare class shows as well as a common one."""
    shares = np.divide(counts, np.maximum(np.sum(counts, axis=1, keepdims=True), 1))
    axes.imshow(shares, cmap="Blues", vmin=0, vmax=1)
    axes.set(xlabel="Answer", ylabel="True class", title="Confusion matrix")
    if len(classes) <= 3 * _MOST_NAMED:
        names = [name[:20] for name in classes]
        axes.set_xticks(range(len(names)), names, rotation=90 * (len("".join(names)) > 50))
        axes.set_yticks(range(len(names)), names)
    if len(classes) <= _MOST_NAMED:
        for (row, column), share in np.ndenumerate(shares):
            colour = "white" if share > 0.6 else "black"
            axes.text(column, row, counts[row][column], ha="center", va="center", color=colour)


def _draw_curves(axes: Any, answers: Answers) -> None:
    curves = list(answers.one_vs_rest())
    if len(curves) == 2 and answers.truth.ndim == 1:  # the one's curve mirrors the other's
        curves = [min(curves, key=lambda curve: curve[1].sum())]
    for name, has, chances in curves:
        label = f"{name[:20]}: AUC {metrics.roc_auc_score(has, chances):.3f}"
        axes.plot(*metrics.roc_curve(has, chances)[:2], label=label * (len(curves) <= _MOST_NAMED))
    axes.plot([0, 1], [0, 1], "k:", label="guessing")
    axes.set(xlabel="False positive rate", ylabel="True positive rate", title="ROC")
    axes.legend(loc="lower right")


def _draw_values(axes: Any, answers: Answers) -> None:
    step = 1 + answers.truth.size // _MOST_POINTS
    axes.plot(answers.truth[::step], answers.predicted[::step], ".", alpha=0.3)
    ends = [answers.truth.min(), answers.truth.max()]
    axes.plot(ends, ends, "k:", label="exact")
    axes.axhline(answers.truth.mean(), color="grey", linestyle="--", label="the mean")
    axes.set(xlabel="True value", ylabel="Prediction")
    axes.legend()


def _save(figure: Figure, title: str, path: str) -> None:
    figure.suptitle(title, parse_math=False)
    with replacing(path) as stream:
        figure.savefig(stream, format=Path(path).suffix[1:].lower())
