"""Installing: the wheel, and the script that sees to a driver."""

import os
import re
import shutil
import subprocess
import zipfile

import pytest

from tests.helpers import ROOT, posix_only, python, quick_patterns


def test_the_demo_runs_from_a_wheel_outside_the_checkout(tmp_path):
    source, site, work = tmp_path / "source", tmp_path / "site", tmp_path / "work"
    shutil.copytree(ROOT, source, ignore=shutil.ignore_patterns(".*", "*.egg-info", "build"))
    built = python("-m", "build", "--no-isolation", "--outdir", str(tmp_path), cwd=source)
    assert built.returncode == 0, built.stderr
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        wheel.extractall(site)
    templates = [path.relative_to(ROOT) for path in ROOT.glob("cl_kernels/**/*.mako")]
    assert templates and all((site / path).exists() for path in templates)
    assert "clnn = clnn.cli:main" in next(site.glob("*.dist-info/entry_points.txt")).read_text()

    work.mkdir()
    code = "import cl_kernels, clnn.cli; print(cl_kernels.__file__); clnn.cli.main(['demo'])"
    demo = python("-c", code, cwd=work, PYTHONPATH=str(site))
    assert demo.stdout.startswith(str(site)) and "Device: " in demo.stdout, demo.stderr
    accuracies = [float(number) for number in re.findall(r"([\d.]+)% +\d+", demo.stdout)]
    assert len(accuracies) == 2 and min(accuracies) > 95
    assert (work / "clnn-demo.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize("libc", ["glibc", "musl"])
def test_the_pocl_wheel_is_required_only_with_glibc(tmp_path, libc):
    code = f"""if True:
        import platform
        from setuptools import build_meta
        platform.system, platform.libc_ver = lambda: "Linux", lambda: ({libc!r}, "")
        build_meta.prepare_metadata_for_build_wheel({str(tmp_path)!r})"""
    assert python("-c", code, cwd=ROOT).returncode == 0
    metadata = next(tmp_path.glob("*.dist-info/METADATA")).read_text()
    assert "Requires-Dist: pyopencl>=" in metadata
    assert ("pyopencl[pocl]" in metadata) == (libc == "glibc")


@posix_only
@pytest.mark.parametrize(
    ("works", "user", "sudo", "installs", "status"),
    [
        (True, 0, 1, False, 0),
        (False, 0, 1, True, 0),
        (False, 1000, 0, True, 0),
        (False, 1000, 1, False, 1),
    ],
    ids=["has a device", "root", "sudo without a password", "may not install"],
)
def test_ensure_device(tmp_path, works, user, sudo, installs, status):
    """With stand-ins for every program that the script calls."""
    driver, log = tmp_path / "driver", tmp_path / "log"
    programs = {
        "clnn": f"test -e {driver} || ! echo run: sudo apt-get install pocl >&2",
        "python": "echo sudo apt-get install pocl",
        "id": f"echo {user}",
        "sudo": f'shift; [ {sudo} = 0 ] && "$@"',
        "apt-get": f'echo "$@" >> {log}; touch {driver}',
    }
    for name, body in programs.items():
        (tmp_path / name).write_text(f"#!/bin/sh\n{body}\n")
        (tmp_path / name).chmod(0o755)
    if works:
        driver.touch()
    result = subprocess.run(
        ["sh", ROOT / "scripts/ensure-device.sh", tmp_path],
        env={"PATH": f"{tmp_path}:{os.environ['PATH']}"},
        capture_output=True,
        text=True,
    )
    assert result.returncode == status
    assert log.read_text() == "update\ninstall pocl -y\n" if installs else not log.exists()
    assert ("sudo apt-get install pocl" in result.stderr) != works
    assert ("then make again" in result.stderr) == bool(status)


def test_the_list_of_quick_tests_has_no_dead_line():
    names = python("-m", "pytest", "--collect-only", "--quiet", "-m", "quick").stdout.splitlines()
    assert [line.pattern for line in quick_patterns() if not any(map(line.match, names))] == []
