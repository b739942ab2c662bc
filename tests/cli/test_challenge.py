import gzip
import json
import shutil

import numpy as np
import pytest
import scipy.io
import scipy.signal
import scipy.sparse as sp

import clnn
from clnn.cli import main
from clnn.formats import challenge, matrices, radix_net
from tests.reference import sparse_network as reference

SIZE = ["--neurons", "1024", "--layers", "8"]


@pytest.fixture(scope="module")
def generated(tmp_path_factory):
    folder = tmp_path_factory.mktemp("generated") / "net"
    assert main(["generate", str(folder), *SIZE, "--count", "200"]) == 0
    return folder


@pytest.fixture
def layout(generated, tmp_path):
    return challenge.Layout(shutil.copytree(generated, tmp_path / "net"), 1024, 8)


def run(layout, capsys, *more):
    capsys.readouterr()
    status = main(["challenge", str(layout.folder), *SIZE, "--json", *map(str, more)])
    out, err = capsys.readouterr()
    return status, json.loads(out or "null"), err


def test_the_generated_truth_is_the_reference_s(layout):
    weights = [clnn.read_matrix(path) for path in layout.layer_files()]
    inputs = clnn.read_matrix(layout.inputs, (200, 1024))
    alive = np.flatnonzero(reference.forward(weights, [-0.3] * 8, 32, inputs).any(axis=1))
    assert 0 < len(alive) < 200
    assert layout.truth.read_text().split() == [str(row + 1) for row in alive]
    assert layout.layer(0).read_text().startswith("1\t1\t0.0625\n")


@pytest.mark.parametrize("neurons", challenge.BIASES)
def test_layers_follow_the_radix_rule(neurons):
    period = neurons // 16
    depth = period.bit_length() - 1
    net = radix_net.RadixNet(neurons, 2 * depth)
    for step in (0, depth - 1):
        first, later = net[step].tocoo(), net[depth + step]
        assert set(np.unique((first.row - first.col) % period)) == {0, 2**step}
        assert net[step].has_canonical_format and first.nnz == 32 * neurons
        assert (later != net[step]).nnz and (later.sum(axis=0) == 2).all()


def test_the_first_block_is_the_official_one(data_folder):
    files = challenge.Layout(data_folder / "challenge", 1024, 6).layer_files()
    for made, path in zip(radix_net.RadixNet(1024, 6), files, strict=True):
        assert not (made != clnn.read_matrix(path)).nnz


def test_inputs_come_from_idx_images(tmp_path):
    images = np.random.default_rng(0).integers(256, size=(3, 28, 28), dtype=np.uint8)
    header = bytes([0, 0, 8, 3]) + np.array(images.shape, ">u4").tobytes()
    (tmp_path / "train-images-idx3-ubyte.gz").write_bytes(gzip.compress(header + images.tobytes()))
    options = ["--neurons", "4096", "--layers", "1", "--images", str(tmp_path), "--no-truth"]
    assert main(["generate", str(tmp_path), *options]) == 0
    resized = scipy.signal.resample(scipy.signal.resample(images, 64, axis=1), 64, axis=2)
    expected = [(image > 184.5).ravel("F") for image in resized]
    found = clnn.read_matrix(tmp_path / "sparse-images-4096.tsv", (3, 4096))
    np.testing.assert_array_equal(found.toarray(), expected)


def test_generate_replaces_nothing_unasked(layout, capsys):
    command = ["generate", str(layout.folder), *SIZE, "--count", "5", "--no-truth"]
    assert main(command) == 1 and "--force" in capsys.readouterr().err
    assert run(layout, capsys)[1]["match"] is True
    assert main([*command, "--force"]) == 0
    assert run(layout, capsys)[1]["match"] is None  # the old truth went with the old inputs


def test_a_shallower_network_leaves_nothing_of_the_old(layout, capsys):
    size = ["--neurons", "1024", "--layers", "2", "--count", "5"]
    assert main(["generate", str(layout.folder), *size, "--force"]) == 0
    assert f"Removed {layout.truth}" in capsys.readouterr().out
    assert "Layer 3 of 8 is missing" in run(layout, capsys)[2]


