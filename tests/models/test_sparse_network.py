import pickle
import tracemalloc
from collections.abc import Sequence
from itertools import pairwise

import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st

import clnn
from clnn import SparseNetwork
from clnn.formats import challenge
from clnn.formats.matrices import write_matrix
from clnn.runtime.device import with_family
from clnn.sparse_network import inference
from clnn.sparse_network.tiles_cpu import CpuTiles
from clnn.sparse_network.tiles_gpu import GpuTiles
from tests.helpers import assert_close, needs
from tests.reference import sparse_network as reference
from tests.sparse.cases import messy

VARIANTS = list(inference.VARIANTS)


def layers(widths, per_column=4, seed=0):
    return [messy(a, b, per_column * b, seed=seed + i) for i, (a, b) in enumerate(pairwise(widths))]


def assert_forward(network, weights, biases, samples):
    expected = reference.forward(weights, biases, network.cap, samples)
    found = network.forward(samples)
    assert (found.format, found.dtype) == ("csr", network.dtype) and (found.data > 0).all()
    assert sp.csr_array((found.data, found.indices, found.indptr), found.shape).has_canonical_format
    assert_close(found.toarray(), expected, network.dtype, 100)
    np.testing.assert_array_equal(network.categories(samples), np.flatnonzero(expected.any(axis=1)))


def fading(rows, depth=12, width=20):
    """Layers that take 1 from every value, and rows that live for different numbers of them."""
    random = np.random.default_rng(0)
    weights = [sp.csr_array(random.permutation(np.eye(width))) for _ in range(depth)]
    lives = np.floor(random.exponential(depth / 3, (rows, 1))) + 0.5
    return weights, sp.csr_array(lives * (random.random((rows, width)) < 0.3))


@pytest.fixture
def small_batches(monkeypatch):
    monkeypatch.setattr(inference, "_MOST_BYTES", 20 * 4 * 128)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("variant", VARIANTS)
def test_signed_layers_of_differing_widths(device, variant, dtype):
    needs(dtype)
    weights, random = layers([37, 130, 1, 19, 65]), np.random.default_rng(1)
    biases = [-0.2, random.normal(size=1), random.normal(size=19), -random.random(65)]
    network = SparseNetwork(weights, biases, cap=2, device=device, variant=variant, dtype=dtype)
    for rows in (0, 1, 67, 300):
        assert_forward(network, weights, biases, messy(rows, 37, 5 * rows, skew=2))


@given(
    st.lists(st.integers(0, 40), min_size=2, max_size=6),
    st.integers(1, 150),
    st.sampled_from(VARIANTS),
    st.sampled_from([None, 0.75]),
    st.integers(0, 99),
)
def test_any_network(device, widths, rows, variant, cap, seed):
    random, weights = np.random.default_rng(seed), layers(widths, 3, seed)
    biases = [random.normal(size=width) - 3 * random.random() for width in widths[1:]]
    network = SparseNetwork(weights, biases, cap=cap, device=device, variant=variant)
    assert_forward(network, weights, biases, messy(rows, widths[0], 9 * rows, seed=seed))


@pytest.mark.parametrize(
    "convert",
    [
        sp.csc_array,
        sp.coo_matrix,
        lambda y: y.toarray(),
        lambda y: np.asfortranarray(y.toarray()),
        lambda y: y.toarray().tolist(),
        lambda y: y != 0,
        lambda y: sp.csr_array((y.data, y.indices.astype("i8"), y.indptr.astype("i8")), y.shape),
    ],
)
@pytest.mark.parametrize("variant", inference.VARIANTS)
def test_samples_in_any_form(device, variant, convert):
    weights, samples = layers([27, 9]), convert(messy(83, 27, 400, np.float64))
    network = SparseNetwork(weights, [0], device=device, variant=variant)
    assert_forward(network, weights, [0], samples)
    assert sp.isspmatrix(network.forward(samples)) == sp.isspmatrix(samples)


def test_layers_wider_than_16_bit_indices(device):
    weights = layers([70_000, 5], 30_000)
    network = SparseNetwork(weights, [0.1], device=device, variant="tiled")
    assert_forward(network, weights, [0.1], messy(3, 70_000, 500))


@pytest.mark.parametrize("variant", VARIANTS)
def test_dying_rows_in_many_batches(device, variant, small_batches):
    weights, samples = fading(3001)
    shares = []
    network = SparseNetwork(weights, -1, device=device, variant=variant)
    assert_forward(network, weights, [-1] * 12, samples)
    assert 0 < len(network.categories(samples, progress=shares.append)) < 300
    assert shares == sorted(shares) and shares[-1] == 1


