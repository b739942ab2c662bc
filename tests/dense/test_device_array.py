import copy
import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import clnn
from tests.helpers import assert_close, needs, python


def random(*shape, dtype=np.float32):
    return (np.random.default_rng(shape).normal(size=shape) * 3).astype(dtype)


@pytest.mark.parametrize(
    "dtype", ["bool", "int8", "uint16", "int64", "float16", ">f4", "complex64"]
)
@pytest.mark.parametrize("shape", [(), (0, 3), (5,), (4, 3), (2, 3, 4)])
def test_an_array_comes_back_as_it_went(any_memory, dtype, shape):
    array = np.asarray(np.abs(np.random.default_rng(0).normal(size=shape)) * 3).astype(dtype)
    for given_ in (array, array.T, array[::-1] if shape else array):
        there = clnn.to_device(given_, device=any_memory)
        assert (there.shape, there.dtype.name) == (given_.shape, given_.dtype.name)
        assert there.device == any_memory and clnn.to_device(there) is there
        assert np.array_equal(there.get(), given_) and np.array_equal(np.asarray(there.T), given_.T)


def test_it_is_a_copy_both_ways(any_memory):
    there = clnn.to_device(array := np.ones(3), device=any_memory)
    array[:] = there.get()[:] = np.asarray(there)[:] = 5
    assert there.get().tolist() == [1, 1, 1]
    twin = copy.deepcopy(there)
    clnn.matmul(np.zeros((3, 3)), there, out=there)
    assert twin.get().tolist() == [1, 1, 1] and there.get().tolist() == [0, 0, 0]
    assert pickle.loads(pickle.dumps(twin)).tolist() == [1, 1, 1]


SIDES = st.sampled_from([0, 1, 2, 5, 33, 70])


@given(SIDES, SIDES, SIDES, st.lists(st.booleans(), min_size=6, max_size=6))
def test_products_of_any_layout(any_memory, m, k, n, choices):
    a_turned, b_turned, b_stays, has_bias, relu, out_turned = choices
    a, b, bias = random(m, k), random(k, n), random(n) if has_bias else None
    left = clnn.to_device(np.asfortranarray(a) if a_turned else a, device=any_memory)
    right = np.asfortranarray(b) if b_turned else b
    right = clnn.to_device(right, device=any_memory) if b_stays else right
    exact = a.astype(float) @ b + (bias if has_bias else 0)
    exact = np.maximum(exact, 0) if relu else exact
    result = clnn.matmul(left, right, bias=bias, relu=relu)
    assert type(result) is clnn.DeviceArray and result.dtype == np.float32
    assert_close(result.get(), exact, "float32", 200)
    out = clnn.to_device(
        np.full((m, n), np.nan, "f", "F" if out_turned else "C"), device=any_memory
    )
    there = None if bias is None else clnn.to_device(bias, device=any_memory)
    assert clnn.matmul(left, right, bias=there, relu=relu, out=out) is out
    assert_close(out.get(), exact, "float32", 200)


def test_vectors_numbers_and_numpy_on_either_side(any_memory):
    a, v = random(7, 5), random(5)
    A, V = (clnn.to_device(x, device=any_memory) for x in (a, v))
    for result in (A @ V, A @ v, a @ V, V @ A.T, np.matmul(a, V)):
        assert type(result) is clnn.DeviceArray
        assert_close(result.get(), a.astype(float) @ v, "float32", 50)
    assert (V @ V).shape == () and pytest.approx(v @ v) == float(V @ V) == pytest.approx(
        float(V @ v)
    )
    assert_close(clnn.matmul(A, V, bias=np.arange(7)).get(), a @ v + np.arange(7), "float32", 50)
    assert_close(clnn.matmul(a, v, bias=2, device=any_memory), a @ v + 2, "float32", 50)
    assert (a == A).all() and not (a != A).any() and np.array_equal(np.abs(A), abs(a))
    assert not (a - A).any() and len(A) == 7


@pytest.mark.parametrize("dtype", ["bool", "int8", "int32", "float16", "float64"])
def test_other_types_are_converted_on_the_device(any_memory, dtype):
    needs(wanted := np.result_type(dtype, np.float32))
    a, b = random(9, 6, dtype=dtype), random(9, 2)
    result = clnn.to_device(a, device=any_memory).T @ b
    assert result.dtype == wanted
    assert_close(result.get(), a.T.astype(float) @ b, wanted, 50)


