"""Products in bfloat16 against float64 products of the rounded operands, on any CPU."""

import copy
import shutil
import subprocess
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import clnn
from clnn.runtime import bfloat16
from clnn.runtime.device import with_family
from tests.helpers import ROOT, assert_close, blobs, flat, needs_lanes, needs_pocl, python


def able(**limits):
    return replace(with_family(clnn.get_device(), "cpu"), bfloat16=True, **limits)


def rounded(x):
    """To 8 significant bits, with ties to even."""
    fraction, exponent = np.frexp(np.asarray(x, np.float32).astype(float))
    return np.ldexp(np.rint(fraction * 256) / 256, exponent)


def check_product(device, m, n, depth, orders="CC"):
    random = np.random.default_rng(0)
    a, b = (
        np.asarray(random.normal(size=s), "f", o)
        for s, o in zip([(m, depth), (depth, n)], orders, strict=True)
    )
    assert_close(
        clnn.matmul(a, b, device=device, precision="bfloat16"), rounded(a) @ rounded(b), "f", 30
    )


@given(
    st.integers(64, 150),
    st.integers(64, 600),
    st.integers(64, 1100),
    st.sampled_from(["CC", "CF", "FC", "FF"]),
)
def test_a_product_rounds_its_operands_and_nothing_else(m, n, depth, orders):
    check_product(able(), m, n, depth, orders)


def test_ties_go_to_even_and_nan_stays():
    a = np.zeros((64, 64), "f")
    a[:4, 0] = 1 + 2.0**-8, 1 + 3 * 2.0**-8, -1 - 2.0**-8 - 2.0**-20, 3e38
    a.view("u4")[4:6, 0] = 0x7FFFFFFF, 0x7F800001
    product = clnn.matmul(a, np.eye(64, dtype="f"), device=able(), precision="bfloat16")
    np.testing.assert_array_equal(
        product[:6, 0], [1, 1 + 2.0**-6, -1 - 2.0**-7, rounded(3e38), np.nan, np.nan]
    )


@pytest.mark.parametrize(
    ("has_it", "side", "dtype", "rounds"),
    [
        (True, 64, "f", True),
        (False, 64, "f", False),
        (True, 63, "f", False),
        (True, 64, "d", False),
    ],
)
def test_it_is_a_permission_and_the_profile_says_what_ran(has_it, side, dtype, rounds):
    a, device = (
        np.random.default_rng(0).random((side, 200), dtype),
        replace(able(), bfloat16=has_it),
    )
    with clnn.profile() as profile:
        product = clnn.matmul(a, a.T, device=device, precision="bfloat16")
    assert np.array_equal(product, clnn.matmul(a, a.T, device=device)) != rounds
    assert profile.launches[0].bfloat16 == ("in bfloat16" in str(profile)) == rounds


def test_an_unknown_precision_is_refused():
    with pytest.raises(ValueError, match="precision must be 'float32' or 'bfloat16'; got 'bf16'"):
        clnn.matmul([1.0], [1.0], precision="bf16")
    with pytest.raises(ValueError, match="'precision' parameter"):
        clnn.MLPClassifier(precision="float16").fit(*blobs())


def one_step(start, X, Y, cut):
    """Return a tanh network's outputs and gradient. Its wide layers' operands are `cut`."""
    cuts = [cut if min(w.shape) >= 64 else np.asarray for w, _ in start]
    acts = [X.astype(float)]
    for (w, b), own in zip(start, cuts, strict=True):
        acts.append(np.tanh(z := own(acts[-1]) @ own(w.astype(float)) + b))
    delta, weights, biases = z - Y, [], []
    for (w, _), own, a in reversed(list(zip(start, cuts, acts, strict=False))):
        weights.insert(0, own(a).T @ own(delta) / len(X))
        biases.insert(0, delta.mean(axis=0))
        delta = own(delta) @ own(w.astype(float)).T * (1 - a**2)
    return z, flat((weights, biases))


