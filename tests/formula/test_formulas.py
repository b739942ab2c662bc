"""What is derived from a formula, evaluated by NumPy. Its kernels are tested elsewhere."""

import math
import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import special

import clnn
from clnn.formats.onnx_graph import Graph
from clnn.formula.onnx_form import exported
from clnn.formula.operations import OPERATIONS, function_named
from clnn.formula.text import Formula, formula_of
from clnn.network.activations import ACTIVATIONS, derived
from clnn.network.losses import needs_own_units

_INTEGER = {"left_shift", "right_shift", "copy", "where", "invert"}


def of_one(name):
    """An operation as a function of one number in 0.1..0.9, inside every domain."""
    function = function_named(name)
    if name == "arccosh":
        return lambda x: function(x + 1)
    if "bitwise" in name:
        return lambda x: function(x > 0.3, x < 0.6) * x
    if function.nin == 1:
        return lambda x: function(x) * x
    return lambda x: function(x * x + 0.2, 0.75 - x) * x + function(0.53, x) + 1.0 * function(x, 2)


EACH = {name: of_one(name) for name in OPERATIONS.keys() - _INTEGER}
EACH |= {"invert": lambda x: ~(x > 0.5) * x, "astype": lambda x: (9 * x).astype(int) * x}
EACH |= {"truths": lambda x: ((x > 0.2) + (x > 0.5)) * x, "constant": lambda x: 2}


def value_and_slope(function, x):
    """Every step is rounded to the type of x, as in a kernel."""
    own = derived(function if isinstance(function, str) else formula_of(function, 1))

    def apply(name, operands):
        result = np.asarray(function_named(name)(*operands))
        return result if result.dtype == bool else result.astype(x.dtype)

    with np.errstate(all="ignore"):
        value = own.value.replay([x], apply)
        return value, np.broadcast_to(own.slope.replay([x, value], apply), x.shape)


@pytest.mark.parametrize("name", sorted(EACH))
def test_each_slope_by_finite_differences(name):
    x, function = np.linspace(0.1013, 0.8913, 23), EACH[name]
    value, slope = value_and_slope(function, x)
    np.testing.assert_allclose(value, function(x), 1e-12)
    differences = (function(x + 1e-7) - function(x - 1e-7)) / 2e-7
    np.testing.assert_allclose(slope, np.broadcast_to(differences, x.shape), 1e-5, 1e-6)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_each_onnx_form(dtype):
    runtime, graph = pytest.importorskip("onnxruntime"), Graph()
    x, source = np.linspace(0.1013, 0.8913, 23, dtype=dtype)[None], graph.input("x", dtype, 23)
    for name, function in EACH.items():
        graph.output(name, exported(derived(formula_of(function, 1)).value, source), ("rows", 23))
    session = runtime.InferenceSession(graph.proto("all", {}, "0").SerializeToString())
    for (name, function), found in zip(EACH.items(), session.run(None, {"x": x}), strict=True):
        assert found.dtype == dtype and found.shape == x.shape
        np.testing.assert_allclose(found, function(x.astype(float)), 1e-5, 1e-5, err_msg=name)


def softplus(x):
    return np.logaddexp(0, x)


def elu(x):
    return np.where(x > 0, x, np.expm1(x))


def mish_slope(x):
    return (t := np.tanh(softplus(x))) + x * (1 - t * t) * special.expit(x)


