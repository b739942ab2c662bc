"""Whatever a file holds, a reader gives a sound result or an error of clnn's that names it."""

import gzip
import io
import tracemalloc
from contextlib import contextmanager

import numpy as np
import pytest
import scipy.sparse
from hypothesis import given, settings
from hypothesis import strategies as st

import clnn
from clnn.formats import limits
from clnn.formats.challenge import read_inputs, read_truth
from tests.formats import (
    test_arff,
    test_arrays,
    test_delimited,
    test_examples,
    test_idx,
    test_svmlight,
)

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

DATASETS = {
    "table": b'a;b;c;y\n1,5;red;"1.200,5";x\n2;blue;;y\n-3e2;red;4;x\n',
    "bare table": b"1 2.5 a\n3 4 b\n5 6 a\n",
    "zip": test_delimited.FORMS["zip"],
    "arff": test_arff.CLEAN.encode(),
    "proben1": (test_examples.HEADER + test_examples.ROWS).encode(),
    "fann": b"3 2 1\n0 0.5\n1\n1 2\n0\n3 4\n1\n",
    "idx": test_idx.idx(test_idx.IMAGES),
    "svmlight": test_svmlight.CLEAN.encode(),
    "npy": test_arrays.FORMS["table"],
    "records": test_arrays.FORMS["records"],
    "npz": test_arrays.FORMS["parts"],
}
scipy.sparse.save_npz(SPARSE := io.BytesIO(), scipy.sparse.csr_array(np.eye(2)), compressed=False)
MATRICES = {
    "coordinate": b"%%MatrixMarket matrix coordinate real symmetric\n% a\n3 3 2\n2 1 .5\n3 3 -1\n",
    "array": b"%%MatrixMarket matrix array integer skew-symmetric\n2 2\n1\n",
    "triplets": b"1\t2\t0.5\n3\t1\t2\n",
    "categories": b"1\n3\n",
    "npz": SPARSE.getvalue(),
}
PIECES = [bytes([mark]) for mark in b"019 \t\n\r,;:.-+\"#%e='\\{\0\xff"]
PIECES += [b"", b"nan", b"inf", b"999999999", b"9" * 25, b"1e400", "²٣é".encode()]
EDITS = st.lists(st.tuples(st.floats(0, 1), st.integers(0, 3), st.sampled_from(PIECES)), max_size=5)


def edited(content, edits):
    for share, length, piece in edits:
        at = int(share * len(content))
        content = content[:at] + piece + content[at + length :]
    return content


@contextmanager
def refusal_allowed(name):
    try:
        yield
    except clnn.ClnnError as error:
        assert name in str(error)


def check_dataset(read, content, **options):
    with refusal_allowed("table.csv"):
        dataset = read(content, **options)
        rows, width = dataset.data.shape
        assert rows and width == len(dataset.feature_names)
        assert np.isfinite(getattr(dataset.data, "toarray", dataset.data.copy)()).all()
        if dataset.target is not None:
            assert len(dataset.target) == rows
            assert dataset.target.dtype.kind == "U" or np.isfinite(dataset.target).all()


@pytest.mark.parametrize("name", DATASETS)
@settings(max_examples=120)
@given(edits=EDITS, later=st.booleans())
def test_damaged_datasets(read, name, edits, later):
    like = read(DATASETS[name], fill="mean") if later else None
    check_dataset(read, edited(DATASETS[name], edits), like=like, fill=None if later else "median")


@settings(max_examples=400)
@given(st.text('01.,;:"\t \n-ea#', max_size=40))
def test_any_text(read, text):
    check_dataset(read, text)


@pytest.mark.parametrize("name", MATRICES)
@settings(max_examples=120)
@given(edits=EDITS)
def test_damaged_matrices(tmp_path_factory, name, edits):
    path = tmp_path_factory.getbasetemp() / "matrix"
    path.write_bytes(edited(MATRICES[name], edits))
    with refusal_allowed("matrix"):
        clnn.read_matrix(path).check_format(full_check=True)
    with refusal_allowed("matrix"):
        read_inputs(path, 3).check_format(full_check=True)
    with refusal_allowed("matrix"):
        assert (read_truth(path) >= 0).all()