def test_a_gpu_drops_dead_rows_itself(monkeypatch):
    weights, samples = fading(2000)
    living, sift = [], GpuTiles._sift

    def counted(tiles, queue, state):
        sift(tiles, queue, state)
        living.append(queue.read(state["status"])[0])

    monkeypatch.setattr(GpuTiles, "_sift", counted)
    device = with_family(clnn.get_device(), "gpu")
    SparseNetwork(weights, -1, device=device, variant="tiled").categories(samples)
    networks = (SparseNetwork(weights[:n], -1, variant="csc") for n in (1, 2, 3, 4, 6, 9))
    assert living == [len(network.categories(samples)) for network in networks]
    assert living[-1] < 2000 / 4


def test_dead_rows_are_not_computed(monkeypatch):
    device = with_family(clnn.get_device(), "cpu")
    monkeypatch.setattr(inference, "_MOST_BYTES", 20 * 4 * 1024)
    weights, samples = fading(20_000)
    work, advance = [], CpuTiles.advance

    def counted(tiles, block, first, end, *rest):
        work.append((len(tiles) * (end - first), len(tiles), end))
        advance(tiles, block, first, end, *rest)

    monkeypatch.setattr(CpuTiles, "advance", counted)
    SparseNetwork(weights, -1, device=device, variant="tiled").categories(samples)
    assert sum(steps for steps, _, _ in work) < 20_000 * 12 / 2
    assert sum(end == 12 for _, _, end in work) < 10  # the 20 batches' survivors were pooled


@pytest.mark.parametrize("variant", VARIANTS)
def test_a_later_bias_revives_dead_rows(device, variant, small_batches):
    weights, samples = fading(500)
    biases = [-1] * 9 + [np.eye(20)[3] * 5 - 1, -1, -1]
    network = SparseNetwork(weights, biases, device=device, variant=variant)
    assert_forward(network, weights, biases, samples)
    assert len(network.categories(samples)) == 500


FIRST_STEP = {"cpu": "count_terms", "gpu": "classify"}  # of a sparse product


def test_csc_halves_a_batch_that_grows_too_large(device, monkeypatch, launches):
    monkeypatch.setattr(inference, "_MOST_BYTES", 2**20)
    weights, samples = [np.ones((2, 30_000)), messy(30_000, 3, 50)], messy(13, 2, 40)
    network = SparseNetwork(weights, [0, 0], device=device, variant="csc")
    network.forward(samples)
    assert launches.count(FIRST_STEP[device.family]) > 2
    assert_forward(network, weights, [0, 0], samples)


def test_auto_goes_over_to_tiles_as_the_activations_fill(device, launches):
    weights = [abs(w) for w in layers([2000] * 6)]
    samples = sp.eye(70, 2000, format="csr")
    network = SparseNetwork(weights, 0, device=device)
    network.forward(samples)
    assert 0 < launches.index(FIRST_STEP[device.family]) < launches.index("advance")
    assert_forward(network, weights, [0] * 5, samples)
    launches.clear()
    network.forward(np.ones((3, 2000)))
    assert "count_terms" not in launches


class Made(Sequence):
    def __init__(self, depth):
        self.depth, self.asked = depth, 0

    def __len__(self):
        return self.depth

    def __getitem__(self, number):
        self.asked += 1
        return sp.random(200, 200, 0.1, "csr", random_state=range(self.depth)[number]) / 10


@pytest.mark.parametrize("variant", inference.VARIANTS)
def test_memory_does_not_grow_with_depth(variant):
    def peak(depth):
        tracemalloc.start()
        network = SparseNetwork(Made(depth), 0, variant=variant, memory=0)
        assert len(network.categories(np.ones((5, 200)))) == 5
        try:
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    peak(2)
    assert peak(200) < 1.5 * peak(50)


def test_layers_that_fit_are_read_once():
    made = Made(20)
    network = SparseNetwork(made, 0)
    network.forward(np.ones((5, 200)))
    assert made.asked == 20


@pytest.mark.parametrize("variant", inference.VARIANTS)
def test_layers_stream_from_files(tmp_path, variant, small_batches):
    weights, samples = fading(400, depth=20)
    paths = [tmp_path / f"{i}.{'tsv.gz' if i % 2 else 'mtx'}" for i in range(20)]
    for path, matrix in zip(paths, weights, strict=True):
        write_matrix(path, matrix)
    network = SparseNetwork(paths, -1, variant=variant, widths=20, memory=0)
    assert_forward(network, weights, [-1] * 20, samples)
    write_matrix(paths[3], 2 * weights[3])
    with pytest.raises(ValueError, match=r"3\.tsv\.gz has changed"):
        network.forward(samples)


def test_the_callers_arrays_are_neither_changed_nor_kept():
    weights, bias, samples = layers([9, 9]), np.zeros(9), messy(9, 9, 40)
    before = pickle.dumps((weights, samples))
    network = SparseNetwork(weights, [bias])
    first = network.forward(samples).toarray()
    assert pickle.dumps((weights, samples)) == before
    for array in (weights[0].data, bias, network.weights[0].data, network.biases[0]):
        array += 1
    np.testing.assert_array_equal(network.forward(samples).toarray(), first)


