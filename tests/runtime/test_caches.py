"""Caches that cannot be written, or are damaged, each in a process of its own."""

import os
import shutil
from pathlib import Path

import numpy as np
import pyopencl as cl
import pytest

import clnn
from clnn.runtime import advice, building, discovery, pocl_cache, templates
from clnn.runtime.queue import Queue
from clnn.runtime.templates import render
from tests.helpers import python

MULTIPLY = "import clnn, numpy; print(clnn.matmul(*numpy.ones((2, 3, 3), 'f'), variant='naive')[0])"
PRODUCT = "[3. 3. 3.]\n"


def multiply(caches, before="", **environment):
    environment = {"XDG_CACHE_HOME": str(caches), "POCL_CACHE_DIR": str(caches)} | environment
    child = python("-c", before + MULTIPLY, **environment)
    assert (child.returncode, child.stdout, child.stderr) == (0, PRODUCT, "")


def kernel_files(folder):
    return {p: p.stat().st_mtime_ns for p in folder.rglob("*") if p.suffix in (".so", ".bc")}


@pytest.fixture(scope="module")
def filled(tmp_path_factory):
    if not clnn.get_device().driver.startswith("PoCL"):
        pytest.skip("the cache is PoCL's")
    multiply(folder := tmp_path_factory.mktemp("filled"))
    return folder


def test_a_sound_cache_is_used_as_it_is(filled):
    before = kernel_files(filled)
    multiply(filled)
    assert {path.suffix for path in before} == {".so", ".bc"} and kernel_files(filled) == before


@pytest.mark.parametrize("suffix", [".so", ".bc"])
@pytest.mark.parametrize(
    ("damage", "keeps_its_time"),
    [
        (lambda content: content[: len(content) // 8 * 4], True),
        (lambda content: b"", True),
        (lambda content: bytes(len(content)), True),
        (lambda content: content[:200] + bytes(len(content) - 400) + content[-200:], False),
    ],
    ids=["cut off", "empty", "zeros", "altered"],
)
def test_a_damaged_kernel_is_compiled_again(filled, tmp_path, suffix, damage, keeps_its_time):
    shutil.copytree(filled, caches := tmp_path / "caches")
    for path, time in kernel_files(caches).items():
        if path.suffix == suffix:
            path.write_bytes(damage(path.read_bytes()))
            if keeps_its_time:
                os.utime(path, ns=(time, time))
    (own := caches / "AB" / "mine.so").parent.mkdir(exist_ok=True)
    own.write_text("not PoCL's")
    multiply(caches)
    assert own.exists()


def test_an_unwritable_home_gets_a_private_temporary_cache(filled, tmp_path):
    (tmp_path / "file").touch()  # even root can make no folder in it
    unset = "import os; del os.environ['XDG_CACHE_HOME'], os.environ['POCL_CACHE_DIR']; "
    places = {"HOME": str(tmp_path / "file"), "TMPDIR": str(tmp_path), "CLNN_CACHE": ""}
    multiply("", unset, **places)
    (folder,) = tmp_path.glob("clnn-kernels-*")
    assert kernel_files(folder) and folder.stat().st_mode & 0o777 == 0o700
    folder.chmod(0o777)
    multiply(tmp_path / "file" / "caches", **places)
    assert len([f for f in tmp_path.glob("clnn-kernels-*") if kernel_files(f)]) == 2


def test_without_any_folder_the_advice_names_the_cache(monkeypatch):
    monkeypatch.setenv("POCL_CACHE_DIR", "/its/own")
    monkeypatch.setattr(pocl_cache, "sound_folder", lambda: None)
    assert "kernel cache, /its/own" in advice.install_advice()


def test_pyopencls_damaged_database_is_not_opened(tmp_path):
    own = "import pyopencl.invoker; "
    assert python("-c", own, XDG_CACHE_HOME=str(tmp_path), PYOPENCL_NO_CACHE="0").returncode == 0
    databases = list(tmp_path.rglob("*.sqlite"))
    assert databases
    for database in databases:
        database.write_bytes(b"damaged" * 999)
    multiply(tmp_path, "import pyopencl; ", PYOPENCL_NO_CACHE="0")


def test_binaries_for_a_driver_without_a_cache(monkeypatch, tmp_path):
    monkeypatch.setattr(building, "CACHING_PLATFORMS", ())
    context = cl.Context([discovery.discover()[clnn.get_device().index].handle])
    queue, made, program = cl.CommandQueue(context), [], cl.Program
    monkeypatch.setattr(cl, "Program", lambda *given: made.append(len(given)) or program(*given))

    def is_from_source(folder):
        monkeypatch.setenv("CLNN_CACHE", str(folder))
        values, turns = np.array([0], np.uint32), np.int32(1)
        buffer = cl.Buffer(context, cl.mem_flags.COPY_HOST_PTR, hostbuf=values)
        built = building.build(context, render("runtime/check"), [])
        built.iterate(queue, (1,), (1,), buffer, turns)
        cl.enqueue_copy(queue, values, buffer)
        assert values[0] == 1
        return made[-1] == 2

    assert is_from_source(tmp_path) and not is_from_source(tmp_path)
    (binary,) = Path(tmp_path, "binaries").iterdir()
    binary.write_bytes(binary.read_bytes()[:-9])
    assert is_from_source(tmp_path) and not is_from_source(tmp_path)
    assert is_from_source(binary / "no folder")


def test_a_rendered_program_is_kept_until_it_is_damaged(tmp_path):
    def loads_mako():
        script = MULTIPLY + "; import sys; print('mako' in sys.modules)"
        output = python("-c", script, CLNN_CACHE=str(tmp_path)).stdout
        assert output.startswith(PRODUCT)
        return output.endswith("True\n")

    assert loads_mako() and not loads_mako()
    for source in Path(tmp_path, "sources").iterdir():
        source.write_bytes(source.read_bytes().replace(b"+=", b"-="))
    assert loads_mako()


@pytest.mark.parametrize("edited", ["cl_kernels/lib/types.mako", "clnn/network/activations.py"])
def test_an_edit_is_not_hidden_by_a_kept_program(tmp_path, edited):
    root = Path(clnn.__file__).parents[1]
    for package in ("clnn", "cl_kernels"):
        shutil.copytree(root / package, tmp_path / package)
    script = f"""
import sys
sys.path.insert(0, {str(tmp_path)!r})
from clnn.runtime.templates import render
render("dense/matmul_naive", dtype="float32", abreast=False)
print("mako" in sys.modules)"""
    answers = [python("-c", script, CLNN_CACHE=str(tmp_path)).stdout for _ in range(2)]
    Path(tmp_path, edited).write_text(Path(tmp_path, edited).read_text() + "\n")
    answers.append(python("-c", script, CLNN_CACHE=str(tmp_path)).stdout)
    assert "".join(answers).split() == ["True", "False", "True"]


def test_an_edit_to_a_template_given_as_text_is_seen(monkeypatch):
    monkeypatch.setattr(templates, "added", dict(templates.added))
    outer = '<%include file="/inner.mako"/>(__global int *x) { *x = 1; }'
    templates.add("/outer.cl.mako", outer)
    for name in ("first", "second"):
        templates.add("/inner.mako", f"__kernel void {name}")
        assert list(Queue(clnn.get_device()).program("outer").kernels) == [name]
