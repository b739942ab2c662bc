import bz2
import gzip
import lzma

import numpy as np
import pytest
import scipy.io
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st

import clnn
from clnn.formats.matrices import write_matrix
from tests.sparse.cases import messy

BANNER = "%%MatrixMarket matrix coordinate real general\n"
SMALL = [[0, 1.5, 0], [-2, 0, 3000]]


def read(folder, content, shape=None, name="matrix"):
    (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return clnn.read_matrix(folder / name, shape)


def test_the_public_files_read_as_in_scipy(data_folder):
    paths = [*data_folder.glob("matrix-market/*.mtx*"), *data_folder.glob("suitesparse/*.mtx")]
    assert len(paths) == 27
    for path in paths:
        ours, theirs = clnn.read_matrix(path), sp.csr_array(scipy.io.mmread(path))
        assert (ours.format, ours.dtype, ours.shape) == ("csr", theirs.dtype, theirs.shape)
        assert (ours != theirs).nnz == 0, path


@pytest.mark.parametrize(
    "content",
    [
        BANNER + "2 3 3\n1 2 1.5\n2 1 -2\n2 3 3e3",
        "\n%%matrixmarket MATRIX Coordinate REAL General\r\n%é\r\n\r\n 2  3\t3 \r\n1 2 1.5\r\n\r\n"
        "% note\r\n2 1 -2.\r\n2 3 3.0D+03  ",
        "%%MatrixMarket matrix array real general\n2 3\n0\n-2\n1.5\n0\n0\n3000\n",
        "1\t2\t1.5\n2\t1\t-2\n2\t3\t3000\n",
        "% above the banner\n" + BANNER + "2 3 3\n1 2 1.5 % why\n%\n  %\n2 1 -2\n2 3 3000\n",
        '"1","2","1.5"\n"2","1","-2"\n"2","3","3000"\n',
        "# made by hand\nrow\tcol\tvalue\n2 3 1000\n1 2 1.5\n2 1 -2\n2 3 2000\n",
        "\ufeffi,j,v\n1,2,1.5\n2,1,-2\n2,3,3000\n",
        "1.000e+00 2.000e+00 1.5\n2.000e+00 1.000e+00 -2\n2.000e+00 3.000e+00 3000\n",
        "1\t2\t1.5\r2\t1\t-2\r2\t3\t3000".encode("utf-16"),
    ],
)
@pytest.mark.parametrize("pack", [bytes, gzip.compress, bz2.compress, lzma.compress])
def test_one_matrix_in_many_forms(tmp_path, content, pack):
    packed = pack(content.encode() if isinstance(content, str) else content)
    assert read(tmp_path, packed).toarray().tolist() == SMALL


@pytest.mark.parametrize(
    ("form", "body", "expected"),
    [
        ("array real symmetric", "2 2\n1\n2\n3", [[1, 2], [2, 3]]),
        ("array integer skew-symmetric", "3 3\n1\n2\n3", [[0, -1, -2], [1, 0, -3], [2, 3, 0]]),
        ("array complex hermitian", "2 2\n1 0\n2 5\n3 0", [[1, 2 - 5j], [2 + 5j, 3]]),
        ("coordinate pattern symmetric", "2 2 1\n1 2", [[0, 1], [1, 0]]),
        ("coordinate integer general", "1 1 1\n1 1 9007199254740993", [[2**53 + 1]]),
        ("coordinate real general", "1 2 0", [[0, 0]]),
    ],
)
def test_matrix_market_forms(tmp_path, form, body, expected):
    assert read(tmp_path, f"%%MatrixMarket matrix {form}\n{body}").toarray().tolist() == expected


def test_a_shape_for_triplets(tmp_path):
    assert read(tmp_path, "1 2\n", (2, 3)).toarray().tolist() == [[0, 1, 0], [0, 0, 0]]
    assert read(tmp_path, "", (2, 3)).shape == (2, 3)


@pytest.mark.parametrize(
    ("content", "shape", "message"),
    [
        (BANNER + "2 2 3\n1 1 1\n", None, "promises 3 entries, and has 1"),
        (BANNER + "2 2 1\n1 1 1\n2 2 1\n", None, "promises 1 entries, and has 2"),
        (BANNER + "2 2 1\n\n1 1 1,5\n", None, "line 4: the value, '1,5'.*with a point"),
        (BANNER + "2 2 1\n1 3 1\n", None, "line 3: column 3 is out of range: there are 2"),
        (BANNER + "2 2 1\n1 1\n", None, "line 3: expected 3 fields"),
        (BANNER + "2 2\n", None, "line 2: expected the counts"),
        (BANNER + "2 99999999999 0\n", None, r"at most 2\*\*31"),
        (BANNER + "2 2 0\n", (3, 3), r"shape \(2, 2\), not \(3, 3\)"),
        (BANNER.replace("real", "integer") + "1 1 1\n1 1 1.5\n", None, "not a whole number"),
        (BANNER.replace("real", "quaternion"), None, "not 'quaternion'"),
        (BANNER.replace("general", "symmetric") + "2 2 2\n2 1 1\n1 2 1\n", None, "line 4.*both"),
        ("%%MatrixMarket matrix array real general\n2000000000 2000000000\n1\n", None, "has 1"),
        ("1\t1\t1\n0\t1\t1\n", None, "line 2: row 0 .* count from 1"),
        ("1\t1\t1\n1.5\t1\t1\n", None, "line 2: the row, '1.5'"),
        ("1\t5\t1\n", (2, 2), "line 1: column 5"),
        ("1,1,\n", None, "line 1: a field is empty"),
        ("1\t1\t\n2\t1\t3\n", None, "line 1: a field is empty"),
        ("\t5\t1\n\t6\t1\n", None, "line 1: a field is empty"),
        ("1\t2\n2\t\t1\n", None, "line 2: a field is empty"),
        ("1,2\n2,,5\n", None, "line 2: a field is empty"),
        ("a,1,2\n1,1,1\n", None, "line 1: the row, 'a'"),
        ("1\t1\t2\n#N/A\t2\t3\n", None, "line 2: the row, '#N/A'"),
        ("1\t1\t#DIV/0!\n", None, "line 1: the value, '#DIV/0!'"),
        ("1\t1\t50%\n", None, "line 1: the value, '50%'"),
        ("1\t1\t50 %\n", None, "line 1: expected 3 fields"),
        (BANNER + "1 1 1\n1 1 1.#INF\n", None, "line 3: the value, '1.#INF'"),
        ("", None, "no entries"),
        ("1 1 1", (2,), r"must be \(rows, columns\)"),
        (b"\x00\x01\x02", None, "Matrix Market"),
        (b"PK\x03\x04 cut off", None, "cut-off archive"),
    ],
)
def test_bad_files_are_named(tmp_path, content, shape, message):
    with pytest.raises(ValueError, match=message):
        read(tmp_path, content, shape)


def test_a_matrix_market_file_without_its_banner_is_not_taken_for_triplets(tmp_path):
    with pytest.raises(ValueError, match="banner"):
        read(tmp_path, "2 2 1\n1 1 1\n", name="a.mtx")


def test_an_npz_with_a_stray_index_is_refused(tmp_path):
    matrix = messy(5, 5, 9).tocsc()
    matrix.indices[3] = 10**6
    sp.save_npz(tmp_path / "a.npz", matrix)
    with pytest.raises(ValueError, match="not a sound matrix"):
        clnn.read_matrix(tmp_path / "a.npz")


@pytest.mark.parametrize("name", ["a.mtx", "a.npz", "a.tsv", "a.mtx.gz", "a.tsv.bz2", "a.npz.xz"])
@pytest.mark.parametrize("dtype", ["f8", "f4", "i2", "?"])
def test_what_is_written_reads_back(tmp_path, name, dtype):
    matrix = messy(9, 7, 40, dtype)
    matrix.sum_duplicates()
    for written in (matrix, (matrix != 0).astype(dtype), matrix[:0]):
        write_matrix(tmp_path / name, written)
        found = clnn.read_matrix(tmp_path / name, written.shape)
        np.testing.assert_array_equal(found.toarray().astype(dtype), written.toarray())


@given(st.sampled_from(["", BANNER + "3 3 2\n"]), st.text("0123 \t\n.,;%#-e", max_size=14))
def test_any_text_is_a_sound_matrix_or_a_clear_error(tmp_path_factory, head, text):
    try:
        read(tmp_path_factory.mktemp("text"), head + text, (3, 3)).check_format(full_check=True)
    except clnn.ClnnError as error:
        assert "matrix" in str(error)
