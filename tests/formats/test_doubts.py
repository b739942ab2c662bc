"""What a file leaves open is told at once, with arguments that settle it."""

import pickle
import warnings

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from clnn.formats.doubts import Doubt, flags
from tests.formats import test_arrays

ROWS = 40
COLUMNS = {
    "name": [f"person {i}" for i in range(ROWS)],
    "born": [f"19{i + 10}-01-02" for i in range(ROWS)],
    "gaps": ["", *map(str, range(2, ROWS + 1))],
    "lost": [f"{i}.5" if i != 4 else "n.d." for i in range(ROWS)],
    "children": ["0", "1", "3 or 4", "2"] + ["0", "1"] * (ROWS // 2 - 2),
    "void": [""] * ROWS,
    "ratio": ["1.5", "inf", "2.5", "-inf"] * (ROWS // 4),
    "colour": ["red", "?", "blue", "red"] * (ROWS // 4),
}
MASS = [f"{i % 7}.25" for i in range(ROWS)]


def table(names, target=("a", "b"), above=(), below=()):
    columns = [MASS, *(COLUMNS[name] for name in names), target * (ROWS // len(target))]
    rows = [["mass", *names, "y"], *above, *zip(*columns, strict=True), *below]
    return "".join(",".join(row) + "\n" for row in rows)


def doubt_of(read, content, **options):
    with pytest.raises(Doubt) as raised:
        read(content, **options)
    return raised.value


def test_every_doubt_is_in_one_error(read):
    text = table(COLUMNS, ("a", "b", "a", "NA", "b"), [["kg", *["-"] * 9]], [["Total", "9"]])
    doubt = doubt_of(read, text)
    assert doubt.answer == {
        "skip_lines": [43, 2],
        "ignore": ["name", "born", "void"],
        "fill": "mean",
        "missing": ["n.d.", "-inf", "inf"],
        "categorical": ["children"],
        "drop_unlabelled": True,
    }
    for name in [*COLUMNS, "y"]:
        assert f"column {name!r}" in str(doubt)
    assert "The arguments skip_lines=[43, 2], drop_unlabelled=True, ignore=['name'," in str(doubt)
    assert str(pickle.loads(pickle.dumps(doubt))) == str(doubt)
    dataset = read(text, **doubt.answer)
    assert (len(dataset.data), dataset.dropped_rows) == (32, 8)
    assert dataset.filled_cells == 1 + 1 + 16 + 8


@settings(max_examples=60)
@given(
    st.lists(st.sampled_from(list(COLUMNS)), min_size=1, unique=True),
    st.sampled_from([("a", "b"), ("1.5", "", "2", "7"), ("1", "2", "3+", "1")]),
    st.sampled_from([[], [["Source: the survey"]], [["1"] * 12]]),
)
def test_the_answer_always_settles_the_file(read, names, target, below):
    text = table(names, target, below=below)
    dataset = read(text, **doubt_of(read, text).answer)
    assert len(dataset.data) == (30 if "" in target else ROWS)
    assert dataset.feature_names[0] == "mass"


@pytest.mark.parametrize(
    ("text", "answer"),
    [
        ("a;b\n1,234;1\n2,500;0\n", {"decimal": ","}),
        ('a,b\n"1,234",1\n"2,500",0\n', {"decimal": "."}),
        ("a,a,y\n1,2,3\n", {"ignore": ["2"]}),
        ("a,y\n1,2\na,y\n3,4\na,y\n5,6\n", {"skip_lines": [3, 5]}),
        ('a,b,y\nr,1,u\n",2,v\nb,3,u\n",4,v\nr,3,u', {"quote": "none"}),
        ("1,two,3\n1,2,3\n1,2,3\n", {"header": True}),
        ("2 3 2\n1 1:1 3:2\n0 2:1 3:5\n", {"skip_lines": [1]}),
        ("a;b;y\n1,5;;1\n2,5;1;0\n3.5;2;0\n", {}),
    ],
)
def test_answers(read, text, answer):
    assert doubt_of(read, text).answer == answer


def test_a_long_list_is_cut_but_its_answer_is_not(read):
    names = [f"c{i}" for i in range(30)]
    doubt = doubt_of(read, ",".join(["x", *names, "y"]) + "\n1" + "," * 30 + ",2\n")
    assert "There are 10 more." in str(doubt) and doubt.answer == {"ignore": names}


def test_flags():
    assert flags("skip_lines", [9, 2, 3, 4, 11, 12]) == ["--skip-lines", "2-4,9,11-12"]
    assert flags("missing", ["-inf", "n.d."]) == ["--missing=-inf", "--missing", "n.d."]
    assert flags("header", False) == ["--no-header"]


X, Y = np.array([[1.0], [np.nan], [3.0]]), np.array([0, np.nan, 1])
UNLABELLED = {
    "table": "x,y\n1,0\noops,NA\n3,1\n",
    "svmlight": "0 1:1\n1:2\n1 1:3\n",
    "fann": "3 1 2\n1\n1 0\n?\n? ?\n3\n0 1\n",
    "arff": "@relation r\n@attribute x real\n@attribute y real\n@data\n1,0\n?,?\n3,1\n",
    "npy": test_arrays.npy(np.column_stack([X, Y])),
    "npz": test_arrays.npz(X=X, y=Y),
}


@pytest.mark.parametrize("format", UNLABELLED)
def test_rows_without_a_target_can_be_left_out(read, format):
    assert doubt_of(read, UNLABELLED[format]).answer["drop_unlabelled"]
    dataset = read(UNLABELLED[format], drop_unlabelled=True)
    assert (dataset.data @ [1]).tolist() == [1, 3] and dataset.dropped_rows == 1
    np.testing.assert_array_equal(dataset.target, np.array([0, 1]), strict=True)


def test_dropped_rows_count_for_nothing(read):
    text = "x,c,y\n1,red,a\n100,green,\n,red,b\n3,blue,a\n"
    dataset = read(text, drop_unlabelled=True, fill="mean")
    assert dataset.data.tolist() == [[1, 0, 1], [2, 0, 1], [3, 1, 0]]
    with pytest.raises(ValueError, match="line 4, column 'x'"):
        read(text, drop_unlabelled=True)
    with pytest.raises(ValueError, match="no row with a target"):
        read("x,y\n1,\n2,NA\n", drop_unlabelled=True)


def test_a_split_follows_the_rows_that_stay(read):
    content = test_arrays.npz(x_train=X, y_train=Y, x_test=X[:1], y_test=Y[:1])
    split = read(content, drop_unlabelled=True).split
    assert {name: rows.tolist() for name, rows in split.items()} == {"train": [0, 1], "test": [2]}


@pytest.mark.parametrize("gap", ["", "5,\n"])
@pytest.mark.parametrize("first", [10**17, 10**19, 10**25, -(10**25)])
def test_long_whole_numbers_stay_apart_as_labels(read, first, gap):
    labels = [first + i % 3 for i in range(9)]
    text = "x,y\n" + "".join(f"1,{label}\n" for label in labels) + gap
    assert list(map(int, read(text, drop_unlabelled=True).target.tolist())) == labels


def test_long_amounts_stay_numbers(read):
    assert read(f"x,y\n1,{10**25}\n2,{3 * 10**25}\n").target.tolist() == [1e25, 3e25]


@pytest.mark.parametrize(
    ("first", "is_header"),
    [("2019,2020,2021", True), ("2020,2015,2010", True), ("100,200,300", None), ("1,2,3", False)],
)
def test_numbers_as_names_above_whole_numbers(read, first, is_header):
    text = first + "\n" + "".join(f"{i * 7 % 50},{i * 3 % 41},{i % 9}\n" for i in range(1, 31))
    if is_header is None:
        assert doubt_of(read, text).answer == {"header": True}
    else:
        assert len(read(text).data) == 31 - is_header


def test_years_as_values_are_no_header(read):
    assert len(read("1990,1995,2000\n1980,1981,1989\n2001,1990,2020\n").data) == 3
    assert doubt_of(read, "land,2019,2020\nPeru,1,2\nPeru,3,4\n").answer == {"header": True}


@pytest.mark.parametrize(
    ("header", "first", "step", "is_left_out"),
    [
        ("", 1, 1, True),
        ("", 500, 1, True),
        ("n,b,y\n", 0, 1, True),
        ("PatientID,b,y\n", 700, 1, True),
        ("year,b,y\n", 1950, 1, False),
        ("", 1, 7, False),
    ],
)
@pytest.mark.parametrize("shuffled", [False, True])
def test_a_column_that_numbers_the_rows(read, header, first, step, is_left_out, shuffled):
    order = np.random.default_rng(0).permutation(60) if shuffled else range(60)
    text = header + "".join(f"{first + step * i},{i % 7}.5,{i // 20}\n" for i in order)
    with warnings.catch_warnings(record=True, action="always") as heard:
        assert read(text).data.shape == (60, 2 - is_left_out)
        assert read(text, numeric=0).data.shape == (60, 2)
    assert ["numbers the rows" in str(warning.message) for warning in heard] == [True] * is_left_out


@pytest.mark.parametrize("text", ["2 2 1\n4 5 0\n7 8 1\n", "2\t3\t3\n" + "1\t2\t3\n" * 4])
def test_a_csv_whose_first_row_fits_fanns_header(read, text):
    assert len(read(text).data) == text.count("\n")
    assert len(read(text, format="fann").data) == 2


def test_a_later_files_labels_are_spelt_as_the_first_ones(read):
    like = read("x,y\n1,<=50K\n2,>50K\n3,1.0\n")
    assert read("x,y\n1,>50k.\n2,<=50K.\n", like=like).target.tolist() == [">50K", "<=50K"]
    assert read("x,y\n1,1\n", like=like).target.tolist() == ["1.0"]
    with pytest.warns(UserWarning, match="the label 'rich' was not in the training data. 1 of"):
        assert read("x,y\n1,rich\n2,>50K\n", like=like).target.tolist() == ["rich", ">50K"]


@pytest.mark.parametrize(
    "text",
    [
        "age,income\n23,50000,1\n35,62000,0\n47,48000,1\n",
        "name,city\nSmith, John,Rome\nDoe, Ann,Oslo\nLee, Ann,Rome\n",
    ],
)
def test_a_column_that_is_taken_for_row_names_is_named(read, text):
    with pytest.warns(UserWarning, match="one name fewer than the rows have values"):
        read(text)


def test_years_that_repeat_are_a_header(read):
    with pytest.raises(Doubt, match="two columns named"):
        read("2019,2020,2019,2020\n1.5,2.5,3.5,4.5\n2.5,1.5,0.5,3.5\n")


def test_long_labels_that_were_written_as_floats(read):
    rows = "".join(f"{n}.5,10000000000000000{n % 3}.0\n" for n in range(9))
    assert len(set(read("x,y\n" + rows).target)) == 3


def test_times_of_day_in_a_table_are_not_svmlight(read):
    text = "1\t10:30\t12:30\n2\t11:45\t13:45\n"
    assert read(text, name="a.tsv", header=False).format == "csv"
    assert read(text, name="a.txt").format == "svmlight"


def test_a_class_is_not_suggested_as_a_missing_value(read):
    rows = "".join(f"{'x' if n == 5 else n / 7},{n},{'xq'[n % 2]}\n" for n in range(30))
    with pytest.raises(Doubt) as caught:
        read("a,b,y\n" + rows)
    assert caught.value.answer == {"skip_lines": [7]}
