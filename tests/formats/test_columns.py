import numpy as np
import pytest

TRAINING = "size,colour,new,kind\n1,red,TRUE,a\n2,blue,FALSE,b\n9,red,true,a\n"


def test_categories_get_a_feature_each(read):
    dataset = read(TRAINING)
    assert dataset.feature_names == ["size", "colour=blue", "colour=red", "new"]
    assert dataset.data.tolist() == [[1, 0, 1, 1], [2, 1, 0, 0], [9, 0, 1, 1]]
    assert dataset.categories == {"colour": ["blue", "red"]}


@pytest.mark.parametrize(
    ("text", "target"),
    [
        ("size,colour,new,kind\n5,red,false,b\n", ["b"]),
        ("NEW , Colour,note,Size\nfalse,RED,,5\n", None),
        ("5,red,false\n", None),
        ("5,red,false,b\n", ["b"]),
    ],
    ids=["alike", "another order and case", "bare features", "bare layout"],
)
def test_a_later_file_gets_the_same_features(read, text, target):
    dataset = read(text, like=read(TRAINING))
    assert dataset.data.tolist() == [[5, 0, 1, 0]]
    assert (None if dataset.target is None else dataset.target.tolist()) == target


def test_an_unseen_category_is_named_and_counts_as_none(read):
    like = read(TRAINING)
    with pytest.warns(UserWarning, match="line 3, column 'colour': the category 'green' was not"):
        dataset = read("size,colour,new\n1,blue,0\n2,green,1\n", like=like)
    assert dataset.data.tolist() == [[1, 1, 0, 0], [2, 0, 0, 1]]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("size,new\n1,0\n", "no column 'colour'. Its columns are: size, new"),
        ("1,red\n", "2 columns, and no names.*3 features alone, or the 4"),
        ("size,colour,new\nbig,red,0\n", "line 2, column 'size': 'big' is not a finite"),
        ("size,colour,new\n1,,0\n", "line 2, column 'colour': the value is missing.*--fill"),
    ],
)
def test_a_later_file_that_does_not_fit(read, text, message):
    like = read(TRAINING)
    with pytest.raises(ValueError, match=message):
        read(text, like=like)


@pytest.mark.parametrize(("fill", "value"), [("mean", 4), ("median", 2), (-1, -1)])
def test_missing_values_are_filled_on_request_and_alike_later(read, fill, value):
    text = TRAINING + "NA,,true,b\n"
    with pytest.raises(ValueError, match=r"line 5, column 'size'.*missing \('NA'\).*--fill mean"):
        read(text)
    dataset = read(text, fill=fill)
    assert dataset.data[-1].tolist() == [value, 0, 1, 1]
    later = read("size,colour,new\n100,blue,0\n,?,0\n", like=dataset)
    assert later.data[-1].tolist() == [value, 0, 1, 0]


def test_a_later_fill_takes_the_training_mean(read):
    later = read("size,colour,new\n100,blue,0\n,,0\n", like=read(TRAINING), fill="mean")
    assert later.data[-1].tolist() == [4, 0, 1, 0]


def test_further_marks_of_no_value(read):
    dataset = read("a,y\n1,0\n-999,1\nlost,0\n3,1\n", missing=[-999, "LOST"], fill="mean")
    assert dataset.data.ravel().tolist() == [1, 2, 2, 3]


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        ("1 oops", "line 3, column 'x': 'oops' is not a finite number.*--categorical x"),
        ("1 2 n.d. n.d. n.d. n.d.", "line 4, column 'x': 'n.d.'.*3 more.*--missing 'n.d.'"),
        ("1 2 #DIV/0!", r"line 4, column 'x': the value is missing \('#DIV/0!'\)"),
        ("1 2 1e999", "line 4, column 'x': '(inf|1e999)' is not a finite number"),
        ("1 2 1_0", "line 4, column 'x': '1_0' is not a finite number"),
        ("1kg 2kg 5lb", "line 4, column 'x': '5lb' is not a finite number"),
        (" ".join(f"id{n}" for n in range(30)), "30 different texts in 30 rows.*--ignore x"),
        ("a b NA", r"line 4, column 'x': the value is missing \('NA'\)"),
        ("NA NA", "line 2, column 'x': the value is missing, as are all.*--ignore x"),
    ],
    ids=range(9),
)
def test_a_doubtful_column_is_neither_numbers_nor_categories(read, cells, message):
    with pytest.raises(ValueError, match=message):
        read("x,y\n" + "".join(f"{cell},1\n" for cell in cells.split()), fill=None)


def test_a_stray_word_is_not_filled_unasked(read):
    with pytest.raises(ValueError, match="'oops' is not a finite number"):
        read("x,y\n1,0\noops,1\n3,1\n", fill="mean")


@pytest.mark.parametrize("cells", ["EU NA AS", "None oak elm"])
def test_words_that_only_look_missing(read, cells):
    dataset = read("x,y\n" + "".join(f"{cell},{cell}\n" for cell in cells.split()))
    assert dataset.categories["x"] == sorted(cells.split())
    assert dataset.target.tolist() == cells.split()


def test_declared_categories_and_ignored_columns(read):
    dataset = read("id,zip,y\nx,01,0\ny,2,1\n", categorical="ZIP", ignore=["id"])
    assert dataset.feature_names == ["zip=01", "zip=2"]
    assert read("zip\n2.0\n01\n", like=dataset).data.tolist() == [[0, 1], [1, 0]]


