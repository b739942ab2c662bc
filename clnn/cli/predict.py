"""Write a saved model's predictions for a file as CSV."""

import argparse
import sys
from typing import Any

import clnn
from clnn.cli import options as shared
from clnn.cli import reading, streams
from clnn.cli.options import Model
from clnn.errors import InputError, warn


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("model", metavar="MODEL", help="a file from `clnn train -o` or clnn.save")
    add("data", metavar="DATA", help="the samples; a target column is ignored")
    add("-o", "--output", type=shared.output_file, metavar="CSV", help="default: standard output")
    add("--proba", action="store_true", help="add a column with each class's probability")
    add("--keep", action="append", metavar="COLUMN", help="copy it to the output; may repeat")
    shared.add_device(parser)
    reading.add_arguments(parser)


def run(options: argparse.Namespace) -> int:
    import pandas as pd
    import scipy.sparse

    from clnn.datasets.dataset import schema_of
    from clnn.formats.files import replacing
    from clnn.formats.spreadsheet import as_csv
    from clnn.formats.table import numbered

    model = load_predictor(options, "-o", options.output)
    if options.proba and not hasattr(model, "predict_proba"):
        raise InputError(f"--proba needs a classifier, and {options.model} is a regressor.")
    dataset = clnn.read_dataset(
        options.data, False, like=model, keep=options.keep, **reading.arguments(options)
    )
    for line in reading.repairs(dataset, options.data):
        print(line, file=sys.stderr)
    X = inputs_for(model, dataset)

    predicted = model.predict(X)
    table = pd.DataFrame(predicted.toarray() if scipy.sparse.issparse(predicted) else predicted)
    schema = schema_of(model)
    targets = [] if schema.is_inferred else list(schema.targets)  # its y may have been another
    if len(targets) != table.shape[1] or all(name.isdecimal() for name in targets):
        suffixes = numbered(table.shape[1]) if table.shape[1] > 1 else [""]
        targets = [f"prediction{suffix}" for suffix in suffixes]
    table.columns = targets
    if options.proba:
        labels = targets if len(targets) > 1 else model.classes_
        for label, column in zip(labels, model.predict_proba(X).T, strict=False):
            table[f"p({label})"] = column
    if options.keep:
        kept = dataset.kept
        table.columns = [f"predicted {name}" if name in kept else name for name in table]
        table = pd.concat([kept, table], axis=1)

    if options.output:
        with replacing(options.output) as stream:
            stream.write(as_csv(table))
    else:
        streams.write_bytes(as_csv(table))
    return 0


def load_predictor(options: argparse.Namespace, flag: str, output: str | None) -> Any:
    """Open the model, unless the `output` that `flag` names is one of the command's inputs."""
    if any(shared.is_same_file(output, source) for source in (options.data, options.model)):
        raise InputError(f"{flag} {output} would overwrite an input.")
    model = clnn.load(options.model)
    if not hasattr(model, "predict"):
        raise InputError(f"{options.model} is a {type(model).__name__}, which does not predict.")
    model.device = options.device
    _suit_dtype_to_device(model)
    return model


def _suit_dtype_to_device(model: Model) -> None:
    """Let a float64 model predict on a machine that has no float64."""
    import numpy as np

    from clnn.runtime.device import computes_in
    from clnn.runtime.selection import get_devices

    dtype = np.dtype(model.dtype)
    device = get_devices(model.device, dtype)[0]
    if not computes_in(device, dtype) and hasattr(model, "set_params"):
        warn(f"{device.name} has no float64, so the model computes in float32.")
        model.set_params(dtype="float32")


def inputs_for(model: Model, dataset: Any) -> Any:
    """Give the features the names that the model knows them by."""
    import pandas as pd
    import scipy.sparse

    data, names = dataset.data, list(getattr(model, "feature_names_in_", []))
    if not names:
        return data
    if dataset.schema.is_raw:
        return data.set_axis(names, axis=1)
    dense = data.toarray() if scipy.sparse.issparse(data) else data
    return pd.DataFrame(dense, columns=names, copy=False)