BANNER = b"%%MatrixMarket matrix "


@pytest.mark.parametrize(
    ("reader", "content"),
    [
        (clnn.read_matrix, BANNER + b"coordinate real general\n2000000000 2000000000 1\n1 1 1\n"),
        (clnn.read_matrix, BANNER + b"coordinate real general\n5 5 2000000000\n1 1 1\n"),
        (clnn.read_matrix, BANNER + b"array real symmetric\n2000000000 2000000000\n1\n"),
        (clnn.read_matrix, b"2000000000 1 1\n"),
        (lambda path: read_inputs(path, 4), b"2000000000 1 1\n"),
        (clnn.read_dataset, b"\0\0\x08\x02" + (2 * 10**9).to_bytes(4) * 2 + b"1"),
        (clnn.read_dataset, b"2000000000 2 1\n0 1\n1\n"),
        (clnn.read_dataset, b"1 2000000000:1\n"),
        (
            clnn.read_dataset,
            DATASETS["npy"].replace(b"(4, 4), }" + b" " * 9, b"(2000000000, 4), }"),
        ),
        (clnn.read_dataset, DATASETS["proben1"].replace(b"real_in=1", b"real_in=1999999997")),
    ],
    ids=range(10),
)
def test_an_absurd_size_is_refused_before_memory_is_taken(tmp_path, read, reader, content):
    read(DATASETS["svmlight"])  # for its imports
    (tmp_path / "file").write_bytes(content)
    tracemalloc.start()
    try:
        with pytest.raises(ValueError, match=r"file.*2000000\d{3}"):
            reader(tmp_path / "file")
        assert tracemalloc.get_traced_memory()[1] < 2**26  # a part of a file is 32 MiB
    finally:
        tracemalloc.stop()


def test_a_stated_shape_may_pass_the_limit(tmp_path, monkeypatch):
    monkeypatch.setattr("clnn.formats.matrices.UNBACKED_ROWS", 100)
    (tmp_path / "file").write_text("101 1 1\n")
    with pytest.raises(ValueError, match="--shape"):
        clnn.read_matrix(tmp_path / "file")
    assert clnn.read_matrix(tmp_path / "file", (101, 1)).nnz == 1


@pytest.mark.parametrize("packed", ["zip", "npz"])
def test_an_archive_may_not_unpack_past_the_memory(read, monkeypatch, packed):
    monkeypatch.setattr(limits, "most_bytes", lambda: 2**21)
    zeros = np.zeros((2**18, 2))
    content = (
        test_arrays.npz(zeros) if packed == "npz" else test_delimited.zipped(a=zeros.tobytes())
    )
    with pytest.raises(ValueError, match=r"unpacked, would take 4 MiB; the limit.*2 MiB"):
        read(content)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (b"a,b\n1,2\n" + b"," * 2**23, "line 3 has too many separators: the limit is 1048576"),
        (b"a;b\r" + b"1;2\r" * 70000 + b";" * 2**23 + b"\r1;2", "line 70002 has too many"),
        (b"1 " * 2**22, "line 1 has too many separators"),
        (b"a,b\n" + (b"1,2" + b"," * 2**15 + b"\n") * 4, "limit is 16384 past the last column"),
        (b",".join(b"c%d" % i for i in range(5000)) + b"\n1" * 10**6, "as 1000000 rows of 5000"),
    ],
    ids=range(5),
)
def test_a_bomb_of_separators_is_refused_in_little_more_than_its_size(read, text, message):
    read("a b,y\n1,2\n")  # for its imports
    tracemalloc.start()
    try:
        with pytest.raises(ValueError, match=message):
            read(gzip.compress(text, 1), header=True)
        assert tracemalloc.get_traced_memory()[1] < 8 * len(text) + 2**26
    finally:
        tracemalloc.stop()
