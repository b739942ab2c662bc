import json
import linecache
import re
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pyopencl as cl
import pytest
import scipy.sparse

import clnn
from clnn.cli import main
from clnn.runtime import peak, profile_table, profiling
from clnn.runtime.device import with_family
from clnn.runtime.queue import Queue
from tests.helpers import blobs, described, flat, python

A, B = np.ones((70, 40), np.float32), np.ones((40, 33), np.float32)


def test_a_product_on_a_card():
    card = replace(with_family(clnn.get_device(), "gpu"), shares_memory=False, compute_units=9)
    with clnn.profile() as recorded:
        assert (clnn.matmul(A, B, device=card) == 40).all()
    (launch,) = recorded.launches
    assert launch[:2] == ("matmul", "dense/matmul_gpu") and launch.device == card
    assert (launch.grid, launch.group) == (6 * 64, 64)
    assert launch.bytes == A.nbytes + B.nbytes + 70 * 33 * 4 and 0 < launch.seconds < 60
    moved = [(copy.direction, copy.bytes) for copy in recorded.copies]
    assert moved == [("to device", A.nbytes), ("to device", B.nbytes), ("to host", 70 * 33 * 4)]
    assert all(copy.seconds >= 0 for copy in recorded.copies)
    assert re.search(r"dense/matmul_gpu: matmul +1 +[\d.]+ +[\d.]+ +384 +64 ", str(recorded))
    assert "Launches: 1. Copies: 3. Waits: 1." in str(recorded)


def test_it_sees_small_calls_and_other_threads_and_only_while_it_is_on():
    X, y = blobs()
    model = clnn.MLPClassifier(5, max_iter=2, random_state=0).fit(X, y)
    with clnn.profile() as outer:
        model.predict(X[:1])
        first = len(outer.launches)
        with clnn.profile() as inner, ThreadPoolExecutor(1) as pool:
            pool.submit(clnn.matmul, A, B).result()
    clnn.matmul(A, B)
    assert first and [launch.kernel for launch in inner.launches] == ["matmul"]
    assert outer.launches[first:] == inner.launches
    assert all(launch.seconds >= 0 for launch in outer.launches)


def test_repeated_small_calls_make_no_new_kernel_handles():
    a = np.ones((8, 8), np.float32)
    clnn.matmul(a, a)
    generated = set(linecache.cache)  # pyopencl leaves the code for each handle there
    with clnn.profile() as profile:
        for _ in range(5):
            clnn.matmul(a, a)
    assert len(profile.launches) >= 5
    assert set(linecache.cache) == generated


def test_it_changes_no_result_and_leaves_the_queue_untimed(any_memory):
    def trained():
        model = clnn.MLPClassifier(5, max_iter=3, random_state=0, device=any_memory)
        return flat(model.fit(*blobs()))

    with clnn.profile() as recorded:
        seen = trained()
    assert recorded.launches and np.array_equal(seen, trained())
    assert not Queue(any_memory).handle.properties & cl.command_queue_properties.PROFILING_ENABLE


def test_an_error_ends_it():
    with pytest.raises(ValueError, match="do not multiply"), clnn.profile() as recorded:
        clnn.matmul(A, A)
    clnn.matmul(A, B)
    assert not recorded.launches and "Launches: 0." in str(recorded)


def test_a_long_profile_keeps_every_launch(monkeypatch):
    monkeypatch.setattr("clnn.runtime.profiling._MOST_PENDING", 2)
    with clnn.profile() as recorded:
        for _ in range(11):
            clnn.matmul(A, B)
    assert len(recorded.launches) == 11


@pytest.mark.parametrize("is_first", [False, True])
def test_the_option_prints_it_on_standard_error(tmp_path, capsys, is_first):
    (tmp_path / "a.mtx").write_text("%%MatrixMarket matrix coordinate real general\n2 3 1\n1 3 5\n")
    words = ["transpose", str(tmp_path / "a.mtx"), "-o", str(tmp_path / "b.mtx")]
    assert main(["--profile", *words] if is_first else [*words, "--profile"]) == 0
    printed = capsys.readouterr()
    assert "sparse/transpose" in printed.err and "Launches" not in printed.out
    assert main(words) == 0 and "Launches" not in capsys.readouterr().err


