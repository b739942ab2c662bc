import pytest

HEADER = """% Fruit, as weighed
@relation 'fruit basket'
@attribute 'net mass' numeric
@attribute seeds integer
@attribute grade {1,2}
@attribute kind {fig,'pêche de vigne'}
"""
ROWS = "@data\n1.5,0,1,fig\n0,2.5,2,'pêche de vigne'\n3,1,1,fig\n"
CLEAN = HEADER + ROWS
FORMS = {
    "clean": CLEAN,
    "capitals and tabs": CLEAN.replace("@attribute ", "@ATTRIBUTE\t").replace("numeric", "REAL"),
    "blanks and comments": CLEAN.replace(",", " , ").replace("\n", "\r\n\r\n% a\r\n"),
    "tight braces": CLEAN.replace("kind {", "kind{").replace("'", '"'),
    "ranges and remarks": CLEAN.replace("integer", "integer [0,9] % counted"),
    "sparse": HEADER + "@data\n{0 1.5}\n{1 2.5, 2 2, 3 'pêche de vigne'}\n{0 3,1 1}\n",
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_reads_alike(read, form):
    dataset = read(FORMS[form])
    assert dataset.feature_names == ["net mass", "seeds", "grade=1", "grade=2"]
    assert dataset.data.tolist() == [[1.5, 0, 1, 0], [0, 2.5, 0, 1], [3, 1, 1, 0]]
    assert dataset.target.tolist() == ["fig", "pêche de vigne", "fig"]
    assert dataset.format == "arff"


def test_it_is_a_table_like_any_other(read):
    dataset = read(CLEAN + "?,1,2,?\n", "grade", ignore="seeds", fill="median")
    assert dataset.data[-1].tolist() == [1.5, 1, 0] and dataset.filled_cells == 2
    assert dataset.target.tolist() == ["1", "2", "1", "2"]
    later = read("kind,net mass,grade\nfig,2,1\n", like=dataset)
    assert (later.data.tolist(), later.target.tolist()) == ([[2, 1, 0]], ["1"])


def test_dates_and_strings_are_text(read):
    header = '@relation r\n@attribute day date "yyyy-MM-dd"\n@attribute y string\n@data\n'
    dataset = read(header + "2020-01-02,'a b'\n2020-01-03,c\n")
    assert dataset.categories == {"day": ["2020-01-02", "2020-01-03"]}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (HEADER, "no @data line"),
        (HEADER + "@data\n", "no values"),
        (CLEAN + "1,2,1\n", "not sound ARFF.*line 11"),
        (CLEAN + "1,2,1,50%\n", "not sound ARFF.*50% not found.*line 11"),
        (CLEAN + "x,2,1,fig\n", "not sound ARFF.*line 11"),
        (CLEAN + "\n% a\n?,2,1,fig\n", "line 13, column 'net mass': the value is missing"),
        (CLEAN.replace("{1,2}", "{" + "a, " * 200), "not sound ARFF.*line 5"),
        (CLEAN.replace("integer", "relational"), "not sound ARFF.*line 4"),
    ],
    ids=range(8),
)
def test_errors(read, text, message):
    with pytest.raises(ValueError, match=rf"table\.csv.*{message}"):
        read(text)


def test_comments_after_a_row_and_tabs(read):
    header = "@relation r\n@attribute x real\n@attribute y {a,'5% b'}\n@data\n"
    dataset = read(header + "1.5,a % one\n2.5\t'5% b'\n3.5,\ta\t\n")
    assert dataset.data.ravel().tolist() == [1.5, 2.5, 3.5]
    assert dataset.target.tolist() == ["a", "5% b", "a"]
