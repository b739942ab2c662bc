"""What to tell a user whose machine has no working OpenCL driver."""

import shutil
import sys

from clnn.runtime import pocl_cache

# Package manager: the command that installs PoCL and the linker it needs.
_INSTALLERS = {
    "apt-get": "sudo apt-get install pocl-opencl-icd binutils",
    "dnf": "sudo dnf install pocl binutils",
    "pacman": "sudo pacman -S pocl binutils",
    "zypper": "sudo zypper install pocl binutils",
    "apk": "sudo apk add pocl binutils",
}


def install_command() -> str:
    """Return the one command that gives this machine a CPU driver."""
    if sys.platform == "linux":
        for manager, command in _INSTALLERS.items():
            if shutil.which(manager):
                return command
    return "conda install -c conda-forge pocl pyopencl"


def install_advice() -> str:
    if pocl_cache.sound_folder() is None:
        return (
            f"The CPU driver cannot use its kernel cache, {pocl_cache.usual_folder()}, nor a "
            "temporary one. Set POCL_CACHE_DIR to a writable folder with some free space."
        )
    return f"Install your GPU's OpenCL driver, or one for the CPU with: {install_command()}"
