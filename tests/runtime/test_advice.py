"""Each kind of environment is told a command that works in it."""

import os
import platform
import shlex
import shutil
import sys

import pytest

from clnn.formats.doubts import option
from clnn.runtime import advice
from clnn.shell import shell_command

CONDA = "install -p {prefix} -c conda-forge pocl-cpu pyopencl"


@pytest.mark.parametrize(
    ("system", "machine", "marker", "tools", "user", "said"),
    [
        ("linux", "aarch64", "", "apt-get", 0, "run: apt-get install pocl-opencl-icd binutils"),
        ("linux", "aarch64", "", "dnf", 9, "run: sudo dnf install pocl binutils (without root, "),
        ("linux", "x86_64", "", "conda", 9, "micromamba create -f environment.yml"),
        ("linux", "x86_64", "history", "apt-get micromamba", 9, f"run: micromamba {CONDA}"),
        ("linux", "x86_64", "pixi", "apt-get", 9, "run: pixi add pocl-cpu pyopencl"),
        ("darwin", "arm64", "", "conda", 9, "micromamba create -f environment.yml"),
        ("darwin", "arm64", "history", "conda", 9, f"run: conda {CONDA} ocl_icd_wrapper_apple"),
        ("win32", "AMD64", "history", "conda", 9, "pip install --force-reinstall intel-opencl-rt"),
        ("win32", "ARM64", "", "", 9, "use WSL"),
    ],
)
def test_how_to_get_a_driver(monkeypatch, tmp_path, system, machine, marker, tools, user, said):
    if marker:
        (tmp_path / "conda-meta").mkdir()
        (tmp_path / "conda-meta" / marker).touch()
    prefix = shlex.quote(str(tmp_path))
    with monkeypatch.context() as patch:
        patch.setattr(sys, "platform", system)
        patch.setattr(sys, "prefix", str(tmp_path))
        patch.setattr(platform, "machine", lambda: machine)
        patch.setattr(shutil, "which", lambda name: name in tools.split())
        patch.setattr(os, "geteuid", lambda: user, raising=False)
        given = advice.install_advice()
    assert said.format(prefix=prefix) in given


@pytest.mark.parametrize(
    ("word", "posix", "windows"),
    [
        ("--skip", "--skip", "--skip"),
        (r"C:\data\a.csv", r"'C:\data\a.csv'", r"C:\data\a.csv"),
        ("my data\\", "'my data\\'", '"my data\\\\"'),
        (";", "';'", '";"'),
        ("a,b", "a,b", '"a,b"'),
        ("R&D", "'R&D'", '"R&D"'),
        ("'", "''\"'\"''", '"\'"'),
        ('"', "'\"'", '"\\""'),
        ("", "''", '""'),
    ],
)
def test_a_command_is_quoted_for_the_shell(monkeypatch, word, posix, windows):
    for system, quoted in (("linux", posix), ("win32", windows)):
        with monkeypatch.context() as patch:
            patch.setattr(sys, "platform", system)
            command = shell_command(["clnn", word])
        assert command == f"clnn {quoted}"


@pytest.mark.parametrize(("system", "quoted"), [("linux", "'id no'"), ("win32", '"id no"')])
def test_so_is_an_option_in_a_message(monkeypatch, system, quoted):
    with monkeypatch.context() as patch:
        patch.setattr(sys, "platform", system)
        suggestion = option("ignore", "id no")
    assert suggestion == f"--ignore {quoted} (ignore='id no')"
