from dataclasses import replace

import numpy as np
import pytest
import scipy.sparse
from hypothesis import given
from hypothesis import strategies as st

import clnn
from clnn.dense.matmul_plans import VARIANTS, Shape, plan
from tests.helpers import described, needs

SHAPES = [
    (1, 1, 1),
    (5, 3, 15),
    (6, 8, 16),
    (7, 9, 17),
    (33, 1, 65),
    (1, 2100, 2),
    (131, 1030, 270),
]
LAYOUTS = {
    "rows": lambda a: a,
    "columns": np.asfortranarray,
    "reversed": lambda a: a[::-1, ::-1].copy()[::-1, ::-1],
    "gaps": lambda a: a.repeat(2, 0).repeat(3, 1)[::2, 1::3],
    "window": lambda a: np.pad(a, 3, constant_values=np.nan)[3:-3, 3:-3],
}


def operands(m, depth, n, dtype="float32"):
    random = np.random.default_rng(m)
    return random.normal(size=(m, depth)).astype(dtype), random.normal(size=(depth, n)).astype(
        dtype
    )


def check(a, b, **options):
    """Each element within a few epsilons of the sum of its terms' sizes."""
    result = clnn.matmul(a, b, **options)
    assert result.dtype == a.dtype and result.flags.c_contiguous
    wide_a, wide_b = a.astype(np.longdouble), b.astype(np.longdouble)
    bound = 8 * np.finfo(a.dtype).eps * (np.abs(a).astype(float) @ np.abs(b))
    exact = wide_a @ wide_b if a.dtype == np.float64 else a.astype(float) @ b.astype(float)
    assert result.shape == exact.shape and (np.abs(result - exact) <= bound).all()


@pytest.mark.parametrize("variant", VARIANTS)
@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("transposed", [(0, 0), (0, 1), (1, 0), (1, 1)], ids=str)
def test_awkward_shapes(variant, dtype, transposed):
    needs(dtype)
    for shape in SHAPES:
        pairs = zip(operands(*shape, dtype), transposed, strict=True)
        check(*(np.asfortranarray(x) if turn else x for x, turn in pairs), variant=variant)


@given(
    shape=st.tuples(*[st.integers(1, 70)] * 3),
    layouts=st.tuples(*[st.sampled_from(list(LAYOUTS))] * 2),
    variant=st.sampled_from(list(VARIANTS)),
    shared=st.booleans(),
)
def test_any_strides(shape, layouts, variant, shared):
    a, b = (LAYOUTS[name](x) for x, name in zip(operands(*shape), layouts, strict=True))
    device = clnn.get_device()
    check(
        a, b, variant=variant, device=replace(device, shares_memory=shared and device.shares_memory)
    )


@pytest.mark.parametrize(
    "limits",
    [
        {"family": "cpu", "compute_units": 13},
        {"family": "cpu", "vector_width": 16, "vector_registers": 32},
        {"family": "cpu", "vector_width": 4, "vector_registers": 32},
        {"family": "gpu", "compute_units": 1},
        {"family": "gpu", "max_group_size": 20},
        {"family": "gpu", "max_group_size": 1},
    ],
    ids=str,
)
def test_other_devices_tiles(limits):
    a, b = operands(259, 300, 391)
    for right in (b, np.asfortranarray(b)):
        check(a, right, device=replace(clnn.get_device(), **limits))


@pytest.mark.parametrize("count", [1, 2, 3, 4])
@pytest.mark.parametrize("layout", ["rows", "columns", "window"])
def test_a_few_vectors_on_either_side(count, layout):
    device = replace(clnn.get_device(), compute_units=5)
    for depth, width in ((1, 9), (13, 1031), (1100, 2051), (70001, 7)):
        a, b = operands(count, depth, width)
        check(a, LAYOUTS[layout](b), variant="cpu", device=device)
        check(LAYOUTS[layout](b).T, a.T.copy(), variant="cpu", device=device)


@pytest.mark.parametrize("variant", ["cpu", "gpu"])
@pytest.mark.parametrize("shape", [(1, 300001, 1), (17, 20011, 19), (70, 5000, 130)], ids=str)
def test_a_long_product_is_cut(variant, shape, launches):
    check(*operands(*shape), variant=variant, device=replace(clnn.get_device(), compute_units=7))
    assert launches == ["matmul", "add_cuts"]