def test_it_saves_and_pickles(tmp_path):
    weights, biases, samples = layers([9, 0, 12, 5]), [0, 1, np.arange(5) - 2], messy(9, 9, 40)
    network = SparseNetwork(weights, biases, cap=np.float32(1.5), variant="csc")
    network.forward(samples)
    clnn.save(network, tmp_path / "a.clnn")
    for copy in (clnn.load(tmp_path / "a.clnn"), pickle.loads(pickle.dumps(network))):
        assert (copy.cap, copy.variant, copy.widths) == (1.5, "csc", (9, 0, 12, 5))
        assert not hasattr(copy, "predict")
        assert_forward(copy, weights, biases, samples)


def stray(matrix):
    matrix.indices[-1] = 10**6
    return matrix


@pytest.mark.parametrize(
    ("weights", "biases", "options", "message"),
    [
        ([], [], {}, "at least one layer"),
        (sp.eye(3), [0], {}, "must be a list"),
        (np.eye(3), [0], {}, "must be a list"),
        ([np.eye(3)], None, {}, "biases must be a list"),
        ([np.eye(3)], [0, 0], {}, "1 layers and 2 biases"),
        ([np.eye(3)], [[0, 0]], {}, r"biases\[0\] must be a real number or 3"),
        ([np.eye(3)], [np.nan], {}, r"biases\[0\] must be finite"),
        ([np.eye(3), np.eye(4)], 0, {}, r"weights\[1\] has 4 rows, .* 3 columns"),
        ([np.eye(3) * 1e60], 0, {}, "infinite in float32"),
        ([np.eye(3) * 1j], 0, {}, "real numbers"),
        ([[[1], [1, 2]]], 0, {}, "not a matrix"),
        ([stray(messy(3, 3, 5))], 0, {}, r"weights\[0\] has an index out of range"),
        ([np.eye(3)], 0, {"cap": 0}, "cap must be a positive"),
        ([np.eye(3)], 0, {"cap": np.nan}, "cap must be a positive"),
        ([np.eye(3)], 0, {"variant": "csr"}, "auto, csc, tiled"),
        ([np.eye(3)], 0, {"dtype": "int8"}, "float32 or float64"),
        ([np.eye(3)], 0, {"widths": 4}, r"widths asks for \(4, 4\)"),
        ([np.eye(3)], 0, {"memory": "1G"}, "number of bytes"),
    ],
)
def test_a_bad_network_is_named(weights, biases, options, message):
    with pytest.raises(clnn.ClnnError, match=message):
        SparseNetwork(weights, biases, **options)


@pytest.mark.parametrize("variant", inference.VARIANTS)
def test_bad_samples_are_named(device, variant):
    network = SparseNetwork([np.eye(9) * 1e15] * 5, 0, device=device, variant=variant)
    holed = np.zeros((70, 9))
    holed[33, 4] = np.nan
    for samples, message in [
        (np.ones((2, 4)), "4 columns; the network takes 9"),
        (np.ones(9), r"a row for each sample.*\(9,\)"),
        (holed, "NaN"),
        (sp.csr_array(holed), "NaN"),
        (sp.csr_array(np.full((1, 9), 1e60)), "infinite in float32"),
        (stray(messy(5, 9, 20)), "out of range"),
        (stray(messy(9, 5, 20)).T, "out of range"),
        (np.ones((2, 9)), "layer 2 .* overflow float32"),
    ]:
        with pytest.raises(ValueError, match=message):
            network.categories(samples)


@pytest.mark.parametrize("variant", VARIANTS)
@pytest.mark.parametrize("sign", [-1, 1])
def test_the_clip_hides_no_overflow(device, variant, sign):
    network = SparseNetwork([sign * 1e30 * np.eye(2)], [0], cap=32, device=device, variant=variant)
    with pytest.raises(ValueError, match=r"overflow float32\. Scale"):
        network.forward([[1e30, 1]])


def test_a_dict_is_no_list_and_a_bad_weight_has_a_place():
    with pytest.raises(ValueError, match="biases must be a list"):
        SparseNetwork([np.eye(2)], {0: 5})
    with pytest.raises(ValueError, match="row 1 and column 2"):
        SparseNetwork([[[1, np.nan], [1, 1]]], 0)


@pytest.mark.parametrize("variant", VARIANTS)
def test_the_official_categories(data_folder, device, variant):
    folder = data_folder / "challenge"
    files = challenge.Layout(folder, 1024, 120).layer_files()
    inputs = challenge.read_inputs(folder / "sparse-images-1024_subset.mtx", 1024)
    truth = challenge.read_truth(folder / "neuron1024-l120-categories_subset.mtx")
    network = SparseNetwork(files, -0.3, cap=32, device=device, variant=variant)
    assert len(truth) == 19
    np.testing.assert_array_equal(network.categories(inputs), truth)
