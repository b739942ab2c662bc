"""Pipes and terminals that die while a command runs."""

import errno
import os
import signal
import subprocess
import sys
from contextlib import nullcontext
from pathlib import Path
from types import SimpleNamespace

import pytest

import clnn
from clnn.cli import streams
from clnn.models import saving

CLNN = [sys.executable, "-m", "clnn"]
TRAIN = "train table.csv --target kind --hidden 6"
ENDLESS = f"{TRAIN} --epochs 9999999 --patience 9999999 -o m"


def as_in_a_terminal():
    for number in (signal.SIGINT, signal.SIGHUP):
        signal.signal(number, signal.SIG_DFL)


def read_until_training(descriptor):
    heard = b""
    while b"loss" not in heard:
        more = os.read(descriptor, 4096)
        assert more, heard
        heard += more


@pytest.mark.parametrize(
    ("line", "outputs"),
    [
        (f"{TRAIN} --epochs 3 -o m --plot p.png --checkpoint c", ["m", "p.png", "c"]),
        (f"{TRAIN} --epochs 3 -o m --json", ["m"]),
        ("generate g --neurons 1024 --layers 1 --count 9", ["g/sparse-images-1024.tsv"]),
    ],
    ids=["train", "json", "generate"],
)
def test_without_a_reader_the_outputs_are_written(run, line, outputs):
    reader, writer = os.pipe()
    os.close(reader)
    child = subprocess.run([*CLNN, *line.split()], stdout=writer, stderr=writer, timeout=300)
    os.close(writer)
    assert child.returncode == 0 and all(Path(output).stat().st_size for output in outputs)


@pytest.mark.parametrize(
    ("redirection", "status"), [("2>&-", 0), (">&-", 1), ("2>/dev/full", 0), (">/dev/full", 1)]
)
def test_a_closed_or_full_stream_costs_no_model(run, redirection, status):
    if "full" in redirection and not Path("/dev/full").exists():
        pytest.skip("needs Linux's /dev/full")
    line = ["sh", "-c", f'"$@" {redirection}', "sh", *CLNN, *f"{TRAIN} --epochs 3 -o m".split()]
    child = subprocess.run(line, capture_output=True, text=True, timeout=300)
    assert child.returncode == status and clnn.load("m").n_iter_ == 3
    assert ("error: standard output" in child.stderr) == bool(status)


@pytest.mark.parametrize(
    ("opened", "number"),
    [(os.pipe, signal.SIGINT), (os.openpty, signal.SIGHUP)],
    ids=["ctrl-c ends tee too", "the terminal closes"],
)
def test_repeated_signals_and_a_dead_stream_cost_no_model(run, opened, number):
    reader, writer = opened()
    with subprocess.Popen(
        [*CLNN, *ENDLESS.split()],
        stdout=writer,
        stderr=writer,
        preexec_fn=as_in_a_terminal,
        env=os.environ | {"TQDM_NCOLS": "80", "TQDM_NROWS": "24"},
    ) as child:
        os.close(writer)
        try:
            read_until_training(reader)
            os.close(reader)
            for _ in range(3):
                child.send_signal(number)
            assert child.wait(120) in (130, 1)
        finally:
            child.kill()
    assert clnn.load("m").n_iter_ > 1


def test_ctrl_c_while_saving_waits_for_the_file(run, monkeypatch):
    write = saving.write_model
    monkeypatch.setattr(
        saving, "write_model", lambda *given: (signal.raise_signal(signal.SIGTERM), write(*given))
    )
    run(f"{TRAIN} --epochs 3 -o m", 130)
    assert clnn.load("m").n_iter_ == 3


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs Linux's /dev/full")
def test_a_checkpoint_that_cannot_be_written_costs_no_model(run):
    out, err = run(
        f"{TRAIN} --epochs 9 --quiet --checkpoint /dev/full --checkpoint-every 2 -o m", 1
    )
    assert clnn.load("m").n_iter_ == 9 and "Saved m" in out and "Saved /dev/full" not in out
    assert err.count("warning: The checkpoint") == 1 and "error: /dev/full: No space" in err


@pytest.mark.parametrize(("system", "is_closed"), [("win32", True), ("linux", False)])
def test_windows_calls_a_closed_pipe_an_invalid_argument(monkeypatch, system, is_closed):
    def write(_):
        raise failure

    failure = OSError(errno.EINVAL, "Invalid argument")
    stream = SimpleNamespace(buffer=SimpleNamespace(write=write), flush=bool, failure=failure)
    monkeypatch.setattr(streams, "sys", SimpleNamespace(platform=system, stdout=stream))
    for step in (lambda: streams.write_bytes(b"1"), streams.require_delivered):
        with nullcontext() if is_closed else pytest.raises(OSError, match="Invalid argument"):
            step()
