"""Import the libraries that the toolkit is measured against."""

import contextlib
import logging
import os
import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import clnn
from experiments.data import Unavailable


def import_torch() -> Any:
    try:
        import torch
    except ImportError as error:
        raise Unavailable("install the `bench` extra, for PyTorch") from error
    torch.set_flush_denormal(True)
    return torch


def torch_device() -> Any:
    """PyTorch's own GPU, if clnn runs on one and this build of PyTorch has one; else the CPU."""
    torch, on_gpu = import_torch(), clnn.get_device().kind != "cpu"
    found = torch.accelerator.current_accelerator(check_available=True) if on_gpu else None
    return found or torch.device("cpu")


def import_jax() -> Any:
    try:
        import jax
    except ImportError as error:
        raise Unavailable("install the `bench` extra, for JAX") from error
    return jax


def import_cupy() -> Any:
    """It is a peer only for a GPU."""
    if clnn.get_device().kind == "cpu":
        raise Unavailable("CuPy runs on a GPU, and clnn is on a CPU")
    try:
        import cupy

        cupy.zeros(1)
    except (ImportError, RuntimeError) as error:
        raise Unavailable(f"install CuPy for this card ({error})") from error
    return cupy


@contextlib.contextmanager
def using_pyswarms() -> Iterator[Any]:
    """pyswarms takes over logging and writes report.log wherever it runs; this undoes both."""
    root = logging.getLogger()
    handlers, level = root.handlers[:], root.level
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        try:
            import pyswarms
        except ImportError as error:
            raise Unavailable("install the `bench` extra, for pyswarms") from error
        try:
            yield pyswarms
        finally:
            root.handlers[:] = handlers
            root.setLevel(level)


def import_topn() -> Any:
    try:
        from sparse_dot_topn import sp_matmul_topn
    except ImportError as error:
        raise Unavailable("install the `bench` extra, for sparse_dot_topn") from error
    return sp_matmul_topn


def import_numexpr() -> Any:
    try:
        import numexpr
    except ImportError as error:
        raise Unavailable("install the `bench` extra, for numexpr") from error
    return numexpr


def import_catboost() -> Any:
    try:
        import catboost
    except ImportError as error:
        raise Unavailable("install the `bench` extra, for CatBoost") from error
    return catboost


def import_graphblas() -> Any:
    try:
        import graphblas
    except ImportError as error:
        raise Unavailable("install the `bench` extra, for python-graphblas") from error
    return graphblas


def import_mkl() -> Any:
    """sparse-dot-mkl does not look for MKL where pip puts it."""
    for library in Path(sys.prefix, "lib").glob("libmkl_rt.so*"):
        os.environ.setdefault("MKL_RT", str(library))
    try:
        import sparse_dot_mkl
    except ImportError as error:
        raise Unavailable("install the `bench` extra, for MKL on x86-64") from error
    return sparse_dot_mkl


def onnx_predictor(model: Any, X: Any) -> Callable[[Any], Any]:
    """Return ONNX Runtime's `predict` for a classifier of scikit-learn's, on one thread."""
    try:
        import onnxruntime
        import skl2onnx
    except ImportError as error:
        raise Unavailable("install the `bench` extra, for ONNX Runtime") from error
    graph = skl2onnx.to_onnx(model, X[:1], options={"zipmap": False})
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1  # which is the quickest for one row
    session = onnxruntime.InferenceSession(graph.SerializeToString(), options)
    return lambda rows: session.run(["label"], {"X": rows})[0]