PRODUCTS = "import clnn, numpy; [clnn.matmul(*numpy.ones((2, 9, 9), t)) for t in 'fdf']"


def test_the_rendered_source_is_dumped(tmp_path):
    assert python("-c", PRODUCTS, CLNN_DUMP=str(tmp_path / "new")).returncode == 0
    sources = [path.read_text() for path in (tmp_path / "new").glob("dense-matmul_*.cl")]
    assert sorted("typedef double real" in source for source in sources) == [False, True]
    assert all("void matmul(" in source and "${" not in source for source in sources)


def test_a_dump_that_cannot_be_written_is_named(tmp_path):
    (tmp_path / "file").touch()
    assert "CLNN_DUMP is" in python("-c", PRODUCTS, CLNN_DUMP=str(tmp_path / "file")).stderr


@pytest.mark.parametrize(
    ("name", "driver", "seconds"),
    [("Apple M2", "Apple 1.2 1.0", 1e-3), ("AMD Radeon Pro 5500M", "Apple 1.2", 24e-6)],
)
def test_apples_own_chips_count_time_in_ticks(name, driver, seconds):
    event = SimpleNamespace(wait=lambda: None, profile=SimpleNamespace(start=0, end=24_000))
    with clnn.profile() as recorded:
        profiling.note(profiling.Copy("fill", 4, described(name, driver=driver)), event)
    assert recorded.copies[0].seconds == pytest.approx(seconds)


@pytest.mark.parametrize("options", [{}, {"batch_size": 2}, {"variant": "gemm"}])
def test_a_fit_counts_its_products(device, options):
    X, y = blobs()
    model = clnn.MLPClassifier((70, 5), max_iter=3, random_state=0, device=device, **options)
    with clnn.profile() as recorded:
        model.fit(X, y)
    first, later = 7 * 70, 70 * 5 + 5 * 3
    assert sum(own.flops or 0 for own in recorded.launches) == 3 * 150 * 2 * (2 * first + 3 * later)
    if device.family == "cpu":
        launch = next(own for own in recorded.launches if own.stages)
        assert sum(stage.seconds for stage in launch.stages) == pytest.approx(launch.seconds)
        assert all(stage.seconds > 0 for stage in launch.stages)
        assert re.search(r"\n  layer 2, forward +[\d.]+ +[\d.]+ +[\d.]+ +\d+%", str(recorded))
        assert "  layer 3, backward" in str(recorded)


def test_products_have_their_counts_and_other_launches_none(device):
    S = scipy.sparse.random(70, 40, 0.2, "csr", np.float32, random_state=0)
    with clnn.profile() as recorded:
        clnn.matmul(A, B, device=device)
        clnn.sparse.matmul(S, B, device=device)
    dense, sparse = ((own.flops, own.traffic) for own in recorded.launches if own.flops is not None)
    assert dense == (2 * 70 * 40 * 33, A.nbytes + B.nbytes + 70 * 33 * 4)
    assert sparse == (2 * S.nnz * 33, 8 * S.nnz + 4 * 71 + B.nbytes + 70 * 33 * 4)


def test_the_share_is_the_floor_over_the_time(monkeypatch):
    monkeypatch.setattr(peak, "_known", lambda index: peak.Peak(100e9, 50e9, 10e9))
    launch = profiling.Launch("k", "p", 1, 1, 0, clnn.get_device(), 1.0, flops=20e9, traffic=1e9)
    for change, cells in (
        ({}, ["20.0", "1.0", "20%"]),
        ({"float64": True}, ["20.0", "1.0", "40%"]),
        ({"traffic": 9e9}, ["20.0", "9.0", "90%"]),
    ):
        assert profile_table.lines([launch._replace(**change)], [])[1].split()[-3:] == cells


def test_the_peak_is_measured_and_kept(capsys):
    assert main(["devices", "--peak", "--json"]) == 0
    (found,) = (row["peak"] for row in json.loads(capsys.readouterr().out) if row["default"])
    assert found["float32"] > 0 and found["bandwidth"] > 0
    assert peak._known(clnn.get_device().index)._asdict() == found
