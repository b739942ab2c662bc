"""Write a saved model's predictions for a file as CSV."""

import argparse
import sys
from contextlib import suppress

import clnn
from clnn.cli import options as shared
from clnn.cli import reading
from clnn.errors import InputError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("model", metavar="MODEL", help="a file from `clnn train -o` or clnn.save")
    add("data", metavar="DATA", help="the samples; a target column is ignored")
    add("-o", "--output", type=shared.output_file, metavar="CSV", help="default: standard output")
    add("--proba", action="store_true", help="add a column with each class's probability")
    shared.add_device(parser)
    reading.add_arguments(parser)


def run(options: argparse.Namespace) -> int:
    import pandas as pd
    import scipy.sparse

    from clnn.formats.dataset import Schema, numbered
    from clnn.formats.files import replacing
    from clnn.formats.spreadsheet import as_csv

    if any(shared.is_same_file(options.output, source) for source in (options.data, options.model)):
        raise InputError(f"-o {options.output} would overwrite an input.")
    model = clnn.load(options.model)
    if not hasattr(model, "predict"):
        raise InputError(f"{options.model} is a {type(model).__name__}, which does not predict.")
    model.device = options.device
    if options.proba and not hasattr(model, "predict_proba"):
        raise InputError(f"--proba needs a classifier, and {options.model} is a regressor.")
    dataset = clnn.read_dataset(options.data, False, like=model, **reading.arguments(options))
    for line in reading.repairs(dataset, options.data):
        print(line, file=sys.stderr)
    data = dataset.data
    named = list(getattr(model, "feature_names_in_", []))
    X = data.toarray() if named and scipy.sparse.issparse(data) else data
    X = pd.DataFrame(X, columns=named, copy=False) if named else X

    predicted = model.predict(X)
    table = pd.DataFrame(predicted.toarray() if scipy.sparse.issparse(predicted) else predicted)
    targets = list(Schema.of(model).targets)
    if len(targets) != table.shape[1] or all(name.isdecimal() for name in targets):
        suffixes = numbered(table.shape[1]) if table.shape[1] > 1 else [""]
        targets = [f"prediction{suffix}" for suffix in suffixes]
    table.columns = targets
    if options.proba:
        labels = targets if len(targets) > 1 else model.classes_
        for label, column in zip(labels, model.predict_proba(X).T, strict=False):
            table[f"p({label})"] = column

    if options.output:
        with replacing(options.output) as stream:
            stream.write(as_csv(table))
    else:
        with suppress(BrokenPipeError):  # the reader has all it wants, as with `| head`
            sys.stdout.buffer.write(as_csv(table))
    return 0
