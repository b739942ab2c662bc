"""Score a saved model on a labelled file, beside a trivial baseline."""

import argparse
import json
import sys
from pathlib import Path
from typing import Any

import clnn
from clnn.cli import options as shared
from clnn.cli import predict, reading
from clnn.cli.options import Model
from clnn.errors import InputError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("model", metavar="MODEL", help="a file from `clnn train -o` or clnn.save")
    add("data", metavar="DATA", help="the samples, with their targets")
    add(
        "--target",
        action="append",
        metavar="COLUMN",
        help="as for train (default: the one that the model learned, or else the last)",
    )
    add("--drop-unlabelled", action="store_true", help="leave out the rows that have no target")
    add(
        "--plot",
        type=shared.picture_file,
        metavar="PNG",
        help="draw the confusion matrix and ROC curves, or the predictions against the truth",
    )
    add("--json", action="store_true", help="print the result as JSON")
    shared.add_device(parser)
    reading.add_arguments(parser)


def run(options: argparse.Namespace) -> int:
    from clnn.cli.scores import Answers, report

    model = predict.load_predictor(options, "--plot", options.plot)
    is_classifier = hasattr(model, "predict_proba")
    dataset = _read(options, model, is_classifier)
    for line in reading.repairs(dataset, options.data):
        print(line, file=sys.stderr)
    y = _truth(dataset, model, options.data)
    answers = Answers.of(model, predict.inputs_for(model, dataset), y)
    scores, task = answers.scores(), "classification" if is_classifier else "regression"
    if options.json:
        print(json.dumps({"task": task, "samples": len(y)} | scores, indent=2))
    else:
        targets = ", ".join(map(repr, dataset.target_names[:10]))
        print(f"Data: {task} of {targets}; rows: {len(y)}", *report(scores), sep="\n")
    if options.plot:
        from clnn.cli.plots import plot_answers

        plot_answers(options.plot, Path(options.data).name, answers, scores.get("confusion"))
        shared.say(options, f"Wrote {options.plot}")
    return 0


def _read(options: argparse.Namespace, model: Model, is_classifier: bool) -> Any:
    """A model that does not know its target's name takes the last column, if that is no input."""
    from clnn.datasets.dataset import schema_of

    def read(target: Any) -> Any:
        own = {"labels": is_classifier, "drop_unlabelled": options.drop_unlabelled}
        return clnn.read_dataset(
            options.data, target, like=model, **own, **reading.arguments(options)
        )

    schema = schema_of(model)
    if options.target or schema.targets:
        dataset = read(reading.target(options))
    else:
        try:
            dataset = read(None)
        except InputError:  # a column more than the model takes, perhaps
            dataset = None
        if dataset is None or (dataset.target is None and dataset.format in reading.TABLES):
            dataset = read(-1)
    is_input = schema.named and {c.name for c in schema.columns if c.kind != "ignored"} & {
        *dataset.target_names
    }
    if dataset.target is None or is_input:
        known = f" {list(schema.targets)}" if schema.targets else ""
        raise InputError(f"{options.data} has no target{known}. Name it or its file with --target.")
    return dataset


def _truth(dataset: Any, model: Model, path: str) -> Any:
    """Return the targets, if they are of the sort that the model gives."""
    import numpy as np

    from clnn.cli.scores import as_labels
    from clnn.cli.tasks import as_numbers
    from clnn.datasets.reading import matched_labels

    y, classes = dataset.target, getattr(model, "classes_", None)
    first = model.predict(predict.inputs_for(model, dataset)[:1])
    width = first.shape[1] if first.ndim == 2 else 1
    if (found := y.reshape(len(y), -1).shape[1]) != width:
        raise InputError(f"The model has {width} targets and {path} has {found}. See --target.")
    if classes is None:
        fits = (y := as_numbers(y)).dtype.kind != "U"
    elif y.ndim == 1:
        y = y if classes.dtype.kind == "U" else matched_labels(y, as_labels(classes).tolist(), path)
        fits = bool(np.isin(y, as_labels(classes)).any())
    else:
        fits = bool(np.isin(y, (0, 1)).all())
    if not fits:
        raise InputError(
            f"The targets in {path}, such as {y[0]}, are not like the model's, such as {first[0]}."
        )
    return y
