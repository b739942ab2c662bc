"""What to tell a user who has no working OpenCL driver, for the kind of environment they are in."""

import os
import platform
import shutil
import sys
from pathlib import Path

from clnn.runtime import pocl_cache
from clnn.shell import shell_command

# Package manager: the command that installs a package, and its name for PoCL.
_INSTALLERS = {
    "apt-get": ("apt-get install", "pocl-opencl-icd"),
    "dnf": ("dnf install", "pocl"),
    "pacman": ("pacman -S", "pocl"),
    "zypper": ("zypper install", "pocl"),
    "apk": ("apk add", "pocl"),
}
_ENVIRONMENT = "get micromamba, and in a clone of clnn run: micromamba create -f environment.yml"


def system_command(*, pocl: bool = True) -> str | None:
    """Return the command for Linux's own PoCL and the linker, or for the linker alone."""
    for manager, (command, package) in _INSTALLERS.items():
        if sys.platform == "linux" and shutil.which(manager):
            words = ["sudo"] * (os.geteuid() != 0) + [command] + [package] * pocl
            return " ".join([*words, "binutils"])
    return None


def _conda_command(packages: list[str]) -> str | None:
    """Return the command that adds conda-forge's packages, if this is an environment of theirs."""
    if Path(sys.prefix, "conda-meta", "pixi").exists():
        return shell_command(["pixi", "add", *packages])
    if not Path(sys.prefix, "conda-meta").is_dir():
        return None
    tool = next(filter(shutil.which, ("conda", "mamba", "micromamba")), "conda")
    return shell_command([tool, "install", "-p", sys.prefix, "-c", "conda-forge", *packages])


def _with_alternative(command: str) -> str:
    """Add a way that needs no root, if the command does."""
    return f"{command} (without root, {_ENVIRONMENT})" if command.startswith("sudo") else command


def _how_to_get_a_cpu_driver() -> str:
    if sys.platform == "win32":
        if platform.machine().lower() != "amd64":
            return "the CPU of Windows on Arm has none, so use WSL"
        pip = ["-m", "pip", "install", "--force-reinstall", "intel-opencl-rt", "intel-cmplr-lib-rt"]
        return f"run: {shell_command([sys.executable, *pip])}"
    # pip's pyopencl sees none of conda-forge's drivers, so that has to come from there too.
    apple = ["ocl_icd_wrapper_apple"] * (sys.platform == "darwin")
    if command := _conda_command(["pocl-cpu", "pyopencl", *apple]):
        return f"run: {command}"
    if command := system_command():
        return f"run: {_with_alternative(command)}"
    return _ENVIRONMENT


def install_advice() -> str:
    if pocl_cache.sound_folder() is None:
        return (
            f"The CPU driver cannot use its kernel cache, {pocl_cache.usual_folder()}, nor a "
            "temporary one. Set POCL_CACHE_DIR to a writable folder with some free space."
        )
    # While it is set, a driver that the user installs may never be loaded.
    first = "Unset OCL_ICD_VENDORS, or install" if "OCL_ICD_VENDORS" in os.environ else "Install"
    return f"{first} your GPU's OpenCL driver. For the CPU's, {_how_to_get_a_cpu_driver()}"


def linker_advice() -> str:
    if command := _conda_command(["binutils"]) or system_command(pocl=False):
        return f"Run: {_with_alternative(command)}"
    return f"Install binutils, or {_ENVIRONMENT}"
