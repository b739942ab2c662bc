import json
import signal
import subprocess
import time
from pathlib import Path

import pytest

import clnn
from clnn.cli import main
from tests.cli.table import TABLE
from tests.helpers import assert_close, flat

TRAIN = "train table.csv --target kind --hidden 6 --activation tanh --batch-size 32 --json"


@pytest.fixture
def run(mpiexec, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    TABLE.to_csv("table.csv", index=False)

    def run(ranks, line, status=0):
        command = [*mpiexec(ranks), "-m", "clnn", *line.split(), "--mpi"]
        done = subprocess.run(command, capture_output=True, text=True, timeout=300)
        assert done.returncode == status, done.stderr
        return done

    return run


@pytest.mark.parametrize("options", ["--dropout 0.2 --validation-fraction 0.2", "--solver pso"])
def test_a_checkpoint_resumes_on_another_number_of_ranks(run, capsys, options):
    main(f"{TRAIN} {options} --epochs 9 -o alone".split())
    expected = json.loads(capsys.readouterr().out)
    run(2, f"{TRAIN} {options} --epochs 4 --checkpoint state")
    done = run(3, "train table.csv --resume state --epochs 9 -o m --json")
    result = json.loads(done.stdout)  # which one rank alone has printed
    assert done.stderr.count("Saved m") == 1 and result["ranks"] == 3
    for name in ("samples", "epochs", "test_accuracy"):
        assert result[name] == expected[name]
    assert_close(flat(clnn.load("m")), flat(clnn.load("alone")), "float32", 100)


def test_fewer_rows_than_ranks_and_shares_that_are_alike(run):
    for ranks, rows in ((3, 1), (2, 2)):
        Path("few.csv").write_text("x,y\n" + "1,a\n2,b\n" * rows)
        line = "train few.csv --test-fraction 0 --batch-size 1 --epochs 2 -o"
        main(f"{line} alone".split())
        run(ranks, f"{line} m")
        assert_close(flat(clnn.load("m")), flat(clnn.load("alone")), "float32", 100)


@pytest.mark.parametrize(
    ("line", "status", "message"),
    [
        ("train absent.csv", 1, "absent.csv: No such file"),
        ("train table.csv --hidden x", 2, "such as 256,128"),
        (f"{TRAIN} --solver sgd --learning-rate 1e30 --quiet", 1, "diverged"),
        (f"{TRAIN} --epochs 2 --quiet --checkpoint /dev/full", 1, "No space left"),
    ],
    ids=range(4),
)
def test_an_error_ends_the_job_with_one_message(run, line, status, message):
    err = run(2, line, status).stderr
    assert err.count("error:") == 1 and message in err.split("error:")[1] and "Traceback" not in err


def test_ctrl_c_saves_what_was_learned(run, mpiexec):
    line = f"{TRAIN} --epochs 999999 --patience 999999 --quiet --checkpoint state -o m --mpi"
    with subprocess.Popen(
        [*mpiexec(2), "-m", "clnn", *line.split()],
        stdout=subprocess.DEVNULL,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as job:
        while not Path("state").exists() and job.poll() is None:
            time.sleep(0.05)
        job.send_signal(signal.SIGINT)
        job.wait(120)
    assert clnn.load("m").n_iter_ == clnn.load("state").n_iter_ > 0


def test_challenge(run, mpiexec):
    network = "net --neurons 1024 --layers 3"
    main(f"generate {network} --count 200".split())
    report = json.loads(run(3, f"challenge {network} --json").stdout)
    assert (report["match"], report["inputs"], report["ranks"]) == (True, 200, 3)
    assert report["categories"] > 0
    # Only the second rank lacks the layers.
    arguments = [*mpiexec(1)[3:], "-m", "clnn", "challenge", "--mpi", *network.split()[1:]]
    command = [*mpiexec(1)[:3], *arguments, "net", ":", "-n", "1", *arguments, "absent"]
    done = subprocess.run(command, capture_output=True, text=True, timeout=300)
    assert done.returncode == 1 and "On rank 1: Layer 1 of 3 is missing" in done.stderr


def test_ranks_share_a_tabular_model_out(run, capsys):
    line = "train table.csv --target kind --model tabular --members 3 --hidden 6 --epochs 2 --json"
    main(line.split())
    alone, shared = json.loads(capsys.readouterr().out), json.loads(run(2, line).stdout)
    assert shared["ranks"] == 2 and shared["test_confusion"] == alone["test_confusion"]
