"""Compile a rendered program with a GPU vendor's own back end, and read what it made."""

import os
import re
import shutil
import subprocess
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

_NO_RETURN = re.compile(r"bra|ret|s_branch|s_endpgm")  # no instruction follows these
_CLANG = "clang-19", "-x", "cl", "-cl-std=CL1.2", "-cl-denorms-are-zero", "-O3", "-w", "-S"
_LINK = "-Xclang", "-mlink-builtin-bitcode", "-Xclang"


class Missing(Exception):
    """A tool is not installed. The message says what to install."""


class Built(NamedTuple):
    """The most `registers` of a kernel, and the bytes that each kernel spills, if it does.

    `lines` is the assembly. Its `multiply_add` is a pattern that matches once for each.
    """

    registers: int
    spills: dict[str, int]
    lines: list[str]
    multiply_add: str

    def multiply_add_share(self) -> float:
        """Give the multiply-adds' share of the instructions, in the loop that has the most."""
        lines, count = self.lines, len(self.lines)
        labels = {line[:-1]: n for n, line in enumerate(lines) if line.endswith(":")}
        edges = [(n, n + 1) for n, line in enumerate(lines[:-1]) if not _NO_RETURN.match(line)]
        for n, line in enumerate(lines):
            edges += [(n, labels[word]) for word in re.findall(r"[\w.$]+", line) if word in labels]
        flow = coo_array((np.ones(len(edges)), tuple(np.transpose(edges))), (count, count))
        _, loops = connected_components(flow, connection="strong")
        # Two of AMD's operations may share an instruction, and count as two.
        operations = [(not line.endswith(":")) + line.count("::") for line in lines]
        wanted = np.bincount(loops, [len(re.findall(self.multiply_add, line)) for line in lines])
        return float(wanted.max() / np.bincount(loops, operations)[wanted.argmax()])


@contextmanager
def _folder_with(source: str) -> Iterator[Path]:
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "k.cl").write_text(source, "utf-8")
        yield Path(folder)


def _run(folder: Path, *command: str | Path, **variables: str) -> str:
    done = subprocess.run(
        command,
        cwd=folder,
        env=os.environ | variables,
        capture_output=True,
        text=True,
        errors="replace",
    )
    if done.returncode:
        raise RuntimeError(f"{command[0]} failed: {(done.stdout + done.stderr)[-3000:]}")
    return done.stdout + done.stderr


def _instructions(text: str, comment: str) -> list[str]:
    """Keep the labels and instructions of some assembly."""
    lines = (line.partition(comment)[0].strip() for line in text.splitlines())
    return [line for line in lines if line.endswith(":") or re.match(r"[\w@(]", line)]


def nvidia(source: str) -> Built:
    """For an H100, through PTX. The loop's instructions are PTX's."""
    library, wheel = Path("/usr/lib/clc/nvptx64--nvidiacl.bc"), find_spec("nvidia")
    folders = (wheel and wheel.submodule_search_locations) or ()
    found = (path for folder in folders for path in Path(folder).glob("*/bin/ptxas"))
    ptxas = next(found, shutil.which("ptxas"))
    if not (ptxas and shutil.which(_CLANG[0]) and library.exists()):
        raise Missing(
            "needs Debian's clang-19 and any libclc, and `make .venv/compilers.installed`"
        )
    with _folder_with(source) as folder:
        target = "-target", "nvptx64-nvidia-nvcl", "-march=sm_90"
        _run(folder, *_CLANG, *target, *_LINK, library, "k.cl", "-o", "k.ptx")
        report = _run(folder, ptxas, "-v", "-arch=sm_90", "k.ptx", "-o", "k.cubin")
        text = (folder / "k.ptx").read_text()
    spills = re.findall(r"properties for (\w+)\s.*?(\d+) bytes spill stores", report, re.DOTALL)
    registers = max(map(int, re.findall(r"Used (\d+) registers", report)))
    return Built(registers, _nonzero(spills), _instructions(text, "//"), r"^fma\.")


def amd(source: str) -> Built:
    """For RDNA3. Debian 12's libraries lack only the file that numbers it, which is made here."""
    library = next(Path("/usr/lib").glob("*/amdgcn/bitcode/opencl.bc"), None)
    if not (library and shutil.which(_CLANG[0])):
        raise Missing("needs Debian's clang-19 and rocm-device-libs")
    with _folder_with(source) as folder:
        for path in library.parent.iterdir():
            (folder / path.name).symlink_to(path)
        target = "-target", "amdgcn-amd-amdhsa", "-mcpu=gfx1100", "-mcode-object-version=4"
        if not (number := folder / "oclc_isa_version_1100.bc").exists():
            (folder / "n.cl").write_text("__constant int __oclc_ISA_version = 11000;")
            _run(
                folder, *_CLANG[:-1], *target, "-nogpulib", "-emit-llvm", "-c", "n.cl", "-o", number
            )
        _run(folder, *_CLANG, *target, f"--rocm-device-lib-path={folder}", "k.cl", "-o", "k.s")
        text = (folder / "k.s").read_text()
    spills = re.findall(r"\.name: +(\w+)\n(?:    \.\w.*\n)*?    \.vgpr_spill_count: +(\d+)", text)
    registers = max(map(int, re.findall(r"\.vgpr_count: +(\d+)", text)))
    in_bytes = {kernel: 4 * count for kernel, count in _nonzero(spills).items()}
    return Built(registers, in_bytes, _instructions(text, ";"), r"v_(?:dual_)?fmac?_f32")


def intel(source: str) -> Built:
    """For Xe-LP, whose threads all have 128 registers. Only its assembly tells of a spill."""
    if not shutil.which("ocloc"):
        raise Missing("needs Debian's intel-opencl-icd")
    with _folder_with(source) as folder:
        dumping = {"IGC_ShaderDumpEnable": "1", "IGC_DumpToCustomDir": str(folder / "dump")}
        options = "-device", "tgllp", "-options", "-cl-denorms-are-zero"
        _run(folder, "ocloc", "compile", "-file", "k.cl", *options, **dumping)
        kernels = [path.read_text() for path in folder.glob("dump/*.asm")]
    pattern = r"//\.kernel (\w+).*?//\.spill size (\d+)"
    spills = [found for text in kernels for found in re.findall(pattern, text, re.DOTALL)]
    # Each kernel numbers its labels afresh.
    named = (re.sub(r"\b_\d+_\d+\b", rf"k{n}\g<0>", text) for n, text in enumerate(kernels))
    lines = [line for text in named for line in _instructions(text, "//")]
    return Built(128, _nonzero(spills), lines, r"\bmad\b.*:f\b")


def _nonzero(spills: list[tuple[str, str]]) -> dict[str, int]:
    return {kernel: int(size) for kernel, size in spills if int(size)}


COMPILERS: dict[str, Callable[[str], Built]] = {"NVIDIA": nvidia, "AMD": amd, "Intel": intel}
