import bz2
import gzip
import io
import lzma
import os
import threading
import zipfile

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

import clnn
from clnn.formats import source
from tests.helpers import posix_only

pytestmark = pytest.mark.filterwarnings("ignore:.*is read as cp1252")


def zipped(**files):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, text in files.items():
            archive.writestr(name, text)
    return content.getvalue()


CLEAN = "width,net weight,kind\n1.5,-2,café\n0.25,3e2,tea\n4,5,café\n"
R_TABLE = '"width" "net weight" "kind"\n"a" 1.5 -2 "café"\n"b" .25 300 "tea"\n"c" 4 5 "café"\n'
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
    "titles with commas": ("Drinks, hot,\nRows:,3\n" + CLEAN).encode(),
    "a title as wide as the table": ("Drinks, hot, cold\n\n" + CLEAN).encode(),
    "groups of names": ("sizes,,\n" + CLEAN).encode(),
    "an empty column": CLEAN.replace(",", ",,").encode(),
    "mixed line ends": CLEAN.replace("\n", "\r\n", 1).replace("tea\n", "tea\r").encode(),
    "separate accents": CLEAN.replace("é", "e\u0301", 1).encode(),
    "utf-16 without a mark": CLEAN.encode("utf-16-le"),
    "zip": zipped(table=CLEAN),
    "R's write.table": R_TABLE.encode(),
    "blanks and decimal commas": R_TABLE.replace('"a" ', "")
    .replace('"b" ', "")
    .replace('"c" ', "")
    .replace(".", ",")
    .encode(),
    "ctrl-z": (CLEAN + "\x1a").encode(),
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
    "utf-32": CLEAN.encode("utf-32"),
    "single quotes": ("'" + CLEAN.strip().replace(",", "','").replace("\n", "'\n'") + "'").encode(),
    "single quotes around text": CLEAN.replace("café", "'café'").encode(),
    "R's names without quotes": R_TABLE.replace(" ", "\t")
    .replace('"', "")
    .replace("t\tw", "t w")
    .encode(),
    "R's rows of a subset": CLEAN.replace("\n1", "\n7,1")
    .replace("\n0", "\n12,0")
    .replace("\n4", "\n40,4")
    .encode(),
}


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
    dataset = read("note,B,a\nx,2,1\n", like=read("a,b,c\n1,2,3\n"))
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
        ("colour,kind\nred,x\nred,y\n", None, 2),
        ("red,x\nblue,x\nred,y\n", None, 3),
        ("0,1,2,yes\n1,1,0,no\n2,0,0,yes\n", None, 3),
        ("Pets, spring\n\ncolour,kind\n" + "red,cat\nblue,dog\n" * 6, None, 12),
        ("#ai,1.5,u\n#ml,2,v\nnone,3,u\n#ai,4,v\n", None, 4),
        ("A title\n\n1,2\n3,4\n", None, 2),
    ],
)
def test_whether_the_first_row_is_data(read, text, header, rows):
    assert len(read(text, header=header).data) == rows


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "no rows"),
        ("a,b\n", "no rows of data"),
        ("a,,y\n,,1\n", "as are all in this column"),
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
        ("a;b\n1,234;1\n2,500;0\n", "line 2, column 'a': '1,234' may have a decimal.*--decimal"),
        ("a;b\n1.234;1\n2.500;0\n", "line 2, column 'a': '1.234' may have a decimal.*--decimal"),
        ("a;b\n1,5;1\n2,5;0\n2.5;0\n", r"line 4, column 'a': '2\.5' is not.*--decimal"),
        (
            "a,b\n$1,1\n$2,0\n€3,0\n",
            "line 4, column 'a': '€3' is not a finite number like the others",
        ),
        ("a,b\ncm,kg\n1,2\n3,4\n", "line 2, column 'b': 'kg'.*--skip-lines 2"),
        ("a,b\nx,1\ny,2\nTotal,3\n", "line 4 begins with 'Total'.*--skip-lines 4"),
        ("a,b\nx,p\ny,q\nz,r\0\n", "line 4: the text has a NUL"),
        ("400,410,kind\n" + "0.1,0.7,oak\n" * 10, "line 1 has numbers, but is unlike.*--no-header"),
        ("2021,2020,kind\n" + "0.1,0.7,oak\n" * 10, "line 1 has numbers, but is unlike"),
        (",,c\n1,2,a\n3,4,b\n", "line 1 has nothing above the columns of numbers"),
        ("400,410,420\n" + "0.1,0.7,1\n" * 10, "line 1 has numbers, but is unlike.*--no-header"),
        ("red,lost,a\nblue,2,b\nred,4,a\nred,5,b\n", "line 1, column '2': 'lost'"),
        ("red,,\nblue,2,5\nred,4,1\n", "line 1, column '3': the value is missing"),
        ('a,b,y\nr,1,u\n",2,v\nb,3,u\n",4,v\nr,3,u', "line 3: a quote opens here and closes 2"),
        ("a,b\nx,p\na,b\ny,q\n", "line 1 has 'a' as later rows do"),
        ("red,x,p\nred,y,q\n", "line 1 has 'red' as later rows do.*--no-header"),
        (zipped(a=CLEAN, b=CLEAN), r"archive of 2 files \(a, b\)"),
        (zipped(**{"xl/workbook.xml": "", "b": ""}), r"not a sound \.xlsx"),
        (zipped(**{"content.xml": "", "b": ""}), r"Save it as \.xlsx or CSV"),
        ("0,1,2\n0,0,1\n", "line 1 counts up from 0.*--no-header"),
        ("1,two,3\n1,2,3\n1,2,3\n", "line 1 mixes numbers.*--no-header"),
        ('a,b\n1,2\n3,"4\n5,6\n', "line 3: a quote is never closed"),
        (b"\x89PNG\0\0\1", "clnn reads CSV"),
        (gzip.compress(CLEAN.encode(), mtime=0)[:-9], "cut-off archive"),
    ],
    ids=lambda value: "bytes" if isinstance(value, bytes) else None,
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


