"""Formulas on arrays. Many operations share a kernel where they can, since each must compile."""

from dataclasses import replace

import numpy as np
import pytest
import scipy.sparse
from hypothesis import given
from hypothesis import strategies as st
from scipy import special

import clnn
from clnn.formula.operations import OPERATIONS, function_named
from tests.helpers import needs

UFUNCS = [function_named(name) for name in OPERATIONS if name not in ("copy", "where")]
pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def random(*shape, dtype=np.float32):
    return (np.random.default_rng(shape).normal(size=shape) * 3).astype(dtype)


def each_of(functions, a, b, device):
    """Give a row for each function, from one formula."""

    def formula(which, *operands):
        result = operands[0]
        for number, function in enumerate(functions):
            own = function(*operands[: getattr(function, "nin", 2)]).astype(a.dtype)
            result = np.where(which == number, own, result)
        return result

    which = np.arange(len(functions), dtype=np.int8).reshape(-1, 1)
    return clnn.fuse(formula, device=device)(which, a, b)


def all_pairs(values, dtype):
    return (own.ravel() for own in np.meshgrid(*[np.array(values, dtype)] * 2))


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("half", [0, 1])
def test_every_function_of_floats(device, dtype, half):
    needs(dtype)
    sizes = [0, 1e-39, 1e-12, 0.001, 0.3, 0.49, 0.75, 1, 2, 2.5, 7.25, 30, 88.5, 100, 1e30, np.inf]
    a, b = all_pairs([*sizes, *-np.array(sizes), np.nan], dtype)
    functions = [f for f in UFUNCS if any(own[0] == "d" for own in f.types)][half::2]
    epsilon, tiny = np.finfo(dtype).eps, np.finfo(dtype).tiny
    for function, found in zip(functions, each_of(functions, a, b, device), strict=True):
        wanted = function(*(own.astype(float) for own in (a, b)[: function.nin])).astype(dtype)
        tolerance = {"erfc": 200, "ndtr": 800}.get(function.__name__, 8) * epsilon
        cancels = 2 * epsilon if function is np.logaddexp else 4 * tiny
        np.testing.assert_allclose(found, wanted, tolerance, cancels, err_msg=function.__name__)


@pytest.mark.parametrize("dtype", ["int8", "uint32", "int64"])
def test_every_function_of_integers(device, dtype):
    low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
    a, b = all_pairs([low, high, 0, 1, 2, 3, 7, 70, *[-1, -3, -70] * bool(low)], dtype)
    loop = np.dtype(dtype).char
    functions = [f for f in UFUNCS if any(t[: f.nin] == loop * f.nin for t in f.types)]
    functions = [f for f in functions if f not in (np.power, np.reciprocal)] + [lambda a, b: a**3]
    for function, found in zip(functions, each_of(functions, a, b, device), strict=True):
        wanted = function(*(a, b)[: getattr(function, "nin", 2)])
        np.testing.assert_array_equal(found, wanted, function.__name__)


def test_truth_values_and_complex_numbers(device):
    truths = np.add, np.multiply, np.invert, np.bitwise_xor, np.maximum, np.less, np.absolute
    arithmetic = np.add, np.subtract, np.multiply, np.divide, np.conjugate, np.absolute, np.square
    others = np.not_equal, np.reciprocal, np.isfinite, lambda a, b: 0.5j * a - 2
    for functions, values in (
        (truths, [True, False]),
        (arithmetic + others, [1j, -2, 3 - 4j, 1e-9]),
    ):
        a, b = all_pairs(values, "?" if functions is truths else "F")
        for function, found in zip(functions, each_of(functions, a, b, device), strict=True):
            np.testing.assert_allclose(
                found, function(*(a, b)[: getattr(function, "nin", 2)]), 1e-6
            )


def test_the_fast_functions_are_accurate_everywhere(device):
    x = np.hstack(
        [np.linspace(-110, 110, 20001), np.linspace(0, 9000, 9999), np.geomspace(1e-44, 3e38, 9999)]
    ).astype("f")
    functions = np.exp, np.log, np.log1p, np.tanh, special.expit, special.erf, np.sin, np.cos
    for function, found in zip(functions, each_of(functions, x, x, device), strict=True):
        wanted = function(x.astype(float)).astype("f")
        np.testing.assert_allclose(found, wanted, 6e-7, 1e-37, err_msg=function.__name__)


