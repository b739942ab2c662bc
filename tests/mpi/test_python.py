import os
import shutil
import subprocess
import sys

import pytest

from tests.helpers import ROOT, python


def job(command, **environment):
    """In a session of its own, since a launcher that aborts may signal its whole group."""
    captured = {"capture_output": True, "text": True, "start_new_session": True}
    return subprocess.run(command, cwd=ROOT, env=os.environ | environment, timeout=600, **captured)


@pytest.mark.parametrize(("ranks", "family"), [(2, "cpu"), (3, "cpu"), (2, "gpu")])
@pytest.mark.parametrize("part", ["fits", "cases"])
def test_ranks_give_what_one_process_does(mpiexec, ranks, family, part):
    done = job(
        [*mpiexec(ranks), "-m", "tests.mpi.ranks", part], CLNN_KERNELS=family, CLNN_THREADS=""
    )
    assert (done.returncode, done.stdout) == (0, "passed\n"), done.stdout + done.stderr


BETWEEN_FITS = """
from mpi4py import MPI
import clnn
from tests.helpers import blobs

model = clnn.MLPClassifier(max_iter=1, comm=MPI.COMM_WORLD).fit(*blobs())
if MPI.COMM_WORLD.rank:
    {ending}
model.fit(*blobs())
"""


@pytest.mark.parametrize(
    ("ending", "message"),
    [("raise KeyError('its own')", "its own"), ("raise SystemExit", "Another rank has ended")],
)
def test_a_rank_that_ends_in_the_users_own_code_ends_the_job(mpiexec, ending, message):
    done = job([*mpiexec(2), "-c", BETWEEN_FITS.format(ending=ending)])
    assert done.returncode and message in done.stderr


def test_without_mpi4py_all_else_works(tmp_path):
    (tmp_path / "a.csv").write_text("x,y\n" + "1,a\n2,b\n" * 9)
    code = "import sys; sys.modules['mpi4py'] = None; import clnn.cli; sys.exit(clnn.cli.main())"
    assert python("-c", code, "train", "a.csv", cwd=tmp_path).returncode == 0
    done = python("-c", code, "train", "a.csv", "--mpi", cwd=tmp_path)
    assert (
        done.returncode == 1
        and done.stderr.count("\n") == 1
        and "pip install mpi4py" in done.stderr
    )


def test_what_is_no_communicator(mpiexec):
    code = "import clnn; clnn.SparseNetwork([[[1]]], 0, comm='world')"
    assert "comm must be an mpi4py communicator" in python("-c", code).stderr


PAST_TWO_GIBIBYTES = """
import numpy as np
from mpi4py import MPI
from clnn.parallel.ranks import RankGroup

assert MPI.get_vendor()[0] == "Open MPI"
ranks, shares = RankGroup(MPI.COMM_WORLD), []
if not ranks.rank:
    shares = [None, np.zeros(2**31 + 8, np.uint8)]
    shares[1][-1] = 7
with ranks.together():
    share = ranks.scatter(shares)
if ranks.rank:
    print(share.size, share[-1])
"""


def test_open_mpi_scatters_more_than_two_gibibytes(mpiexec):
    if not (program := shutil.which("mpiexec.openmpi")):
        (pytest.fail if os.environ.get("CLNN_CI") else pytest.skip)("needs Debian's openmpi-bin")
    options = ["--allow-run-as-root", "--oversubscribe", "-n", "2"]
    command = [program, *options, sys.executable, "-c", PAST_TWO_GIBIBYTES]
    done = job(command, MPI4PY_LIBMPI="libmpi.so.40")
    assert (done.returncode, done.stdout) == (0, f"{2**31 + 8} 7\n"), done.stderr


UNSENDABLE = """
from mpi4py import MPI
from clnn.parallel.ranks import RankGroup

ranks = RankGroup(MPI.COMM_WORLD)
try:
    with ranks.together():
        ranks.scatter([None, lambda: 0])
except Exception:
    pass
"""


def test_an_error_within_an_exchange_ends_the_job(mpiexec):
    done = job([*mpiexec(2), "-c", UNSENDABLE])
    assert done.returncode and "pickle" in done.stderr
