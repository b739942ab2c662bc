"""What `clnn train` says of the model that it has trained."""

import argparse
import json
from pathlib import Path
from statistics import median_low
from typing import Any

from clnn.cli import scores as scoring
from clnn.cli.options import Model, say
from clnn.cli.reading import TABLES

_FIRST_FEW = 5
_KINDS = {
    "category": "Categorical",
    "date": "Dates",
    "text": "Free text",
    "ignored": "Columns left out",
}


def best_epoch(model: Model) -> tuple[int, float] | None:
    """Return the epoch that was kept, and its validation loss. An ensemble's is its median one."""
    if not (curve := model.validation_loss_curve_):
        return None
    if hasattr(model, "best_epochs_"):
        return median_low(model.best_epochs_.tolist()), model.best_validation_loss_ or 0.0
    if scores := model.validation_scores_:
        return (best := scores.index(max(scores))) + 1, curve[best]
    return 1 + curve.index(min(curve)), min(curve)


def of_fit(model: Model) -> list[str]:
    lines, kinds = [], getattr(model, "column_kinds_", {})
    if best := best_epoch(model):
        epochs = sorted(getattr(model, "best_epochs_", ()))
        among = f" (from {epochs[0]} to {epochs[-1]} among the networks)" if epochs[1:] else ""
        lines.append(f"Best epoch: {best[0]}{among}; validation loss {best[1]:.4g}")
        if getattr(model, "best_validation_score_", None) is not None:
            lines[-1] += f"; {model.scoring} {model.best_validation_score_:.4g}"
    for kind, title in _KINDS.items():
        if names := [name for name in kinds if kinds[name] == kind]:
            more = f", ... ({len(names)} in all)" * (len(names) > 30)
            lines.append(f"{title}: {', '.join(names[:30])}{more}")
    if shares := importances(model):
        first = list(shares.items())[:_FIRST_FEW]
        lines.append("Most important: " + ", ".join(f"{name} {own:.0%}" for name, own in first))
    return lines


def importances(model: Model) -> dict[str, float]:
    """Give the columns that matter to a tabular model, the most important first."""
    if not hasattr(model, "feature_importances_"):
        return {}
    shares = zip(model.column_kinds_, model.feature_importances_.tolist(), strict=True)
    return dict(sorted(((name, own) for name, own in shares if own), key=lambda pair: -pair[1]))


def report(
    options: argparse.Namespace,
    task: Any,
    model: Model,
    seconds: float,
    part: str,
    scores: dict[str, Any],
) -> None:
    """Give the `scores` on a `part` of the task, the plot and the JSON."""
    for line in scoring.report(scores, part):
        say(options, line)
    best = best_epoch(model)
    if options.plot:
        from clnn.cli.plots import plot_losses

        curves = {"training": model.loss_curve_, "validation": model.validation_loss_curve_}
        plot_losses(options.plot, Path(options.data).name, curves, best)
        say(options, f"Wrote {options.plot}")
    if not options.model and task.like.format in TABLES:
        say(options, "On a table, --model tabular is usually more accurate.")
    if options.json:
        result: dict[str, Any] = {
            "task": task.kind,
            "device": model.get_params()["device"][0].name,
            "ranks": options.ranks.size,
            "samples": task.sizes,
            **task.repaired,
            "epochs": model.n_iter_,
            "stopped": model.stop_reason_,
            "seconds": seconds,
            "loss": model.loss_,
            "model": options.output,
        }
        result |= {"best_epoch": best[0], "validation_loss": best[1]} if best else {}
        result |= {"importances": importances(model)} if task.is_tabular else {}
        if (score := getattr(model, "best_validation_score_", None)) is not None:
            result["validation_score"] = score
        print(json.dumps(result | {f"{part}_{n}": value for n, value in scores.items()}, indent=2))