@pytest.mark.parametrize(
    ("first", "second", "function", "dtype"),
    [
        ("f", 0.85, np.multiply, "float32"),
        ("f", np.float64(2), np.power, "float64"),
        ("i4", 2, np.divide, "float64"),
        ("u1", 200, np.add, "uint8"),
        ("i2", np.float32([[2], [3]]), np.subtract, "float32"),
        ("e", 0.1, np.add, "float16"),
        ("f", [1.0] * 21, np.greater, "bool"),
    ],
)
def test_types_are_those_of_numpy_2(device, first, second, function, dtype):
    needs("float64")
    a = (abs(random(2, 21)) * 9).astype(first)
    found = function(clnn.to_device(a, device=device), second)
    assert type(found) is clnn.DeviceArray and found.dtype == dtype
    np.testing.assert_allclose(found.get(), function(a, second).astype(dtype), 1e-6)


KEYS = [slice(None), slice(None, None, -2), slice(1, None), slice(0, 0), slice(2, 3)]


@given(st.lists(st.sampled_from(KEYS), min_size=2, max_size=2), st.booleans(), st.integers(0, 2))
def test_any_layout_and_broadcast(any_memory, key, is_turned, form):
    a, key = random(5, 41), tuple(key)
    view, there = a[key], clnn.to_device(a, device=any_memory)[key]
    if is_turned:
        view, there = view.T, there.T
    other = [view, view[:1], view[:, :1]][form]
    assert np.array_equal((there * other).get(), view * other)


def test_more_axes_and_enough_elements_for_threads(device):
    a, b = random(70, 1, 90, 33), random(3, 1, 33)
    fused = clnn.fuse(lambda a, b, scale: np.exp(-a * a) * b + scale * a, device=device)
    with clnn.profile() as recorded:
        found = fused(a, b, scale=0.5)
    np.testing.assert_allclose(found, np.exp(-(a.astype(float) ** 2)) * b + 0.5 * a, 0, 1e-5)
    (launch,) = recorded.launches
    assert (launch.flops, launch.traffic) == (6 * found.size, a.nbytes + b.nbytes + found.nbytes)


@pytest.mark.parametrize(
    ("shape", "axis"),
    [
        ((), None),
        ((1,), 0),
        ((20011,), None),
        ((700, 19), 0),
        ((9, 8200), -1),
        ((5, 3, 40), (0, 2)),
    ],
)
def test_reductions(device, shape, axis):
    a = np.asarray(np.random.default_rng(0).normal(size=shape), np.float32)
    there = clnn.to_device(a, device=device)
    for name in ("sum", "mean", "max"):
        for keepdims in (False, True):
            found = getattr(np, name)(there, axis, keepdims=keepdims)
            wanted = getattr(a.astype(float), name)(axis, keepdims=keepdims)
            assert (type(found), found.dtype, found.shape) == (type(there), "f", wanted.shape)
            np.testing.assert_allclose(found.get(), wanted, 1e-6, 1e-4 if name == "sum" else 1e-6)


def test_reductions_of_other_types_nan_and_nothing(device):
    a = clnn.to_device(np.float32([3, np.nan, -1] * 9), device=device)
    assert np.isnan(float(a.min())) and np.isnan(float(a.max())) and a[2::3].min() == -1
    positive = a > 0
    assert (positive.sum().dtype, int(positive.sum())) == ("int64", 9)
    assert positive.any() and not positive.all() and positive[::3].all()
    assert a[:0].sum() == 0 and a[:0].all() and a[:0, None].sum(axis=0).shape == (1,)
    with pytest.raises(ValueError, match="zero-size"):
        a[:0].max()
    with pytest.raises(ValueError, match="out of bounds"):
        a.sum(axis=1)


def test_a_long_sum_is_accurate_and_the_same_on_any_number_of_threads(device):
    a = np.full(3_000_001, 0.1, np.float32)
    a[::7] = random(len(a[::7]))
    sums = set()
    for units in (1, 2, 5):
        there = clnn.to_device(a, device=replace(device, compute_units=units))
        sums.add((float(there.sum()), float(there @ there)))
    ((total, squares),) = sums
    assert (total, squares) == pytest.approx((a.sum(dtype=float), a.astype(float) @ a), rel=2e-6)