def test_numpys_own_header(read):
    assert read("# a b y\n1 2 3\n").feature_names == ["a", "b"]


def test_numbers_as_column_names_are_still_names(read):
    like = read("0,1,2,y\n0.5,1,2,3\n")
    assert read("2,1,0\n0.2,0.1,0\n", like=like).data.tolist() == [[0, 0.1, 0.2]]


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


@pytest.mark.parametrize(
    "cells",
    [
        ["1,234.5", "-12,000", "0.5", "1,234,567"],
        ["1.234,5", "-12.000", "0,5", "1.234.567"],
        ["1 234,5", "\N{MINUS SIGN}12\N{NO-BREAK SPACE}000", ",5", "1\u202f234\u202f567"],
        ["1'234.5", "-12'000", ".5", "1'234'567"],
        ["1,234.5", "-12,000", "5e-1", "12,34,567"],
        ["$1,234.50", "-$12,000", "$0.50", "$1,234,567"],
        ["1.234,50 €", "-12.000 €", "0,50 €", "1.234.567 €"],
    ],
    ids=lambda cells: cells[0],
)
@pytest.mark.parametrize("separator", ",;\t")
def test_thousands_marks(read, cells, separator):
    dataset = read(f"x{separator}y\n" + "".join(f'"{c}"{separator}"{c}"\n' for c in cells))
    assert dataset.data.ravel().tolist() == dataset.target.tolist() == [1234.5, -12e3, 0.5, 1234567]


def test_the_decimal_mark_may_show_late_and_in_another_column(read):
    text = "a;b;y\n" + "1.250;2;1\n" * 500
    assert read(text + "7;2,5;0\n").data[[0, -1]].tolist() == [[1250, 2], [7, 2.5]]
    assert read(text + "7;2.5;0\n").data[[0, -1]].tolist() == [[1.25, 2], [7, 2.5]]