def test_out_may_be_an_operand_or_on_the_host(any_memory):
    a = random(40, 40)
    A, exact = clnn.to_device(a, device=any_memory), a.astype(float) @ a.T
    out = np.empty((80, 40), "f")[::2]
    assert clnn.matmul(A, A.T, out=out) is out
    clnn.matmul(A, A.T, out=A)
    clnn.matmul(a, a.T, out=a, device=any_memory)
    for result in (out, A.get(), a):
        assert_close(result, exact, "float32", 50)


def test_relu_passes_nan_on(any_memory):
    result = clnn.matmul([[np.nan], [-np.inf], [np.inf]], [[1.0]], relu=True, device=any_memory)
    np.testing.assert_array_equal(result.ravel(), [np.nan, 0, np.inf])


def test_a_chain_moves_nothing_to_or_from_the_host(any_memory):
    x, w, b = (clnn.to_device(random(*s), device=any_memory) for s in ((50, 30), (30, 30), (30,)))
    out = x @ w
    with clnn.profile() as recorded:
        clnn.matmul(clnn.matmul(x, w, bias=b, relu=True), w.T, out=out)
    assert recorded.launches and all(copy.bytes <= 4 for copy in recorded.copies)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (
            {"out": np.empty((2, 3), "f")},
            r"out has shape \(2, 3\) and float32; the product has \(2, 2\)",
        ),
        ({"out": np.empty((2, 2))}, "float64; the product has .* float32"),
        ({"out": [[0, 0], [0, 0]]}, "out must be a DeviceArray or a NumPy array"),
        ({"out": np.broadcast_to(np.float32(0), (2, 2))}, "read-only"),
        ({"bias": [1, 2, 3]}, "bias must be a real number or 2 of them"),
        ({"bias": 1j}, "bias must be a real number"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(ValueError, match=message):
        clnn.matmul(clnn.to_device(random(2, 2)), random(2, 2), **options)


@pytest.mark.parametrize("bad", [["a"], None, [[1], [1, 2]], np.zeros(2, "M8[s]")])
def test_only_numbers_go_to_a_device(bad):
    with pytest.raises(clnn.ClnnError, match=r"x (must be an array of numbers|is not an array)"):
        clnn.to_device(bad)


def test_pyopencl_arrays_share_its_memory(any_memory):
    a = random(6, 4)
    there = clnn.to_device(a, device=any_memory)
    theirs = there.to_pyopencl()
    theirs *= 2
    assert np.array_equal(there.get(), 2 * a) and np.array_equal(
        there.T.to_pyopencl().get(), 2 * a.T
    )
    part = clnn.to_device(theirs[1::2, ::-1])
    theirs += 1
    wanted = (2 * a + 1)[1::2, ::-1]
    assert np.array_equal(part.get(), wanted)
    assert_close((part @ part.T).get(), wanted @ wanted.T, "float32", 50)
    clnn.matmul(np.zeros((3, 2), "f"), np.ones((2, 4), "f"), out=part)
    assert not theirs.get()[1::2].any() and np.array_equal(theirs.get()[::2], 2 * a[::2] + 1)


OWN_CONTEXT = """
import warnings, numpy as np, pyopencl as cl, pyopencl.array, pytest, clnn
from clnn.runtime.discovery import handle_of

contexts = []  # Intel's runtime does not keep one alive for its queue

def own():
    contexts.append(cl.Context([handle_of(clnn.get_device())]))
    queue = cl.CommandQueue(contexts[-1])
    return cl.array.to_device(queue, np.ones((2, 2), "f"))

warnings.filterwarnings("error", "This pyopencl")
there = clnn.to_device(first := own())
first += 1
assert (there @ there).get().tolist() == [[8, 8], [8, 8]]
with pytest.warns(UserWarning, match="copied through the host"):
    assert (clnn.to_device(own()) @ there).get().tolist() == [[4, 4], [4, 4]]
"""


def test_the_first_context_is_adopted_and_another_is_copied():
    child = python("-c", OWN_CONTEXT)
    assert child.returncode == 0, child.stderr