def check_network(device, sizes, rows):
    random = np.random.default_rng(0)
    X, Y = (random.normal(size=(rows, n)).astype("f") for n in (sizes[0], sizes[-1]))
    shapes = pairwise(sizes)
    start = [
        ((random.normal(size=s) / s[0] ** 0.5).astype("f"), np.full(s[1], 0.1, "f")) for s in shapes
    ]
    model = clnn.MLPRegressor(
        hidden_layer_sizes=sizes[1:-1], activation="tanh", solver="sgd", momentum=0, alpha=0
    )
    model.set_params(learning_rate_init=1, batch_size=rows, max_iter=1, initial_weights=start)
    model.set_params(device=device, precision="bfloat16").fit(X, Y)
    step = flat(zip(*start, strict=True)) - flat(model)
    model.coefs_, model.intercepts_ = map(list, zip(*start, strict=True))
    found, wanted, exact = (
        (model.predict(X), step),
        *(one_step(start, X, Y, cut) for cut in (rounded, np.asarray)),
    )
    # Now and then a value in float32 rounds to the other side of its value in float64.
    for own, near, far in zip(found, wanted, exact, strict=True):
        assert np.linalg.norm(own - near) < 0.15 * np.linalg.norm(far - near)


@pytest.mark.parametrize(
    "limits",
    [{"compute_units": 1}, {"compute_units": 7}, {"vector_width": 8, "vector_registers": 16}],
    ids=str,
)
@pytest.mark.parametrize(
    ("sizes", "rows"),
    [((64, 64, 2), 64), ((131, 97, 70, 5, 3), 145), ((600, 200, 65), 77), ((70, 66, 67, 2), 700)],
)
def test_a_step_and_a_prediction(limits, sizes, rows):
    needs_lanes(device := able(**limits))
    check_network(device, sizes, rows)


def test_a_model_keeps_its_precision_and_saves_float32(tmp_path, same_rounding):
    X, y = blobs(300, 70)
    options = {"max_iter": 5, "random_state": 0, "device": able(), "early_stopping": True}
    model, exact = (
        clnn.MLPClassifier(64, precision=own, **options).fit(X, y)
        for own in ("bfloat16", "float32")
    )
    assert model.loss_curve_ != exact.loss_curve_
    np.testing.assert_allclose(model.validation_loss_curve_, exact.validation_loss_curve_, 0.01)
    chances = model.predict_proba(X)
    assert (
        0
        < abs(copy.copy(model).set_params(precision="float32").predict_proba(X) - chances).max()
        < 0.02
    )
    clnn.save(model.set_params(device=None), tmp_path / "model")
    loaded = clnn.load(tmp_path / "model").set_params(device=able())
    assert loaded.coefs_[0].dtype == np.float32 and (loaded.predict_proba(X) == chances).all()


@pytest.mark.parametrize(
    ("precision", "in_fit", "in_prediction"),
    [("auto", True, False), ("bfloat16", True, True), ("float32", False, False)],
)
def test_a_tabular_model_trains_in_it_by_default(precision, in_fit, in_prediction):
    X, y = blobs(300)
    model = clnn.TabularClassifier(
        n_estimators=2, hidden_layer_sizes=(64, 64), max_iter=5, batch_size=128
    )
    model.set_params(device=able(), precision=precision, random_state=0)
    for call, rounds in (
        (lambda: model.fit(X, y), in_fit),
        (lambda: model.predict(X), in_prediction),
    ):
        with clnn.profile() as profile:
            call()
        assert any(launch.bfloat16 for launch in profile.launches) == rounds
    assert model.score(X, y) > 0.9


WITH_TRAP = """
import ctypes, sys
import clnn
from clnn.runtime import bfloat16, program
from tests.network.test_bfloat16 import able, check_network, check_product
trap, start = ctypes.CDLL(sys.argv[1]), program.BuiltKernel.start
program.BuiltKernel.start = lambda *given: (trap.install(), start(*given))[1]  # over LLVM's handler
bfloat16._has_instruction = lambda *_: True
check_product(able(), 70, 65, 130)
check_network(able(), (67, 66, 65, 2), 70)
assert ctypes.c_long.in_dll(trap, "trapped").value > 50000
"""


def test_the_assembly_runs_where_the_instruction_is_trapped(tmp_path):
    needs_pocl()
    features = bfloat16._processor()
    if "avx512bw" not in features or "avx512_bf16" in features or not shutil.which("cc"):
        pytest.skip("needs a C compiler, and AVX-512 without its bfloat16")
    source, library = Path(ROOT, "tests/runtime/bfloat16_trap.c"), tmp_path / "trap.so"
    subprocess.run(["cc", "-O2", "-shared", "-fPIC", source, "-o", library, "-lm"], check=True)
    ran = python("-W", "ignore", "-c", WITH_TRAP, str(library))
    assert ran.returncode == 0, ran.stderr
