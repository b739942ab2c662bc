import os
import shutil
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def mpiexec():
    """The start of a command that runs Python in so many ranks, on this machine."""
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ.get("PATH", "")])
    if not find_spec("mpi4py") or not (program := shutil.which("mpiexec", path=path)):
        pytest.skip("needs mpi4py and mpiexec: pip install mpi4py mpich")
    return lambda ranks: [program, "-n", str(ranks), sys.executable]