def test_quoted_categories_and_an_input_that_is_no_number(layout, capsys):
    layout.truth.write_text("".join(f'"{n}"\n' for n in layout.truth.read_text().split()))
    assert run(layout, capsys)[1]["match"] is True
    layout.inputs.write_text("1 1 1\n3 7 nan\n")
    assert f"{layout.inputs}: row 3, column 7 is NaN" in run(layout, capsys)[2]


def test_the_report(layout, capsys):
    for path in (layout.inputs, layout.truth, layout.layer(3)):
        path.with_suffix(".tsv.gz").write_bytes(gzip.compress(path.read_bytes()))
        path.unlink()
    status, report, _ = run(layout, capsys)
    assert (status, report["match"], report["inputs"], report["edges"]) == (0, True, 200, 8 * 2**15)
    assert report["edges_per_second"] == pytest.approx(200 * 8 * 2**15 / report["seconds"])
    assert main(["challenge", str(layout.folder), *SIZE]) == 0
    out, err = capsys.readouterr()
    assert "edges per second" in out and "which match" in out and "Running" in err


def test_matrix_market_inputs_and_truth(layout, capsys):
    inputs, truth = layout.folder / "in.mtx", layout.folder / "truth.mtx"
    scipy.io.mmwrite(inputs, clnn.read_matrix(layout.inputs, (200, 1024))[:50])
    alive = np.isin(np.arange(50), challenge.read_truth(layout.truth))
    scipy.io.mmwrite(truth, sp.coo_array(alive[:, None].astype(int)), field="pattern")
    assert run(layout, capsys, "--inputs", inputs)[1]["match"] is None
    assert run(layout, capsys, "--inputs", inputs, "--truth", truth)[1]["match"] is True


def test_a_mismatch_fails(layout, capsys):
    first, *rest = layout.truth.read_text().split()
    layout.truth.write_text("\n".join([*rest, "999"]))
    status, report, err = run(layout, capsys)
    assert (status, report["match"]) == (1, False)
    assert f"1 (999) missing and 1 ({first}) unexpected" in err


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("neuron1024/n1024-l5.tsv", None, "Layer 5 of 8 is missing"),
        ("neuron1024/n1024-l5.tsv", "1\t1\t1\n2\tx\t1\n", "n1024-l5.tsv, line 2: the column"),
        ("neuron1024/n1024-l5.tsv", "1\t1025\t1\n", "n1024-l5.tsv, line 1: column 1025"),
        ("neuron1024/n1024-l5.tsv", "1\t1\tnan\n", "n1024-l5.tsv has a weight that is NaN"),
        ("neuron1024/n1024-l5.tsv", "", "n1024-l5.tsv has no entries"),
        ("sparse-images-1024.tsv", None, "Name the inputs with --inputs"),
        ("sparse-images-1024.tsv", "", "has no entries"),
        ("sparse-images-1024.tsv", "1\t1\t1\n" * 30 + "a\tb\tc\n", "1024.tsv, line 31: the row"),
        ("neuron1024-l8-categories.tsv", "3\n0\n", "line 2: categories count from 1"),
    ],
)
def test_a_bad_file_is_named(layout, capsys, monkeypatch, name, content, message):
    monkeypatch.setattr(matrices, "_PART_BYTES", 59)
    layout.inputs.write_text("1\t1\t1\n")
    path = layout.folder / name
    path.unlink() if content is None else path.write_text(content)
    status, _, err = run(layout, capsys)
    assert status == 1 and message in err and err.count("\n") == 1


def test_inputs_read_in_parts_equal_those_read_whole(layout, monkeypatch):
    monkeypatch.setattr(matrices, "_PART_BYTES", 5000)
    parts = challenge.read_inputs(layout.inputs, 1024)
    assert not (parts != clnn.read_matrix(layout.inputs, (200, 1024))).nnz