LOGISTIC = special.expit, lambda x: special.expit(x) * special.expit(-x)
SILU = lambda x: x * special.expit(x), lambda x: special.expit(x) * (1 + x * special.expit(-x))
# A naive form, with its true value and slope.
NAIVE = [
    (lambda x: 1 / (1 + np.exp(-x)), *LOGISTIC),
    (lambda x: np.exp(x) / (1 + np.exp(x)), *LOGISTIC),
    (lambda x: (1 + np.e**-x) ** -1, *LOGISTIC),
    (lambda x: x / (1 + np.exp(-x)), *SILU),
    (lambda x: x * special.expit(x), *SILU),
    (lambda x: np.log(1 + np.exp(x)), softplus, special.expit),
    (lambda x: np.log1p(np.exp(x)), softplus, special.expit),
    (softplus, softplus, special.expit),
    (lambda x: np.maximum(x, 0) + np.log1p(np.exp(-abs(x))), softplus, special.expit),
    (lambda x: np.log(np.cosh(x)), lambda x: np.logaddexp(x, -x) - np.log(2), np.tanh),
    (lambda x: np.sinh(x) / np.cosh(x), np.tanh, lambda x: 1 - np.tanh(x) ** 2),
    (lambda x: np.expm1(2 * x) / (np.exp(2 * x) + 1), np.tanh, lambda x: 1 - np.tanh(x) ** 2),
    (lambda x: x * np.tanh(np.log(1 + np.exp(x))), lambda x: x * np.tanh(softplus(x)), mish_slope),
    (lambda x: np.where(x > 0, x, np.exp(x) - 1), None, lambda x: np.exp(np.minimum(x, 0))),
    (lambda x: (x > 0) * x + (x <= 0) * (np.exp(x) - 1), elu, lambda x: np.exp(np.minimum(x, 0))),
    (lambda x: np.exp(-np.exp(-x)), None, lambda x: np.exp(-x - np.exp(-x))),
    (lambda x: np.minimum(np.exp(x), 6), None, lambda x: np.where(x < 1.79, np.exp(x), 0)),
    (lambda x: np.maximum(x, 0) ** 0.5, None, lambda x: np.where(x > 0, 0.5 / np.sqrt(x), 0)),
    (lambda x: np.sqrt(x**2), None, np.sign),
]


@pytest.mark.parametrize(("function", "true_value", "true_slope"), NAIVE)
def test_large_arguments_and_zero(function, true_value, true_slope):
    x = np.array([0, 1e-3, 0.7, 15, 50, 89, 100, 800, 1e4, 1e15])
    x = np.hstack([x, -x]).astype(np.float32)
    value, slope = value_and_slope(function, x)
    with np.errstate(all="ignore"):
        wanted = (true_value or function)(x.astype(float)), true_slope(x.astype(float))
    np.testing.assert_allclose(value, wanted[0], 1e-5, 1e-6, equal_nan=False)
    np.testing.assert_allclose(slope, wanted[1], 1e-4, 1e-6, equal_nan=False)


@pytest.mark.parametrize(
    ("function", "slopes"),
    [
        (lambda x: np.maximum(0, x), [0, 0.5, 1]),
        (lambda x: np.maximum(x, 0) + np.minimum(x, 0), [1, 1, 1]),
        (lambda x: np.clip(x, -1, 1), [0.5, 1, 0.5]),
        (lambda x: x.clip(min=0) ** 2, [0, 0, 2]),
        (abs, [-1, 0, 1]),
        (lambda x: np.sign(x) * abs(x) ** 0.5, [0.5, 0, 0.5]),
        (lambda x: np.where(x > 0, x, np.zeros_like(x)), [0, 0, 1]),
        ("relu", [0, 0, 1]),
        ("leaky_relu", [0.01, 0.01, 1]),
    ],
)
def test_kinks(function, slopes):
    np.testing.assert_allclose(value_and_slope(function, np.array([-1.0, 0, 1]))[1], slopes)


def test_only_some_activations_must_keep_their_slope():
    assert {n for n in ACTIVATIONS if derived(n).stores_slope} == {"softsign", "silu", "gelu"}


SMOOTH = st.recursive(
    st.sampled_from([lambda x: x, lambda x: 0.5 * x + 0.3, lambda x: np.exp(-x), np.cosh, np.sinh]),
    lambda parts: st.builds(
        lambda join, f, g: lambda x: join(f(x), g(x)),
        st.sampled_from(
            [
                *(np.add, np.subtract, np.multiply, np.logaddexp),
                lambda a, b: a / (1 + b**2),
                lambda a, b: np.log(abs(a) + np.exp(np.tanh(b))),
                lambda a, b: np.log1p(a * a) - np.sqrt(np.square(b) + 1),
            ]
        ),
        parts,
        parts,
    ),
    max_leaves=6,
)


