import bz2
import gzip
import lzma

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

import clnn

CLEAN = "width,net weight,kind\n1.5,-2,café\n0.25,3e2,tea\n4,5,café\n"
FORMS = {
    "clean": CLEAN.encode(),
    "tabs": CLEAN.replace(",", "\t").encode(),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ",").encode(),
    "blanks": CLEAN.replace("net weight", '"net weight"').replace(",", "   ").encode(),
    "stray spaces": CLEAN.replace(",", " , ").replace("\n", " \n").encode(),
    "quotes": ('"' + CLEAN.strip().replace(",", '","').replace("\n", '"\n"') + '"').encode(),
    "trailing separators": CLEAN.replace("\n", ",,\n").encode(),
    "blank rows": CLEAN.replace("\n", "\n\n,,\n").encode(),
    "title": ("Drinks\n\n" + CLEAN).encode(),
    "comments": ("# made, in a hurry, by hand\n" + CLEAN).encode(),
    "commented names": ("# drinks\n# " + CLEAN).encode(),
    "excel hint": ("sep=;\n" + CLEAN.replace(",", ";")).encode(),
    "row index": "".join(f"{i or ''},{r}\n" for i, r in enumerate(CLEAN.splitlines())).encode(),
    "windows": CLEAN.replace("\n", "\r\n").encode("cp1252"),
    "old mac": CLEAN.replace("\n", "\r").encode("utf-8-sig"),
    "utf-16": CLEAN.encode("utf-16"),
    "gzip": gzip.compress(CLEAN.encode()),
    "bzip2": bz2.compress(CLEAN.encode()),
    "xz": lzma.compress(CLEAN.encode()),
}


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    path = tmp_path_factory.mktemp("tables") / "table.csv"

    def read(content, *arguments, **options):
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return clnn.read_dataset(path, *arguments, **options)

    return read


@pytest.mark.parametrize("form", FORMS)
def test_every_form_reads_alike(read, form):
    dataset = read(FORMS[form])
    assert dataset.data.tolist() == [[1.5, -2], [0.25, 300], [4, 5]]
    assert dataset.target.tolist() == ["café", "tea", "café"]
    assert (dataset.feature_names, dataset.target_names) == (["width", "net weight"], ["kind"])
    assert dataset.split is None


@pytest.mark.parametrize("target", ["b", "B", "2", 1, -2])
def test_choosing_the_target(read, target):
    dataset = read("a,b,c\n1,2,3\n4,5,6\n", target)
    np.testing.assert_array_equal(dataset.target, np.array([2, 5]), strict=True)
    assert dataset.feature_names == ["a", "c"]


def test_several_targets_and_named_features(read):
    assert read("a,b,c\n1,2,3\n", ["c", "a"]).target.tolist() == [[3, 1]]
    dataset = read("note,b,a\nx,2,1\n", features=["a", "b"])
    assert dataset.data.tolist() == [[1, 2]] and dataset.target is None


@pytest.mark.parametrize(
    ("text", "header", "rows"),
    [
        ("1.5,2,cat\n3,4,dog\n", None, 2),
        ("1.5,2,cat\n", None, 1),
        ("0,1,2,label\n3,4,5,dog\n", None, 1),
        ("0,1,2\n0,0,1\n1,1,0\n", False, 3),
        ("0,1,2\n0.5,0.25,1\n", None, 1),
        ("id,2020,y\n3,4,5\n", True, 1),
        ("1,2,3\n3,4,5\n", True, 1),
    ],
)
def test_whether_the_first_row_is_data(read, text, header, rows):
    assert len(read(text, header=header).data) == rows


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "no rows"),
        ("a,b\n", "no rows of data"),
        ("a\n1\n2\n", "no column besides the target"),
        ("a,a,b\n1,2,3\n", "two columns named 'a'"),
        ("a,b,c\n1,2,3\n\n1,,3\n", "line 4, column 'b': the value is missing"),
        ("a,b,c\n1,2,3\n1,NA,3\n1,?,3\n", r"line 3, column 'b'.*missing \('NA'\).*1 more"),
        ("a,b,c\n1,2,3\n1,2\n1,2,3\n", "line 3, column 'c': the value is missing"),
        ("a,b,c\n1,2,x\n1,2,\n", "line 3, column 'c': the value is missing"),
        ("a,b,c\n1,2,3\n1,2,3,4,5,6\n1,2,3\n", "line 3: 6 values in a table of 3 columns"),
        ("a,b,c\n1,2,3,4\n1,2,3\n", "line 2: 4 values"),
        ("a,b,c\n1,2,3\n1,two,3\n", "line 3, column 'b': 'two' is not a finite number"),
        ("a,b,c\n1,2,3\n1,inf,3\n", "'inf' is not a finite number"),
        ("a,b,c\n1,2,3\n1,2,4\n1,2,oops\n", "line 4, column 'c': 'oops'"),
        ("a;b\n1,234;1\n2,500;0\n", "'1,234' is not a finite number"),
        ("0,1,2\n0,0,1\n", "line 1 counts up from 0.*--no-header"),
        ("1,two,3\n1,2,3\n1,2,3\n", "line 1 mixes numbers.*--no-header"),
        ('a,b\n1,2\n3,"4\n5,6\n', "cannot be read as a table"),
        (b"\x89PNG\0\0\1", "neither text nor a known"),
        (gzip.compress(CLEAN.encode(), mtime=0)[:-9], "cut-off archive"),
    ],
)
def test_errors_name_the_place(read, text, message):
    with pytest.raises(ValueError, match=rf"table\.csv.*{message}"):
        read(text)


def test_an_unknown_column_lists_the_known(read):
    with pytest.raises(ValueError, match=r"no column 'd'\. Its columns are: a, b"):
        read("a,b\n1,2\n", "d")


@given(
    arrays(float, st.tuples(st.integers(1, 6), st.integers(2, 5)), elements=st.floats(-1e30, 1e30)),
    st.sampled_from(",;\t "),
    st.booleans(),
)
def test_numbers_come_back_exactly(read, table, separator, named):
    lines = [[f"c{i}" for i in range(table.shape[1])]] * named + table.tolist()
    dataset = read("\n".join(separator.join(map(str, line)) for line in lines))
    np.testing.assert_array_equal(np.column_stack([dataset.data, dataset.target]), table)


@given(st.text('01.,;"\t \n-ea#', max_size=40))
def test_any_text_is_read_or_refused_clearly(read, text):
    try:
        dataset = read(text)
    except clnn.ClnnError as error:
        assert "table.csv" in str(error)
    else:
        assert np.isfinite(dataset.data).all() and len(dataset.data) == len(dataset.target) > 0


def test_numpys_own_header(read):
    assert read("# a b y\n1 2 3\n").feature_names == ["a", "b"]


def test_numbers_as_column_names_are_still_names(read):
    assert read("2,1,0\n0.2,0.1,0\n", header=True, features=["0", "1", "2"]).data.tolist() == [
        [0, 0.1, 0.2]
    ]


@pytest.mark.parametrize(
    ("cells", "labels", "expected"),
    [
        ("01 02", False, ["01", "02"]),
        ("1.1 1.10 3+", True, ["1.1", "1.10", "3+"]),
        ("-1 7", True, [-1, 7]),
    ],
)
def test_labels_stay_as_they_are_written(read, cells, labels, expected):
    text = "x,y\n" + "".join(f"0.5,{cell}\n" for cell in cells.split())
    assert read(text, labels=labels).target.tolist() == expected