@pytest.mark.parametrize(
    ("content", "options", "data"),
    [
        ("a;b\n1,234;1\n", {"decimal": ","}, [[1.234]]),
        ("a;b\n1,234;1\n", {"decimal": "."}, [[1234]]),
        ("a,b\ncm,kg\n1,2\nTotal,2\n", {"skip_lines": [2, 4]}, [[1]]),
        ("a:b\n1:2\n", {"separator": ":"}, [[1]]),
        ("1:2\n", {"separator": ":", "format": "csv"}, [[1]]),
        (
            "вес,b\n1,2\n".encode("koi8-r"),
            {"encoding": "koi8-r", "ignore": "b", "target": False},
            [[1]],
        ),
    ],
    ids=range(6),
)
def test_options_settle_what_is_ambiguous(read, content, options, data):
    assert read(content, **options).data.tolist() == data


@pytest.mark.parametrize(
    "options",
    [
        {"decimal": ";"},
        {"separator": "ab"},
        {"encoding": "hex"},
        {"fill": "mode"},
        {"format": "x"},
        {"quote": "`"},
        {"escape": "/"},
        {"skip_lines": [0]},
        {"like": 3},
    ],
    ids=str,
)
def test_bad_arguments_are_named(read, options):
    with pytest.raises(ValueError, match=f"{next(iter(options))} must be"):
        read(CLEAN, **options)


@pytest.mark.parametrize("form", FORMS)
def test_a_large_file_reads_as_a_small_one_does(read, form, monkeypatch):
    """It goes to pandas by name. Here a few lines count as large."""
    content = FORMS[form]
    if not form.startswith("R's") and content.rstrip(b'\r\n ,"').endswith(b"caf\xc3\xa9"):
        content += (b"\n" + content.strip(b"\r\n ,").splitlines()[-1]) * 40
    small = read(content)
    monkeypatch.setattr(source, "HEAD_BYTES", 240)
    large = read(content)
    np.testing.assert_array_equal(large.data, small.data)
    np.testing.assert_array_equal(large.target, small.target)


@pytest.mark.parametrize(
    ("late", "message"),
    [
        (b"1,oops,3", "line 60002, column 'b': 'oops'"),
        (b"1,,3", "line 60002, column 'b': the value is missing"),
        (b"1,2\x005,3", "line 60002: the text has a NUL"),
        (b"1,2,3,4,5,6", "line 60002: 6 values"),
        (b"1,caf\xe9,3", "line 60002, column 'b': 'café'"),
        (b'1,"2,3', "line 60002: a quote is never closed"),
    ],
)
def test_a_fault_far_into_a_large_file(read, late, message):
    with pytest.raises(ValueError, match=message):
        read(b"a,b,c\n" + b"1.5,2,3\n" * 60000 + late + b"\n1,2,3\n")


@posix_only
def test_a_pipe(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    threading.Thread(target=pipe.write_bytes, args=(FORMS["gzip"],), daemon=True).start()
    assert clnn.read_dataset(pipe).data.tolist() == [[1.5, -2], [0.25, 300], [4, 5]]


@pytest.mark.parametrize("separator", ",;\t")
@pytest.mark.parametrize("header", [True, False])
def test_a_blank_within_values_does_not_separate(read, separator, header):
    text = "term,size,y\n" * header + "36 months,S,Level 2\n60 months,S,Level 1\n" * 3
    dataset = read(text.replace(",", separator))
    assert dataset.data.shape == (6, 3) and dataset.target[0] == "Level 2"


def test_a_repeated_header_in_a_table_of_text(read):
    with pytest.raises(ValueError, match=r"line 3 repeats the header.*--skip-lines 3"):
        read("a,b\nx,p\na,b\ny,q\n", header=True)


def test_an_unnamed_first_column_of_measurements_is_kept(read):
    assert read(",b,y\n10.5,2,u\n7.2,3,v\n").data.tolist() == [[10.5, 2], [7.2, 3]]


def test_zero_needs_no_sign(read):
    assert read("a,y\n5%,u\n0,v\n0,u\n").data.ravel().tolist() == [5, 0, 0]


def test_a_last_column_without_a_name(read):
    assert read("x,y,\n1,2,a\n3,4,b\n").target.tolist() == ["a", "b"]
