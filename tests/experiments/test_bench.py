"""The benchmark's results file, and its peers' answers."""

import json
import sys
from types import SimpleNamespace

import numpy as np
import scipy.sparse

import clnn
from experiments import matrices
from experiments.baselines import networks, products, sparse
from experiments.bench import __main__ as bench
from experiments.bench import chart
from experiments.bench.row import speed_ratio
from experiments.data import Unavailable
from experiments.harness.timing import Timing
from tests.helpers import ROOT, described


def test_a_failure_or_ctrl_c_loses_no_row(monkeypatch, tmp_path):
    def ending_in(error):
        def rows():
            seconds = {"clnn": 1, "slow": 8, "quick": 3}
            yield speed_ratio("Work", {name: Timing([s]) for name, s in seconds.items()}, 2, 4)
            raise error

        return rows

    errors = Unavailable("no data"), ValueError("wrong"), KeyboardInterrupt(), ValueError()
    monkeypatch.setattr(bench, "BENCHMARKS", dict(zip("abcd", map(ending_in, errors), strict=True)))
    monkeypatch.setitem(sys.modules, "torch", None)
    assert bench.main(["--out", str(tmp_path / "out.json")]) == 1
    saved = json.loads((tmp_path / "out.json").read_text())
    assert [(row["value"], row["verdict"]) for row in saved["rows"]] == [(3, "bar met")] * 3
    assert saved["rows"][0]["detail"] == "1 s; quick 3 s, slow 8 s"
    assert saved["skipped"] == {"a": "no data"}
    assert saved["failed"] == {"b": "ValueError: wrong", "c": "interrupted", "d": "interrupted"}


class OnCard(np.ndarray):
    def get(self):
        return np.asarray(self)


class SparseOnCard(scipy.sparse.csr_matrix):
    """Like CuPy's, it comes back only through `get`."""

    def get(self):
        return scipy.sparse.csr_matrix(self)

    @property
    def T(self):
        return SparseOnCard(super().T)

    def __matmul__(self, other):
        product = self.get() @ other
        return SparseOnCard(product) if scipy.sparse.issparse(product) else product.view(OnCard)


def test_cupy_is_a_peer_on_a_gpu_only(monkeypatch):
    """With NumPy and SciPy in its place, this checks the peers' own steps and not CuPy."""
    cupy = SimpleNamespace(zeros=np.zeros, asarray=lambda a: a.view(OnCard))
    modules = {"cupy": cupy, "cupyx.scipy.sparse": SimpleNamespace(csr_matrix=SparseOnCard)}
    for name, module in (modules | dict.fromkeys(("torch", "graphblas", "sparse_dot_mkl"))).items():
        monkeypatch.setitem(sys.modules, name, module)
    monkeypatch.setattr(products, "find_clblast", lambda: None)
    monkeypatch.setattr(clnn, "get_device", lambda: described(kind="cpu"))
    assert list(products.contenders()) == ["NumPy"]

    monkeypatch.setattr(clnn, "get_device", described)
    a, b = matrices.signed_layer(32, 4, 0).tocsr(), np.arange(96, dtype="f").reshape(32, 3)
    assert np.array_equal(products.contenders()["CuPy"](b.T, b), b.T @ b)
    for operation, operands in (("transpose", [a]), ("square", [a]), ("times_dense", [a, b])):
        peers = sparse.contenders(operation, *operands)
        assert abs(peers["CuPy"]() - peers["SciPy"]()).max() == 0
    samples = scipy.sparse.random(40, 32, 0.05, "csr", "f", random_state=0)
    found, expected = (f([a, a], -0.1, 2)(samples) for f in (networks.cupy, networks.scipy_sparse))
    assert 0 < len(expected) < 40 and np.array_equal(found, expected)


def test_each_headline_is_the_geometric_mean_of_its_whole_set():
    (path,) = (ROOT / "plots").glob("bench-*cores.json")
    sets = chart.ratios(results := json.loads(path.read_text()))
    assert list(map(len, sets.values())) == [7, 4, 10, 3, 2, 7, 2, 6, 6, 6, 13, 13]
    (plot,) = chart.figure(results).axes
    for bar, line, values in zip(plot.patches, plot.lines, sets.values(), strict=False):
        assert np.isclose(bar.get_x() + bar.get_width(), np.exp(np.log(values).mean()))
        assert list(line.get_xdata()) == [min(values), max(values)]
