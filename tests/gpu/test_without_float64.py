"""A laptop's GPU, which has no float64: beside a CPU that has, and alone."""

import pickle
from dataclasses import replace

import numpy as np
import pytest
import scipy.sparse
from sklearn import neural_network

import clnn
from clnn.cli import main
from clnn.runtime import contexts, costs, discovery
from clnn.runtime.device import with_family
from tests.helpers import assert_close, blobs, needs

X, Y = blobs(40)
A = scipy.sparse.csr_array(X * (X > 0))
SMALL = {"max_iter": 2, "random_state": 0, "dtype": "float64"}


def install(monkeypatch, with_cpu):
    """The real device plays both. No work counts as small, so that each call has to choose."""
    needs("float64")
    real = clnn.get_device()
    own = replace(discovery.discover()[real.index], in_thread=None, in_place=False)
    gpu = replace(with_family(real, "gpu"), index=0, name="Laptop GPU", kind="gpu", fp64=False)
    listed = [gpu, replace(real, index=1, kind="cpu")][: 1 + with_cpu]
    context = contexts.context_of(real)
    monkeypatch.setattr(discovery, "_found", [replace(own, device=device) for device in listed])
    monkeypatch.setattr(contexts, "_contexts", {0: context, 1: context})
    monkeypatch.setattr(costs, "_host_cpu", lambda *_: None)
    for name in ("CLNN_DEVICE", "PYOPENCL_CTX", "CLNN_KERNELS"):
        monkeypatch.delenv(name, raising=False)


CALLS = {
    "matmul": lambda: assert_close(clnn.matmul(X, X.T), X @ X.T, "float64", 20),
    "integers": lambda: assert_close(clnn.matmul(Y, Y), Y @ Y, "float64", 0),
    "resident": lambda: assert_close((clnn.to_device(X) @ X.T).get(), X @ X.T, "float64", 20),
    "sparse": lambda: assert_close(
        clnn.sparse.matmul(A, A.T).toarray(), (A @ A.T).toarray(), "float64", 20
    ),
    "resident sparse": lambda: assert_close(clnn.to_device(A) @ X[0], A @ X[0], "float64", 20),
    "perceptron": lambda: clnn.MLPClassifier(**SMALL).fit(X, Y).predict(X),
    "machine": lambda: clnn.BernoulliRBM(3, n_iter=1, dtype="float64").fit_transform(X > 0),
    "swarm": lambda: clnn.SwarmFitness((7, 1), X, Y, dtype="float64")(np.zeros(8)),
    "network": lambda: clnn.SparseNetwork([np.eye(7)], 0, dtype="float64").forward(X),
}


@pytest.mark.parametrize("name", CALLS)
def test_float64_goes_to_the_cpu(monkeypatch, name):
    install(monkeypatch, with_cpu=True)
    with clnn.profile() as recorded:
        CALLS[name]()
    assert {launch.device.index for launch in recorded.launches} == {1}


def test_float32_stays_on_the_gpu_and_a_named_device_holds(monkeypatch):
    install(monkeypatch, with_cpu=True)
    assert clnn.to_device(X.astype("f")).device.name == "Laptop GPU"
    with pytest.raises(ValueError, match=r"no float64.*dtype to float32"):
        clnn.MLPClassifier(device="gpu", **SMALL).fit(X, Y)


def test_the_command_line_trains_and_resumes_on_the_cpu(monkeypatch, tmp_path, capsys):
    install(monkeypatch, with_cpu=True)
    monkeypatch.chdir(tmp_path)
    np.savetxt("data.csv", np.column_stack([X, Y]), "%g", ",")
    for options in (
        ["--dtype", "float64", "--checkpoint", "c"],
        ["--resume", "c", "--epochs", "3"],
    ):
        assert main(["train", "data.csv", "--epochs", "2", *options]) == 0
        assert "Laptop GPU" not in capsys.readouterr().out


def test_alone_a_product_names_its_casts(monkeypatch):
    install(monkeypatch, with_cpu=False)
    single = X.astype("f")
    for product, a, b, casts in (
        (clnn.matmul, X, X.T, "a.astype(np.float32) and b.astype(np.float32)"),
        (clnn.matmul, single, [1.0] * 7, "np.float32(b)"),
        (clnn.matmul, clnn.to_device(X), single.T, "clnn.to_device(a.get().astype(np.float32))"),
        (clnn.sparse.matmul, A.astype(int), single.T, "A.astype(np.float32)"),
        (clnn.sparse.matmul, A.astype("f"), A.T * 1j, "B.astype(np.complex64)"),
    ):
        with pytest.raises(ValueError, match="no float64") as raised:
            product(a, b)
        assert f"Pass {casts}, or" in str(raised.value)


def test_alone_the_command_names_its_option(monkeypatch, tmp_path, capsys):
    install(monkeypatch, with_cpu=False)
    monkeypatch.chdir(tmp_path)
    scipy.sparse.save_npz("a.npz", A.T @ A)
    assert main(command := ["multiply", "a.npz", "a.npz", "-o", "c.npz"]) == 1
    assert "Add --float32" in capsys.readouterr().err
    assert main([*command, "--float32"]) == 0


@pytest.mark.parametrize(("with_cpu", "dtype"), [(True, "float64"), (False, "float32")])
def test_from_sklearn_takes_a_dtype_that_runs(monkeypatch, with_cpu, dtype):
    install(monkeypatch, with_cpu)
    theirs = neural_network.MLPClassifier(max_iter=2, random_state=0).fit(X, Y)
    ours = clnn.from_sklearn(theirs)
    assert ours.dtype == dtype
    assert_close(ours.predict_proba(X), theirs.predict_proba(X), dtype, 50)


def test_alone_a_float64_model_predicts_once_it_is_changed_as_told(monkeypatch):
    needs("float64")
    expected = (model := clnn.MLPClassifier(**SMALL).fit(X, Y)).predict_proba(X)
    install(monkeypatch, with_cpu=False)
    model = pickle.loads(pickle.dumps(model))
    with pytest.raises(ValueError, match="Set the model's dtype to float32"):
        model.predict_proba(X)
    assert_close(model.set_params(dtype="float32").predict_proba(X), expected, "float32", 50)


@pytest.mark.parametrize("kind", ["mlp", "tabular"])
def test_alone_the_commands_use_a_float64_model(monkeypatch, tmp_path, capsys, kind):
    needs("float64")
    monkeypatch.chdir(tmp_path)
    np.savetxt("data.csv", np.column_stack([X, Y]), "%g", ",")
    train = ["train", "data.csv", "--model", kind, "--epochs", "2", "--dtype", "float64", "-o", "m"]
    assert main([*train, "--seed", "0"]) == 0
    assert main(["predict", "m", "data.csv", "-o", "expected.csv"]) == 0
    install(monkeypatch, with_cpu=False)
    assert main(["predict", "m", "data.csv", "-o", "found.csv"]) == 0
    assert "so the model computes in float32" in capsys.readouterr().err
    assert (tmp_path / "found.csv").read_text() == (tmp_path / "expected.csv").read_text()
    assert main(train) == 1
    assert "Start a new run with --dtype float32" in capsys.readouterr().err


def test_operands_that_their_dtypes_have_parted_are_told_so(monkeypatch):
    install(monkeypatch, with_cpu=True)
    with pytest.raises(ValueError, match="Only one of them has float64"):
        clnn.to_device(X) @ clnn.to_device(X.T.astype("f"))
