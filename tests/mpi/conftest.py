import sys

import pytest

from experiments.child import find_mpiexec


@pytest.fixture(scope="session")
def mpiexec():
    """The start of a command that runs Python in so many ranks, on this machine."""
    if not (program := find_mpiexec()):
        pytest.skip("needs mpi4py and mpiexec: pip install mpi4py mpich")
    return lambda ranks: [program, "-n", str(ranks), sys.executable]