def test_in_place(any_memory):
    a = random(19, 19)
    there = same = clnn.to_device(a, device=any_memory)
    there += there.T
    assert np.multiply(there[1:], there[:-1], out=there[1:]).shape == (18, 19)
    a += a.T
    a[1:] *= a[:-1]
    assert there is same and np.array_equal(there.get(), a)
    for own in (a, there):
        own[1:] += 1
        own[own > 5] = 0
    assert np.array_equal(there.get(), a)
    with pytest.raises(TypeError, match="cannot write to a DeviceArray"):
        np.add.at(there, [0, 0], 1)
    total = before = there[0].max()
    total += 1
    assert (before, total) == (a[0].max(), a[0].max() + 1)
    with pytest.raises(TypeError, match="complex64 cannot be written into float32"):
        there += 1j
    with pytest.raises(ValueError, match=r"\(19, 19\) does not fit into \(19,\)"):
        np.add(there, 1, out=there[0])
    with pytest.raises(ValueError, match=r"shapes \(19, 19\), \(3,\) do not broadcast"):
        there + np.ones(3)


def test_a_loop_copies_nothing_to_the_host(any_memory):
    a = scipy.sparse.random(300, 300, 0.1, "csr", np.float32, random_state=0)

    def loop(matrix, x, fuse):
        for _ in range(3):
            x = 0.85 * (matrix @ x) + 0.15
            x = fuse(lambda x, top: np.where(x > top / 2, np.sqrt(x), x))(x, x.max())
            x /= np.sqrt(x @ x) + x.mean() - x.min() / np.dot(x, x)
        return x

    matrix, x = (clnn.to_device(own, device=any_memory) for own in (a, np.ones(300, "f")))
    with clnn.profile() as recorded:
        found = loop(matrix, x, clnn.fuse)
    assert not [copy for copy in recorded.copies if copy.direction in ("to host", "to device")]
    np.testing.assert_allclose(found.get(), loop(a.astype(float), np.ones(300), lambda f: f), 1e-5)


def test_a_single_value_acts_as_a_number(device):
    total, host = clnn.to_device(np.float32([1.5, 2]), device=device).sum(), np.ones(2, "f")
    assert (f"{total:.2f} {total}", round(total), total.item()) == ("3.50 3.5", 4, 3.5)
    assert np.zeros(total.astype("i4")).shape == (3,)
    assert type(total * host) is type(host * total) is np.ndarray


def test_what_the_kernels_lack_is_left_to_numpy(device):
    a = abs(random(4, 5)) + 1
    there, host = clnn.to_device(a, device=device), np.ones_like(a)
    for function in (special.gammaln, np.cumsum, np.linalg.norm, np.median, np.std, np.argsort):
        assert np.array_equal(function(there), function(a))
    host += there
    assert np.array_equal(host, a + 1) and np.allclose(there, a) and there[1, 2] == a[1, 2]
    assert np.array_equal(there[a > 3], a[a > 3]) and np.shape(there) == (4, 5)
    assert np.array_equal(there * scipy.sparse.eye(5, format="csr"), a)
    assert (there.astype("i1") < 1000).all()


def test_fuse_sees_changed_variables_and_compiles_nothing_for_them(device):
    a, factor = random(50), 2.0
    fused = clnn.fuse(lambda x, flips: -x * factor if flips else x * factor, device=device)
    assert np.array_equal(fused(a, False), a * 2)
    programs = clnn.runtime.contexts._contexts
    built, factor = sum(len(own.programs) for own in programs.values()), 3.0
    assert np.array_equal(fused(a[:33], False), a[:33] * 3)
    assert sum(len(own.programs) for own in programs.values()) == built
    with pytest.raises(ValueError, match=r"np\.where"):
        fused(a, a > 0)
    with pytest.raises(ValueError, match="plain array of numbers"):
        fused(np.array(["a"]), False)
    with pytest.raises(ValueError, match="no float64"):
        clnn.fuse(np.exp, device=replace(device, fp64=False))(np.ones(2))