def test_na_stays_only_in_a_declared_column_of_words(read):
    for cells, options in [("0 1", {"labels": True}), ("M F", {}), ("YES NO", {})]:
        with pytest.raises(ValueError, match=r"line 4, column 'y': the value is missing \('NA'\)"):
            read("x,y\n" + "".join(f"1,{cell}\n" for cell in [*cells.split(), "NA"]), **options)
    with pytest.warns(UserWarning, match="'NA' is taken as it is written.*--missing NA"):
        assert read("x,y\n1,oak\n2,NA\n", labels=True).target.tolist() == ["oak", "NA"]


@pytest.mark.filterwarnings("ignore:.*was not in the training data")
@pytest.mark.parametrize("first", ["red,", "green,", "green,?", "RED,1"])
@pytest.mark.parametrize("header", ["colour,w,y\n", ""])
def test_the_first_row_of_a_later_file_is_not_lost(read, header, first):
    like = read(f"{header}red,1,0\nblue,2,1\nred,4,1\n", fill="mean")
    assert len(read(f"{first}\nblue,3\nblue,4\n", like=like).data) == 3


def test_a_later_file_keeps_the_decimal_mark_unless_it_shows_another(read):
    like = read("a\tb\ty\n1.868\t2,5\tu\n-99,9\t3\tv\n", missing="-99,9", fill="mean")
    assert like.data[:, 0].tolist() == [1868, 1868]
    assert read("a\tb\n1.200\t3\n", like=like).data.tolist() == [[1200, 3]]
    assert read("a\tb\n1.25\t3.5\n", like=like).data.tolist() == [[1.25, 3.5]]
    assert read("a,b\n1.200,3.5\n", like=like).data.tolist() == [[1.2, 3.5]]
    with pytest.raises(ValueError, match=r"'1\.200' may have a decimal mark.*--decimal"):
        read("a\tb\n1.200\t3\n7\t3.5\n", like=like)


def test_row_numbers_without_names_are_not_taken_for_a_feature(read):
    like = read(",a,b,y\n0,1.5,2,u\n1,2.5,3,v\n")
    assert read("0,1.5,2,u\n", like=like).data.tolist() == [[1.5, 2]]
    with pytest.raises(ValueError, match="3 columns, and no names"):
        read("0,1.5,2\n", like=like)


@pytest.mark.parametrize("last", ["", "?", "N/A"])
@pytest.mark.parametrize("first", ["1.5", "cat"])
def test_a_missing_target_is_never_filled_or_dropped_unasked(read, first, last):
    with pytest.raises(ValueError, match=r"line 3, column 'y'.*missing.*--skip-lines 3"):
        read(f"x,y\n1,{first}\n2,{last}\n3,{first}\n", fill="mean")


@pytest.mark.parametrize("gap", ['""', ""])
def test_the_only_value_of_a_row_is_not_taken_for_a_blank_line(read, gap):
    like = read("x,y\n1,2\n9,2\n")
    assert read(f"x\n1\n{gap}\n2\n\n", like=like).data.ravel().tolist() == [1, 5, 2]


@pytest.mark.parametrize("header", ["size,colour,new\n", ""])
def test_rows_to_predict_stay_even_if_they_are_empty(read, header):
    with pytest.warns(UserWarning, match=f"line {1 + bool(header)} has no value.*2 of 3"):
        later = read(f"{header},,\n5,blue,0\n\n,,\n", like=read(TRAINING))
    usual = [4, 0, 1, 2 / 3]
    np.testing.assert_allclose(later.data, [usual, [5, 1, 0, 0], usual])
    assert later.filled_cells == 6


def test_a_later_fill_never_comes_from_the_later_rows(read):
    with pytest.raises(ValueError, match="line 3, column 'size': the value is missing"):
        read("size,colour,new\n100,blue,0\n,red,0\n", like=read(TRAINING), fill="median")


def test_recurring_words_and_bounds_are_features_beside_the_number(read):
    cells = [*map(str, range(10, 30)), "<10", "lost", "lost"]
    dataset = read("x,y\n" + "".join(f"{cell},1\n" for cell in cells))
    assert dataset.feature_names == ["x", "x=<", "x=lost"]
    mean = (sum(range(10, 30)) + 10) / 21
    np.testing.assert_allclose(dataset.data[-4:-1], [[29, 0, 0], [10, 1, 0], [mean, 0, 1]])


def test_the_order_of_a_later_files_dates_can_be_named(read):
    like = read("day,y\n2024-01-05,1\n2024-03-07,2\n", as_frame=True)
    with pytest.raises(ValueError, match=r"line 2, column 'day'.*--day-first"):
        read("day,n\n01/02/2024,1\n", like=like)
    later = read("day,n\n01/02/2024,1\n", like=like, day_first=True)
    assert later.data["day"].tolist() == ["2024-02-01 00:00:00"]


def test_labels_that_differ_only_in_case_are_pointed_out(read):
    with pytest.warns(UserWarning, match="both 'Yes' and 'yes'"):
        assert len(np.unique(read("x,y\n1,Yes\n2,yes\n3,no\n").target)) == 3
