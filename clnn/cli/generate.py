"""Write a RadiX-Net network with inputs and their categories, in the Graph Challenge's layout."""

import argparse
import math
import shutil
import sys
import tempfile
from pathlib import Path
from typing import Any

import clnn
from clnn.cli import challenge
from clnn.cli import options as shared
from clnn.errors import InputError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    challenge.add_network(parser)
    add = parser.add_argument
    add(
        "--images",
        "--mnist",
        metavar="IDX",
        help="square images, or a folder with MNIST's files (default: scikit-learn's digits)",
    )
    add("--count", type=shared.count, help="take only the first images")
    add("--seed", type=shared.seed, default=0, help="of the permutations (default: 0)")
    add("--no-truth", action="store_true", help="leave out the categories, which take the longest")
    add("--force", action="store_true", help="replace the network that is there, of any depth")
    shared.add_device(parser)


def run(options: argparse.Namespace) -> int:
    from clnn.formats.challenge import Layout, present

    neurons, depth = options.neurons, options.layers
    layout = Layout(Path(options.folder), neurons, depth)
    images = _images(options.images)[: options.count]
    names = [layout.inputs, layout.truth, *map(layout.layer, range(depth))]
    if not options.force and (found := next(filter(None, map(present, names)), None)):
        raise InputError(f"{found} is there already. Name another folder, or give --force.")
    layout.folder.mkdir(parents=True, exist_ok=True)
    # The files belong together, so the earlier ones stay until all the new ones are written.
    with tempfile.TemporaryDirectory(".part", ".clnn-", layout.folder) as drafts:
        categories = _write(Layout(Path(drafts), neurons, depth), images, options)
        moves = {layout.folder / p.relative_to(drafts): p for p in Path(drafts).rglob("*.tsv")}
        layout.layer(0).parent.mkdir(exist_ok=True)
        if options.force:  # deeper layers, and categories of any depth, belong to the old network
            layer_files = layout.layer(0).parent.glob(f"n{neurons}-l*.tsv*")
            truths = layout.folder.glob(f"neuron{neurons}-l*-categories.tsv*")
            for stale in sorted({*layer_files, *truths} - moves.keys()):
                stale.unlink()
                print(f"Removed {stale}")
        for target, draft in moves.items():
            shutil.move(draft, target)
    print(f"Wrote {depth} layers of {neurons} neurons and {len(images)} inputs to {layout.folder}")
    if categories is not None:
        print(f"Wrote {categories} categories to {layout.truth}")
    return 0


def _write(layout: Any, images: Any, options: argparse.Namespace) -> int | None:
    """Write the files, and return the number of categories if they are wanted."""
    import numpy as np
    from tqdm import tqdm

    from clnn.formats import radix_net
    from clnn.formats.challenge import BIASES, CAP, write_rows, write_truth
    from clnn.runtime.selection import get_devices

    neurons = layout.neurons
    device = None if options.no_truth else get_devices(options.device)
    layers = radix_net.RadixNet(neurons, layout.layers, options.seed)
    layout.layer(0).parent.mkdir()
    for number in tqdm(range(layout.layers), "Layers", unit="layer", file=sys.stderr):
        write_rows(layout.layer(number), [layers[number]])
    write_rows(layout.inputs, radix_net.inputs(images, neurons))
    if device is None:
        return None
    # By other kernels than `clnn challenge` takes, so that its check compares two methods.
    network = clnn.SparseNetwork(layers, BIASES[neurons], cap=CAP, device=device, variant="csc")
    categories, done = [], 0
    with tqdm(desc="Categories", total=len(images), unit="input", file=sys.stderr) as bar:
        for part in radix_net.inputs(images, neurons):
            categories.append(done + network.categories(part))
            done += part.shape[0]
            bar.update(part.shape[0])
    write_truth(layout.truth, np.concatenate(categories))
    return sum(map(len, categories))


def _images(source: str | None) -> Any:
    """Read square images of 0..255."""
    from sklearn.datasets import load_digits

    from clnn.formats.files import read_bytes
    from clnn.formats.idx import read_array

    if source is None:
        return load_digits().images * (255 / 16)
    path = Path(source)
    if path.is_dir():
        files = [p for p in sorted(path.glob("train-images*")) if p.is_file()]
        if not files:
            raise InputError(f"{path} has no file named train-images*. Name the idx file itself.")
        path = files[0]
    images = read_array(read_bytes(path), path)
    side = math.isqrt(images[0].size)
    if images.ndim < 2 or images.shape[1:] not in ((side, side), (side * side,)):
        raise InputError(f"{path} must hold square images; its shape is {images.shape}.")
    return images.reshape(-1, side, side)
