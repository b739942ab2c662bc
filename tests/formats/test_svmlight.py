import bz2

import pytest

CLEAN = "+1 1:0.5 3:-2\n-1\n1 2:1e3\n"
FORMS = {
    "clean": CLEAN.encode(),
    "from zero": b"1 0:0.5 2:-2\n-1\n1 1:1e3",
    "comments and queries": b"# a_note\n1 qid:1 1:.5 3:-2 # a: b\n-1 qid:1\n1 qid:2 2:1000\n",
    "windows": CLEAN.replace(" ", "\t ").replace("\n", " \r\n").encode("utf-16"),
    "bzip2": bz2.compress(CLEAN.encode()),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_reads_alike(read, form):
    dataset = read(FORMS[form])
    assert dataset.data.toarray().tolist() == [[0.5, 0, -2], [0, 0, 0], [0, 1000, 0]]
    assert dataset.target.tolist() == [1, -1, 1] and len(dataset.feature_names) == 3


@pytest.mark.parametrize(("form", "row"), [("clean", [7, 0, 0]), ("from zero", [0, 7, 0])])
def test_a_later_file_counts_as_the_first_did(read, form, row):
    like = read(FORMS[form])
    later = read("1:7\n", like=like)
    assert later.data.toarray().tolist() == [row] and later.target is None
    with pytest.warns(UserWarning, match="index 9 was not in the training data"):
        assert read("1 1:7 9:1\n", like=like).data.toarray().tolist() == [row]


def test_several_labels(read):
    assert read("0,2 1:1\n1 1:2\n 1:3\n").target.tolist() == [[1, 0, 1], [0, 1, 0], [0, 0, 0]]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("1 3:1 2:1", "line 5: expected.*rising"),
        ("1 1:x", "line 5: expected"),
        ("1 1:1_0", "line 5: expected"),
        ("cat 1:1", "line 5: expected"),
        ("1:1", "line 5: the label is missing"),
        ("1 2:nan", "line 5, index 2: nan is not a finite number"),
        ("nan 2:1", "line 5, column 'label': the value is missing"),
        ("1 2000000000:1", "2000000000 features and 7 values; the limit"),
        ("1 99999999999999:1", r"line 5.*at most 2\*\*31 - 1"),
        ("1,2000000000 1:1", "whole number from 0"),
    ],
)
def test_errors(read, line, message):
    with pytest.raises(ValueError, match=rf"table\.csv.*{message}"):
        read(f"{CLEAN}\n{line}\n{CLEAN}")


@pytest.mark.parametrize(
    "text",
    [
        "3 9 4\n0,1 0:1 3:0.5\n1,2 2:1 8:1\n2 1:1 2:1 3:1\n",
        "Spam messages\n1 1:1 3:2\n0 2:1 3:5\n",
        "0, 2, 3 1:1 3:2\n1, 2 2:4\n0 1:1 2:3\n",
        "1 1: 0.5 2: 3\n0 2: 1\n",
        "1,1:0.5,2:3\n0,1:2,2:1\n",
        "1 age:30 mass:2\n0 age:41 mass:3\n",
    ],
    ids=["counts", "title", "blanks in labels", "blanks in pairs", "commas", "names"],
)
def test_a_near_miss_is_refused_as_svmlight(read, text):
    with pytest.raises(ValueError, match=r"line 1: expected.*as svmlight has them"):
        read(text)


@pytest.mark.parametrize(
    "text", ["day from to\n1 9:00 17:00\n2 9:00 12:30\n", "n,half,end\n1,1:0,2:1\n2,1:0,1:0\n"]
)
def test_times_and_scores_stay_a_table(read, text):
    assert read(text).format == "csv"


def test_labels_too_long_for_a_float(read):
    labels = [str(10**20 + last) for last in (1, 2, 1)]
    assert read("".join(f"{label} 1:1\n" for label in labels)).target.tolist() == labels