def test_broadcast_unaligned_and_swapped_memory():
    a, b = operands(9, 5, 20)
    check(np.broadcast_to(a[0], a.shape), np.broadcast_to(b[:, :1], b.shape))
    unaligned = np.frombuffer(b"\0" + a.tobytes(), np.float32, offset=1).reshape(a.shape)
    np.testing.assert_array_equal(clnn.matmul(unaligned, b.astype(">f4")), clnn.matmul(a, b))
    check(a, a.T)


@pytest.mark.parametrize(
    "shapes", [((4,), (4, 3)), ((2, 4), (4,)), ((4,), (4,)), ((0, 4), (4, 3)), ((2, 0), (0, 3))]
)
def test_vectors_and_empty_sides_follow_numpy(shapes):
    a, b = (np.arange(np.prod(shape), dtype="f").reshape(shape) for shape in shapes)
    np.testing.assert_array_equal(clnn.matmul(a, b), a @ b, strict=True)


def test_types_promote():
    needs("float64")
    assert clnn.matmul(np.ones((2, 2), "f"), np.ones((2, 2))).dtype == np.float64
    assert clnn.matmul(np.ones((2, 2), "u1"), np.ones((2, 2), "e")).dtype == np.float32
    np.testing.assert_array_equal(clnn.matmul([[1, 2]], [[3], [4]]), [[11.0]], strict=True)


@pytest.mark.parametrize("variant", VARIANTS)
def test_nan_and_infinity_reach_only_their_own_results(variant):
    a, b = np.ones((8, 5), "f"), np.ones((5, 19), "f")
    a[7, 4], b[0, 18] = np.nan, np.inf
    expected = np.full((8, 19), 5.0)
    expected[:, 18], expected[7] = np.inf, np.nan
    np.testing.assert_array_equal(clnn.matmul(a, b, variant=variant), expected)


@pytest.mark.parametrize(
    ("a", "options", "message"),
    [
        (np.ones((2, 4)), {}, r"\(2, 4\) and \(3, 2\) do not multiply"),
        (np.ones((2, 2, 3)), {}, "matrix or a vector"),
        (np.ones((2, 3), complex), {}, "complex128"),
        (scipy.sparse.eye(3), {}, "dense array"),
        ([[1, 2, 3], [1]], {}, "a is not an array"),
        (np.ones((2, 3)), {"variant": "fast"}, "auto, naive, cpu, gpu"),
    ],
)
def test_bad_input(a, options, message):
    with pytest.raises(clnn.ClnnError, match=message) as caught:
        clnn.matmul(a, np.ones((3, 2)), **options)
    assert isinstance(caught.value, ValueError)


def test_limits_of_the_device_are_named():
    with pytest.raises(ValueError, match=r"no float64.*a\.astype\(np\.float32\)"):
        clnn.matmul(np.eye(2), np.eye(2), device=replace(clnn.get_device(), fp64=False))
    with pytest.raises(ValueError, match=r"64 × 64 product needs 16 KiB.* at most 4 KiB"):
        clnn.matmul(*operands(64, 1, 64), device=replace(clnn.get_device(), max_buffer=4096))


@pytest.mark.parametrize("group", [1, 32, 256, 1024])
@pytest.mark.parametrize("local", [2048, 32768])
def test_gpu_plans_keep_to_the_limits(group, local):
    for size in (5, 100, 4096):
        card = described(max_group_size=group, local_memory=local)
        chosen = plan(card, Shape(size, size, size, np.dtype("d")))
        tile = chosen.parameters["tile"]
        assert chosen.group_size <= group and tile.local_elements * 8 <= local
        assert chosen.groups * tile.size**2 >= size**2
        assert plan(card, Shape(1, size, size, np.dtype("d"))).group_size <= min(group, local // 8)


@pytest.mark.parametrize("shape", [(1, 4096, 4096), (16, 16, 10**6), (256, 256, 2**16)], ids=str)
def test_thin_products_fill_a_large_card(shape):
    card = described(compute_units=132)
    chosen = plan(card, Shape(*shape, np.dtype("f")))
    assert chosen.groups * chosen.group_size >= 512 * card.compute_units
