"""Run a Graph Challenge network, and check its categories."""

import argparse
import json
import sys
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import clnn
from clnn.cli import options as shared
from clnn.errors import InputError


def add_network(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("folder", metavar="DIR", help="has neuronN/nN-lK.tsv and sparse-images-N.tsv")
    add("--neurons", type=int, choices=(1024, 4096, 16384, 65536), required=True)
    add("--layers", type=shared.count, required=True)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_network(parser)
    add = parser.add_argument
    add("--inputs", metavar="FILE", help="triplets or Matrix Market (default: the folder's)")
    add("--truth", metavar="FILE", help="row numbers or Matrix Market (default: the folder's)")
    add("--variant", choices=("auto", "csc", "tiled"), default="auto")
    add("--json", action="store_true", help="print one object instead of text")
    shared.add_device(parser)
    shared.add_mpi(parser)


def run(options: argparse.Namespace) -> int:
    import numpy as np
    from tqdm import tqdm

    from clnn.formats import challenge

    neurons, ranks = options.neurons, options.ranks
    devices = ranks.devices(options.device, "float32")
    names = ", ".join(dict.fromkeys(device.name for own in ranks.gather(devices) for device in own))
    layout = challenge.Layout(Path(options.folder), neurons, options.layers)
    files = layout.layer_files()
    shares, count, truth_file, truth = ([], 0, None, None) if ranks.rank else _read(options, layout)
    inputs = ranks.scatter(shares)
    del shares

    bars = {"file": sys.stderr, "disable": options.json, "leave": False}
    bias = challenge.BIASES[neurons]
    given = {"cap": challenge.CAP, "device": devices, "variant": options.variant, "widths": neurons}
    with tqdm(desc="Reading", total=len(files), unit="layer", **bars) as bar:
        network = clnn.SparseNetwork(_Counted(files, bar), bias, comm=ranks.comm, **given)
    # A few layers and inputs have the kernels built before the clock starts.
    clnn.SparseNetwork(files[:8], bias, **given | {"device": devices[0]}).categories(inputs[:256])
    ranks.gather(None)  # so that the clock starts for all at once
    shape = "{desc}: {percentage:3.0f}%|{bar}| {elapsed}"
    with tqdm(desc="Running", total=1.0, bar_format=shape, **bars) as bar:
        start = time.perf_counter()
        categories = network.categories(inputs, progress=lambda done: bar.update(done - bar.n))
        seconds = time.perf_counter() - start

    report = {
        "device": names,
        "ranks": ranks.size,
        "neurons": neurons,
        "layers": options.layers,
        "inputs": count,
        "edges": network.nnz,
        "seconds": seconds,
        "edges_per_second": count * network.nnz / seconds,
        "categories": len(categories),
        "match": None if truth is None else np.array_equal(categories, truth),
    }
    print(json.dumps(report) if options.json else _text(report, truth_file))
    if truth is None or report["match"]:
        return 0
    lost, extra = np.setdiff1d(truth, categories), np.setdiff1d(categories, truth)
    print(
        f"clnn: the categories differ from {truth_file}: {_some(lost)} missing and "
        f"{_some(extra)} unexpected.",
        file=sys.stderr,
    )
    return 1


def _read(options: argparse.Namespace, layout: Any) -> tuple[list[Any], int, Any, Any]:
    """Read each rank's share of the inputs, their count, and the file of categories."""
    from clnn.formats import challenge
    from clnn.parallel.rows import even_shares
    from clnn.runtime.samples import rows_of

    own_inputs = str(challenge.present(layout.inputs) or layout.inputs)
    inputs_file = options.inputs or own_inputs
    own = shared.is_same_file(inputs_file, own_inputs)  # else the folder's categories say nothing
    truth_file = options.truth or (challenge.present(layout.truth) if own else None)
    truth = None if truth_file is None else challenge.read_truth(truth_file)
    if not options.inputs and not Path(own_inputs).exists():
        raise InputError(f"There is no {own_inputs}. Name the inputs with --inputs.")
    inputs = challenge.read_inputs(inputs_file, layout.neurons)
    shares = [rows_of(inputs, rows.start, rows.stop) for rows in even_shares(options.ranks, inputs)]
    return shares, inputs.shape[0], truth_file, truth


class _Counted(Sequence[Path]):
    """Files that move a progress bar as they are asked for."""

    def __init__(self, files: list[Path], bar: Any) -> None:
        self._files, self._bar = files, bar

    def __len__(self) -> int:
        return len(self._files)

    def __getitem__(self, number: Any) -> Any:
        self._bar.update(number + 1 - self._bar.n)
        return self._files[number]


def _text(report: dict[str, Any], truth_file: Any) -> str:
    verdicts = {
        None: "not checked: there is no truth file for these inputs",
        True: f"which match {truth_file}",
        False: f"which DO NOT match {truth_file}",
    }
    return (
        "{inputs} inputs through {layers} layers of {neurons} neurons, on {device}"
        + ", in {ranks} ranks" * (report["ranks"] > 1)
        + "\n{seconds:.3f} s, {edges_per_second:.3g} edges per second\n"
        "{categories} categories, "
    ).format_map(report) + verdicts[report["match"]]


def _some(rows: Any) -> str:
    listed = ", ".join(str(row + 1) for row in rows[:5]) + ", …" * (len(rows) > 5)
    return f"{len(rows)} ({listed})" if len(rows) else "0"