@given(SMOOTH)
def test_any_formula_keeps_its_values_and_has_their_slope(function):
    x = np.linspace(-1.1, 1.3, 9)
    value, slope = value_and_slope(function, x)
    np.testing.assert_allclose(value, function(x), 1e-9, 1e-9)
    np.testing.assert_allclose(slope, (function(x + 1e-6) - function(x - 1e-6)) / 2e-6, 1e-5, 1e-5)
    again = pickle.loads(pickle.dumps(formula_of(function, 1)))
    assert np.array_equal(Formula(str(again))(x), function(x))


def long(x):
    for _ in range(300):
        x = np.sin(x)
    return x


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda x: x if x > 0 else 0, r"write np.where\(x > 0, a, b\)"),
        (lambda x: max(x, 0), "np.maximum"),
        (lambda x: math.exp(x), "Write np.exp for math.exp"),
        (lambda x: x - x.mean(), "works on each element alone"),
        (lambda x: x / np.sum(x), "cannot have np.sum"),
        (lambda x: x[0], "each element alone"),
        (lambda x: np.asarray(x) + 1, "np.asarray"),
        (special.gamma, "cannot have gamma"),
        (lambda x: np.add(x, 1, out=x), "add with out="),
        (lambda x: x * np.ones(3), r"single real numbers.*shape \(3,\)"),
        (lambda x: x * 1j, "single real numbers"),
        (lambda x: x & x, "bitwise_and does not suit"),
        (lambda x: (x, x), "one value, not a tuple"),
        (lambda x: None, "one value"),
        (lambda x, y: x, "missing 1 required"),
        (np.add, "must take 1 values, which add does not"),
        (long, "may have 256 operations, and this one has 300"),
    ],
)
def test_what_cannot_be_traced(function, message):
    with pytest.raises(ValueError, match=message):
        formula_of(function, 1)


@pytest.mark.parametrize(
    "text",
    [
        "f(x0): ",
        "f(x0): v0 = sin(x1)",
        "f(x0): v0 = sin(v0)",
        "f(x0): v0 = sin(x0, x0)",
        "f(x0): v0 = load(x0)",
        "f(x0): v0 = sin(x0); }",
        "f(x0): v0 = add(x0, __import__('os'))",
        "f(x0): v1 = sin(x0)",
        "f(x): v0 = sin(x)",
        "f(x0): v0 = sin(x0)" + "".join(f"; v{i + 1} = sin(v{i})" for i in range(256)),
        pytest.param("f(x0): v0 = sin(x0)" + " " * 10**7, id="huge"),
        ["f"],
    ],
)
def test_a_damaged_or_huge_text_is_refused(text):
    with pytest.raises(ValueError, match="formula"):
        Formula(text)


@pytest.mark.parametrize(
    ("loss", "needs"),
    [
        (lambda t, o: (o - t) ** 2 / 2, False),
        (lambda t, o: np.maximum(0.9 * (t - o), 0.1 * (o - t)), False),
        (lambda t, o: abs(o - t) / abs(t), True),
        (lambda t, o: np.log(np.cosh(o - t)), True),
        (lambda t, o: np.maximum(abs(o - t) - 5000, 0), True),
        (lambda t, o: np.where(t > 100, 2, 1) * (o - t) ** 2, True),
    ],
)
def test_which_losses_depend_on_the_units(loss, needs):
    assert needs_own_units(formula_of(loss, 2)) == needs


def test_a_change_in_place_reaches_every_name_and_a_fused_function_is_a_part():
    def function(x):
        before, same = x + 1, x
        same *= 0.5
        return before * x + clnn.fuse(np.round)(same)

    assert formula_of(function, 1)(np.array([6.0])) == 7 * 3 + 3
