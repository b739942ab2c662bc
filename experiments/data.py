"""Find the public data. None of it is in the repository."""

import os
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse
from sklearn.feature_extraction.text import TfidfTransformer

import clnn
from clnn.datasets.dataset import Dataset
from clnn.formats import radix_net

_DEBIAN_FASHION = Path("/usr/share/datasets/fashion-mnist")


class Unavailable(Exception):
    """A measurement needs data or a peer that this machine lacks. The text says how to get it."""


def folder(name: str) -> Path | None:
    root = os.environ.get("CLNN_DATA")
    return Path(root, name) if root and Path(root, name).is_dir() else None


def table(name: str) -> Any:
    for home in filter(None, map(folder, ("tables", "more-tables"))):
        if (path := home / f"{name}.csv.gz").exists():
            return pd.read_csv(path)
    raise Unavailable(f"set CLNN_DATA to a folder with {name}.csv.gz in tables or more-tables")


def proben1(problem: str) -> Dataset:
    if (home := folder("proben1")) is None:
        raise Unavailable("set CLNN_DATA to a folder with proben1/*.dt")
    return clnn.read_dataset(home / f"{problem}.dt")


def part(dataset: Dataset, name: str) -> tuple[np.ndarray, np.ndarray]:
    """X in float32, and y, of one part of a file's own split."""
    assert dataset.split is not None and dataset.target is not None
    rows = dataset.split[name]
    return dataset.data[rows].astype(np.float32), dataset.target[rows]


def fashion_mnist(name: str) -> tuple[np.ndarray, np.ndarray]:
    """Pixels from 0 to 1 in float32, and labels, of ``"train"`` or ``"t10k"``."""
    path = (folder("fashion-mnist") or _DEBIAN_FASHION) / f"{name}-images-idx3-ubyte.gz"
    if not path.exists():
        raise Unavailable(
            "install Debian's dataset-fashion-mnist, or put its files in $CLNN_DATA/fashion-mnist"
        )
    dataset = clnn.read_dataset(path)
    return dataset.data / np.float32(255), np.asarray(dataset.target)


def newsgroups() -> list[tuple[Any, np.ndarray]]:
    """TF-IDF rows in float32, and labels, of the training set and of the test set."""
    if (home := folder("newsgroups")) is None:
        raise Unavailable("set CLNN_DATA to a folder with newsgroups")
    counts = {name: scipy.sparse.load_npz(home / f"{name}.npz") for name in ("train", "test")}
    weights = TfidfTransformer().fit(counts["train"])
    return [
        (weights.transform(X).astype(np.float32), np.load(home / f"{name}-labels.npy"))
        for name, X in counts.items()
    ]


def challenge() -> Path:
    if (home := folder("challenge")) is None:
        raise Unavailable("set CLNN_DATA to a folder with challenge/neuron1024")
    return home


def mnist_images() -> np.ndarray:
    """The 60000 training images, as 28 × 28 bytes."""
    if (home := folder("mnist")) is None:
        raise Unavailable("set CLNN_DATA to a folder with mnist/train-images-idx3-ubyte.gz")
    return clnn.read_dataset(home / "train-images-idx3-ubyte.gz").data.reshape(-1, 28, 28)


def mnist(name: str) -> tuple[np.ndarray, np.ndarray]:
    """Pixels from 0 to 1 in float32, and labels, of ``"train"`` or ``"t10k"``."""
    if (home := folder("mnist")) is None:
        raise Unavailable("set CLNN_DATA to a folder with mnist/train-images-idx3-ubyte.gz")
    dataset = clnn.read_dataset(home / f"{name}-images-idx3-ubyte.gz")
    return dataset.data / np.float32(255), np.asarray(dataset.target)


def challenge_inputs(neurons: int, count: int | None = None) -> Any:
    """What `clnn generate` makes of MNIST: a close stand-in for the official inputs."""
    return scipy.sparse.vstack(list(radix_net.inputs(mnist_images()[:count], neurons)), "csr")
