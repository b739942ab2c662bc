"""Kills, full disks, checkpoints."""

import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest

import clnn
from clnn.formats.model_file import read_model
from tests.cli.table import TABLE
from tests.helpers import press_ctrl_c_after, python

TRAIN = "train table.csv --target kind --hidden 6 --quiet"
SOLVERS = [
    "--batch-size 32 --dropout 0.2",
    "--solver sgd --batch-size 50 --balanced",
    "--solver rprop",
    "--solver pso --swarm-size 10 --neighborhood ring",
    "--learning-rate 0.3 --batch-size 16 --validation-fraction 0.2 --patience 30",
    "--solver pso --validation-fraction 0.2 --patience 3",
]


def assert_same_model(first, second):
    (description, arrays), (other, other_arrays) = read_model(first), read_model(second)
    assert description == other
    np.testing.assert_equal(arrays, other_arrays)


@pytest.mark.parametrize("options", SOLVERS)
def test_a_resumed_run_ends_as_an_unbroken_one(run, monkeypatch, device, options):
    monkeypatch.setenv("CLNN_KERNELS", device.family)
    run(f"{TRAIN} {options} --epochs 25 -o whole")
    run(f"{TRAIN} {options} --epochs 3 --checkpoint state")
    with monkeypatch.context() as patch:
        press_ctrl_c_after(patch, 17)
        status = 130 if clnn.load("whole").n_iter_ > 17 else 0
        assert "after epoch 3" in run("train table.csv --resume state --epochs 25", status).out
    for _ in range(2):  # the second finds that it has ended
        run(f"{TRAIN} {options} --epochs 25 --checkpoint state --resume -o resumed")
        assert_same_model("resumed", "whole")
    np.testing.assert_equal(clnn.load("state").coefs_, clnn.load("whole").coefs_)


def test_a_swarm_that_ranks_its_samples_resumes_exactly(run):
    np.save("many.npy", np.random.default_rng(0).normal(size=(3000, 5)))
    line = "train many.npy --solver pso --hidden 4 --patience 99 --quiet"
    run(f"{line} --epochs 30 -o whole")
    run(f"{line} --epochs 13 --checkpoint -o resumed")
    run(f"{line} --epochs 30 --resume -o resumed")
    assert_same_model("resumed", "whole")


def test_a_schedule_is_followed_or_refused(run):
    run(f"{TRAIN} --schedule cosine --epochs 2 --checkpoint state")
    assert "with --epochs 2," in run("train table.csv --resume state --epochs 3", 1).err
    assert "needs --schedule cosine" in run(f"{TRAIN} --warmup 0.3", 1).err
    assert "needs --solver sgd" in run(f"{TRAIN} --schedule adaptive", 1).err


def test_a_checkpoint_goes_on_only_as_it_began(run):
    assert "Resuming" not in run(f"{TRAIN} --epochs 2 --checkpoint state --resume -o m").out
    assert "with --hidden 6, and cannot go on with --hidden 7" in (
        run("train table.csv --resume state --hidden 7", 1).err
    )
    assert "after epoch 2" in run("train table.csv --resume state --solver adam").out
    assert "with --solver adam," in run("train table.csv --resume state --solver sgd", 1).err
    assert "with --seed 0" in run("train table.csv --resume state --seed 1", 1).err
    assert "m is a finished model" in run("train table.csv --resume m", 1).err
    TABLE.assign(a=TABLE["a"] + 1e-3).to_csv("other.csv", index=False)
    assert "made on other data" in run("train other.csv --resume state", 1).err
    Path("state").write_bytes(Path("state").read_bytes()[:-5])
    assert "state is not a clnn model, or is cut off" in run(f"{TRAIN} --resume state", 1).err


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGINT, signal.SIGTERM])
def test_a_signal_loses_nothing(run, number):
    line = f"{TRAIN} --batch-size 8 --patience 999999"
    command = f"{line} --epochs 999999 --checkpoint state --checkpoint-every 2 -o m".split()
    with subprocess.Popen(
        [sys.executable, "-m", "clnn", *command],
        stdout=subprocess.DEVNULL,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as child:
        while not Path("state").exists() and child.poll() is None:
            time.sleep(0.05)
        child.send_signal(number)
        assert child.wait(120) == (-number if number == signal.SIGKILL else 130)
    epochs = clnn.load("state").n_iter_
    assert not Path("m").exists() if number == signal.SIGKILL else clnn.load("m").n_iter_ == epochs
    run(f"{line} --epochs {epochs + 5} -o whole")
    run(f"{line} --epochs {epochs + 5} --resume state -o resumed")
    assert_same_model("resumed", "whole")


def test_ctrl_c_before_the_first_epoch_keeps_the_earlier_model(run, monkeypatch):
    run(f"{TRAIN} --epochs 2 -o m")
    press_ctrl_c_after(monkeypatch, 0)
    assert run(f"{TRAIN} -o m", 130).err == "clnn: interrupted\n"
    assert clnn.load("m").n_iter_ == 2


# Once the work is done, the file that is being written can grow no further than 300 bytes.
FAULTY = """
import os, resource, signal, sys
from clnn.cli import main

def limit(event, arguments):
    if event == "open" and str(arguments[0]).endswith(".part") and arguments[1] == "x":
        signal.signal(signal.SIGXFSZ, signal.SIG_DFL if sys.argv[1] == "kill" else signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        resource.setrlimit(resource.RLIMIT_FSIZE, (300, 300))

sys.addaudithook(limit)
sys.exit(main(sys.argv[2:]))
"""


@pytest.mark.parametrize(
    ("fault", "line", "output"),
    [
        ("kill", f"{TRAIN} --epochs 1 -o out", "out"),
        ("full", f"{TRAIN} --epochs 1 -o out", "out"),
        ("full", f"{TRAIN} --epochs 1 --checkpoint out", "out"),
        ("full", f"{TRAIN} --epochs 1 --plot out.png", "out.png"),
        ("full", "predict m table.csv -o out", "out"),
        ("kill", "transpose a.tsv -o out.mtx", "out.mtx"),
        ("full", "transpose a.tsv -o out.npz", "out.npz"),
        ("full", "generate . --neurons 1024 --layers 1 --force", "neuron1024-l9-categories.tsv"),
    ],
    ids=range(8),
)
def test_a_write_that_fails_leaves_the_earlier_file(run, tmp_path, fault, line, output):
    run(f"{TRAIN} --epochs 1 -o m")
    Path("a.tsv").write_text("".join(f"{n}\t{n}\t0.5\n" for n in range(1, 200)))
    Path(output).write_text("earlier")
    child = python("-c", FAULTY, fault, *line.split(), cwd=tmp_path)
    assert Path(output).read_text() == "earlier"
    if fault == "kill":
        assert child.returncode == -signal.SIGXFSZ
    else:
        assert child.returncode == 1 and "Traceback" not in child.stderr
        assert child.stderr.endswith(": File too large\n") and not list(tmp_path.rglob("*.part"))


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs Linux's /dev/full")
def test_a_full_standard_output(run):
    run(f"{TRAIN} --epochs 1 -o m")
    with open("/dev/full", "w") as full:
        command = [sys.executable, "-m", "clnn", "predict", "m", "table.csv"]
        child = subprocess.run(command, stdout=full, stderr=subprocess.PIPE, text=True)
    assert child.returncode == 1 and child.stderr.count("\n") == 1 and "No space" in child.stderr
