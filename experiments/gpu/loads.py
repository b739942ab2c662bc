"""Count the GPU kernels' loads from global memory for each multiply-add, in Oclgrind."""

import os
import re
import subprocess
import sys
import warnings
from collections.abc import Callable
from dataclasses import replace
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse

import clnn
from clnn.runtime.device import Device, with_family

_FOLDERS = ("/usr/lib/oclgrind", "/usr/lib", "/usr/lib64", "/usr/local/lib")


def find_oclgrind() -> Path | None:
    """The library for OCL_ICD_VENDORS."""
    libraries = (Path(folder, "liboclgrind-rt-icd.so") for folder in _FOLDERS)
    return next((library for library in libraries if library.exists()), None)


def _random(*shape: int) -> np.ndarray:
    return np.random.default_rng(0).random(shape, np.float32)


def _sparse(rows: int, columns: int, each: int) -> scipy.sparse.csr_array:
    return scipy.sparse.csr_array(
        scipy.sparse.random(rows, columns, each / columns, dtype="f4", random_state=0)
    )


def _weights(sizes: tuple[int, ...]) -> int:
    return sum(a * b for a, b in pairwise(sizes))


# Each does its work on a device, and gives the multiply-adds that the arithmetic needs.
def _product(device: Device) -> int:
    clnn.matmul(_random(256, 32), _random(32, 128), device=device)
    return 256 * 32 * 128


def _backprop(sizes: tuple[int, ...], batch: int, variant: str) -> Callable[[Device], int]:
    def work(device: Device) -> int:
        options: Any = {"batch_size": batch, "max_iter": 1, "variant": variant, "device": device}
        model = clnn.MLPRegressor(hidden_layer_sizes=sizes[1:-1], **options)
        model.fit(_random(128, sizes[0]), _random(128, sizes[-1]))
        return 128 * (3 * _weights(sizes) - _weights(sizes[:2]))

    return work


def _fitness(sizes: tuple[int, ...], variant: str) -> Callable[[Device], int]:
    def work(device: Device) -> int:
        X, Y = _random(512, sizes[0]), _random(512, sizes[-1])
        fitness = clnn.SwarmFitness(sizes, X, Y, device=device, variant=variant)
        fitness(_random(4, fitness.n_weights))
        return 4 * 512 * _weights(sizes)

    return work


def _machine(device: Device) -> int:
    clnn.BernoulliRBM(64, batch_size=64, n_iter=1, device=device).fit(_random(64, 64))
    return 7 * 64**3  # five products to learn, and two to measure the error


def _times_dense(width: int) -> Callable[[Device], int]:
    def work(device: Device) -> int:
        matrix = _sparse(128, 128, 32)
        clnn.sparse.matmul(matrix, _random(128, width), device=device)
        return int(matrix.nnz * width)

    return work


def _times_sparse(each: int) -> Callable[[Device], int]:
    def work(device: Device) -> int:
        matrix = _sparse(64, 64, each)
        clnn.sparse.matmul(matrix, matrix, device=device)
        return int(np.diff(matrix.indptr)[matrix.indices].sum())

    return work


def _layers(device: Device) -> int:
    network = clnn.SparseNetwork([_sparse(64, 64, 32)] * 4, 0, cap=1, device=device)
    network.categories(_random(128, 64))
    return 128 * network.nnz


WORK: dict[str, Callable[[Device], int]] = {
    "Dense product": _product,
    "Backprop, gemm": _backprop((64, 64, 8), 128, "gemm"),
    "Backprop, fused": _backprop((21, 16, 8, 3), 32, "fused"),
    "Swarm fitness, 9-15-6-1, auto": _fitness((9, 15, 6, 1), "auto"),
    "Swarm fitness, 9-15-6-1, local": _fitness((9, 15, 6, 1), "local"),
    "Swarm fitness, 9-15-6-1, private": _fitness((9, 15, 6, 1), "private"),
    "Swarm fitness, 9-64-1, auto": _fitness((9, 64, 1), "auto"),
    "RBM": _machine,
    "Sparse layers": _layers,
    "Sparse × dense, 64 columns": _times_dense(64),
    "Sparse × vector": _times_dense(1),
    "Sparse × sparse, 5 entries a row": _times_sparse(5),
    "Sparse × sparse, 16 entries a row": _times_sparse(16),
}


def main() -> None:
    if (library := find_oclgrind()) is None:
        sys.exit("This needs Oclgrind: install oclgrind.")
    environment = os.environ | {
        "OCL_ICD_VENDORS": str(library),
        "OCLGRIND_INST_COUNTS": "1",
        "OCLGRIND_BUILD_OPTIONS": "-Drestrict=",
        "PYOPENCL_NO_CACHE": "1",
    }
    print("| Work | Global loads | Their words | Local loads |\n|---|---|---|---|")
    for name in sys.argv[1:] or WORK:
        command = [
            sys.executable,
            "-c",
            f"from experiments.gpu import loads; loads.simulate({name!r})",
        ]
        text = subprocess.check_output(command, env=environment, text=True).replace(",", "")
        (needed,) = map(int, re.findall(r"needed (\d+)", text))
        outer, inner = (
            np.array(re.findall(rf"(\d+) - load {space} \((\d+) bytes", text), int).reshape(-1, 2)
            for space in ("global", "local")
        )
        shares = np.array([outer[:, 0].sum(), outer[:, 1].sum() / 4, inner[:, 0].sum()]) / needed
        print(f"| {name} | {' | '.join(f'{share:.2f}' for share in shares)} |", flush=True)


def simulate(name: str) -> None:
    """As a card of one unit, so that small work is planned as large work is on a real one."""
    warnings.simplefilter("ignore")
    device = with_family(clnn.get_device("oclgrind"), "gpu")
    print("needed", WORK[name](replace(device, compute_units=1, shares_memory=False)))


if __name__ == "__main__":
    main()
