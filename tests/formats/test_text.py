"""Encodings, quoting styles and open files."""

import gzip
import io
import warnings

import numpy as np
import pytest
from xopen import xopen

import clnn
from tests.formats import test_arrays, test_fuzz

WORDS = {
    "cp1250": ["żółw błotny", "źrebię gniade"],
    "cp1251": ["кошка", "собака"],
    "cp1253": ["γάτα", "σκύλος"],
    "cp1256": ["قطة صغيرة", "كلب كبير"],
    "cp932": ["東京の会社", "大阪の工場です"],
    "cp949": ["고양이", "강아지"],
    "gb18030": ["中国北京", "上海城市"],
}


def table(words, rows=12):
    return "n,kind\n" + "".join(f"{row % 5},{words[row % 2]}\n" for row in range(rows))


@pytest.mark.parametrize("encoding", WORDS)
def test_a_code_page_is_found_and_named(read, encoding):
    with pytest.warns(UserWarning, match=f"is read as {encoding}.*--encoding"):
        dataset = read(table(WORDS[encoding]).encode(encoding))
    assert dataset.target[:2].tolist() == WORDS[encoding]


@pytest.mark.parametrize("word", ["café", "Köln", "São João", "Besançon", "£5"])
def test_a_short_western_table_is_in_windows_1252(read, word):
    with pytest.warns(UserWarning, match="is read as cp1252"):
        assert read((table(["a", "b"], 2) + f"1,{word}\n").encode("cp1252")).target[-1] == word


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be"])
def test_unicode_and_a_named_encoding_need_no_warning(read, encoding):
    text = table(WORDS["cp1251"])
    with warnings.catch_warnings(action="error"):
        assert read(text.encode(encoding)).target[0] == "кошка"
        assert read(text.encode("koi8-r"), encoding="koi8-r").target[0] == "кошка"


def test_a_wrong_encoding_names_the_line_and_does_not_advise_itself(read):
    content = table(["é", "ü"], 9000).encode("cp1252") + b"1,\x9d\n"
    with pytest.raises(ValueError, match=r"not in cp1252 at line 9002.*--encoding \("):
        read(content, encoding="cp1252")


def test_control_characters_as_separators(read):
    assert read("a\x01b\n1\x012\n", separator="\x01").data.tolist() == [[1]]


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        (r'"say \"hi\", then go"', 'say "hi", then go'),
        (r'"say \"hi\""', 'say "hi"'),
        (r'"12\""', '12"'),
        (r"Doe\, Jane", "Doe, Jane"),
        ("'Doe, Jane'", "Doe, Jane"),
        ("'it''s'", "it's"),
        (r"'it\'s'", "it's"),
        ('"say ""hi"""', 'say "hi"'),
        ('"C:\\data\\"', "C:\\data\\"),
        ("C:\\data\\", "C:\\data\\"),
        ("'80s", "'80s"),
        ("O'Brien's", "O'Brien's"),
    ],
)
def test_quoting_styles(read, written, meant):
    text = "x,note,y\n" + "".join(f"{i},{written if i % 3 else 'plain'},1\n" for i in range(9))
    assert sorted(read(text).categories["note"]) == sorted(["plain", meant])


@pytest.mark.parametrize("rows", [300, 40000])
def test_an_escaped_quote_far_into_a_file(read, rows):
    text = "x,note,y\n" + '1,"plain",2\n' * rows + '1,"a \\"b\\" c",2\n1,"plain",2\n'
    assert read(text).categories["note"] == ['a "b" c', "plain"]


def test_the_marks_can_be_named(read):
    text = "x\tnote\ty\n1\t'a'\t2\n2\t\"b\\c\t3\n"
    assert read(text, quote="none").categories["note"] == ['"b\\c', "'a'"]
    assert read(text, quote="'", escape="\\").categories["note"] == ['"bc', "a"]


def test_a_schema_with_single_quotes_in_it_still_matches(read):
    """As release 1 read such a file."""
    text = "'age','kind'\n'20','a'\n'30','b'\n'20','b'\n"
    dataset = read(text, like=read(text, quote='"'))
    assert dataset.data.tolist() == [[1, 0], [0, 1], [1, 0]]
    assert dataset.target.tolist() == ["'a'", "'b'", "'b'"]


@pytest.mark.parametrize("name", test_fuzz.DATASETS)
def test_an_open_file_reads_as_its_path_does(read, name):
    content = test_fuzz.DATASETS[name]
    expected, stream = read(content, fill=0), io.BytesIO(b"before" + gzip.compress(content))
    stream.read(6)
    dataset = clnn.read_dataset(stream, fill=0)
    assert (dataset.data != expected.data).sum() == 0 and dataset.schema == expected.schema
    np.testing.assert_array_equal(dataset.target, expected.target)
    assert not stream.closed


@pytest.mark.parametrize("opener", [open, xopen])
@pytest.mark.parametrize("mode", ["rt", "rb"])
def test_open_text_and_bytes(tmp_path, opener, mode):
    path = tmp_path / ("table.csv" if opener is open else "table.csv.zst")
    with opener(path, "wb") as file:
        file.write("a,y\n1,é\n2,ü\n".encode())
    with opener(path, mode, **{"encoding": "utf-8"} if mode == "rt" else {}) as file:
        assert clnn.read_dataset(file).target.tolist() == ["é", "ü"]
    assert clnn.read_dataset(path).target.tolist() == ["é", "ü"]


def test_the_contents_count_and_not_the_suffix(tmp_path):
    (tmp_path / "unpacked.csv.gz").write_text("a,y\n1,2\n")
    assert clnn.read_dataset(tmp_path / "unpacked.csv.gz").data.tolist() == [[1]]


def test_matrices_layers_labels_and_models_from_open_files():
    assert clnn.read_matrix(io.StringIO("1 2 3\n")).toarray().tolist() == [[0, 3]]
    images, labels = (io.BytesIO(test_arrays.npy(a)) for a in (np.eye(2), np.array([4, 5])))
    assert clnn.read_dataset(images, labels).target.tolist() == [4, 5]
    clnn.save(clnn.SparseNetwork([io.BytesIO(b"1 1 2\n")], 0), saved := io.BytesIO())
    saved.seek(0)
    assert clnn.load(saved).forward(np.array([[3.0]])).sum() == 6


@pytest.mark.parametrize("reader", [clnn.read_dataset, clnn.read_matrix, clnn.load])
def test_what_cannot_be_read_is_named(reader, tmp_path):
    (path := tmp_path / "packed").write_bytes(gzip.compress(b"1 1 1\n"))
    with open(path, encoding="utf-8") as file, pytest.raises(ValueError, match=r"packed.*'rb'"):
        reader(file)
    with pytest.raises(ValueError, match=r"packed cannot be read.*closed file"):
        reader(file)
    with pytest.raises(ValueError, match="a path or an open file, not a list"):
        reader([[1, 2]])
