from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import clnn
from tests.helpers import assert_close

AXPY = """
typedef float number;  // any spelling of a signature will do, (even with a comment)
kernel void axpy(global const number *x, /* ) */ global float *y, float a, unsigned char step)
{
    const size_t i = get_global_id(0) + get_global_id(1) * get_global_size(0);
    y[i] += a * x[i] + step * ${scale} * i;
}
"""


@pytest.fixture(scope="module")
def axpy(any_memory):
    return clnn.Kernel(AXPY, device=any_memory, scale=2)


@pytest.mark.parametrize("is_there", [False, True])
@pytest.mark.parametrize("view", [lambda a: a[:4], lambda a: a[2:], lambda a: a.T[::-1, :4]])
def test_arrays_of_any_layout_change_in_place(axpy, view, is_there):
    wanted = np.arange(36, dtype=np.float32).reshape(6, 6)
    y = clnn.to_device(wanted, device=axpy.device) if is_there else wanted.copy()
    x = np.arange(48, dtype=np.float32)[::2]
    x.flags.writeable = False
    for grid, group in ((24, None), (24, None), ((6, 4), (3, 2)), (0, None)):
        axpy(grid, group, x=x, y=view(y), a=0.5, step=1)
    view(wanted)[...] += 3 * (0.5 * x + 2 * np.arange(24)).reshape(view(wanted).shape)
    assert np.array_equal(np.asarray(y), wanted)


def test_many_calls_on_several_threads_and_an_array_given_twice(axpy):
    def work(_):
        y = np.ones(8, np.float32)
        for _ in range(10):
            axpy(grid=8, x=y, y=y, a=1, step=0)
        return y

    with ThreadPoolExecutor(3) as pool, clnn.profile() as recorded:
        assert (np.array(list(pool.map(work, range(3)))) == 1024).all()
    assert {(own.kernel, own.grid, own.flops) for own in recorded.launches} == {("axpy", 8, None)}


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"z": 1}, "axpy takes x, y, a, step, by name; got x, y, a, step, z"),
        ({"x": np.ones(4)}, "x must be an array of float32, not of float64"),
        ({"x": [1.0] * 4}, "x must be a NumPy or device array, not a list"),
        ({"y": np.broadcast_to(np.float32(1), 4)}, "y is read-only"),
        ({"a": "1"}, "a must be a number"),
        ({"step": 1.0}, "step must be a number that uint8 holds"),
        ({"step": 256}, "step must be a number that uint8 holds"),
        ({"grid": -1}, "grid must be"),
        ({"grid": 4.0}, "grid must be"),
        ({"group": 3}, "group must divide the grid"),
        ({"grid": 2**20, "group": 2**20}, "1048576 work-items a group"),
    ],
)
def test_bad_arguments(axpy, change, message):
    good = {"grid": 4, "x": np.ones(4, "f"), "y": np.ones(4, "f"), "a": 1, "step": 1}
    with pytest.raises(clnn.ClnnError, match=message):
        axpy(**good | change)
    assert (good["y"] == 1).all()


def test_an_edit_to_any_file_is_seen(tmp_path):
    (tmp_path / "kernels").mkdir()
    path, part, header = tmp_path / "kernels/k.mako", tmp_path / "part.mako", tmp_path / "k.h"
    text = """<%namespace name="part" file="../part.mako"/>\n#include "${header}"
        kernel void other(global int *x) {}
        kernel void put(global int *x) { *x = HUNDREDS + ${part.tens()} + ONES; }"""
    x = np.zeros(1, np.int32)
    for digits in ("111", "121", "221", "222"):
        header.write_text(f"#define HUNDREDS {digits[0]}00\n")
        part.write_text(f'<%def name="tens()">{digits[1]}0</%def>')
        path.write_text(text.replace("ONES", digits[2]), "utf-8-sig")
        clnn.Kernel(str(path), "put", header=header.as_posix())(1, x=x)
        assert x[0] == int(digits)
    with pytest.raises(ValueError, match=r"a kernel in k.mako, which has (other, put|put, other)"):
        clnn.Kernel(path, header=header.as_posix())


START = """## A comment
<%namespace name="types" file="/lib/types.mako"/>
${types.declare("float32")}
% for i in range(3):
#define N${i} \\
    ${i}
% endfor
"""


@pytest.mark.parametrize(
    ("rest", "message"),
    [
        (
            "kernel void f(global real *x) {\n*x = ${1} + z;\n}",
            r"'z'.*\n.*line 9: \*x = \$\{1\} \+ z",
        ),
        ('<%include file="part.mako"/>', r"part.mako, line 2: oops;"),
        ("\n${missing}", r"'missing' is not defined\n.*line 9: \$\{missing\}"),
        ('${types.declare("int32")}', "real must be float32 or float64"),
        ("${1 / 0}", r"ZeroDivisionError.*\n.*line 8"),
        ("% if True\n", "line 8: % if True"),
        ('<%include file="/network/layout.mako"/>', "may include /lib/types.mako"),
        ("kernel void f(float4 x) {}", "x of f has the type float4"),
        ("kernel void f(int group) {}", "cannot be named group"),
    ],
)
def test_an_error_shows_the_templates_line(tmp_path, monkeypatch, rest, message):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "part.mako").write_text("## one\noops;\n")
    with pytest.raises(ValueError, match=message):
        clnn.Kernel(START + rest)


TILES = """
<%namespace name="types" file="/lib/types.mako"/>
<%namespace name="cpu" file="/lib/tile_cpu.mako"/>
<%namespace name="gpu" file="/lib/tile_gpu.mako"/>
<% tile = gpu.attr.GpuTile(4, 4, 8) %>
${types.declare("float32", 4 if family == "cpu" else 1)}
${gpu.declare(tile, "float32")}
__kernel void product(__global const real *a, __global const real *b, __global vec *c)
{
% if family == "cpu":
${cpu.declare(2, 1)}
${cpu.accumulate(2, 1, lambda row, k: f"a[{row} * 9 + {k}]", "b", 9, stride=4)}
    c[0] = c0_0, c[1] = c1_0;
% else:
${gpu.lines(0, 0, 2, 4, 1, 0)}
<%gpu:product tile="${tile}" length="9" a="a[a_index * 9 + k]" b="b[k * 4 + b_index]">
    c[i * 4 + j] = sum;
</%gpu:product>
% endif
}
"""


def test_it_may_include_the_tiles(device):
    random, items = np.random.default_rng(0), 1 if device.family == "cpu" else 16
    a, b, c = random.random((2, 9), "f"), random.random((9, 4), "f"), np.zeros(9, "f")[1:]
    clnn.Kernel(TILES, device=device, family=device.family)(items, items, a=a, b=b, c=c)
    assert_close(c.reshape(2, 4), a.astype(float) @ b, "float32", 10)
