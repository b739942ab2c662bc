"""Excel workbooks and Parquet files, and what they may not unpack to."""

import datetime
import gzip
import io
import sys

import numpy as np
import pandas as pd
import pytest

from clnn.formats import limits
from tests.helpers import python

openpyxl = pytest.importorskip("openpyxl")

ROWS = [["mass", "town", "y"], [1.234, "Köln", 1], [2, "Bonn", 0], [30.5, "Köln", 1]]
DATA = [[1.234, 0, 1], [2, 1, 0], [30.5, 0, 1]]


def workbook(**sheets):
    book = openpyxl.Workbook()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(stream := io.BytesIO())
    return stream.getvalue()


@pytest.mark.parametrize(
    "rows",
    [
        ROWS,
        [["Weights, 2024"], [], *ROWS],
        [[], [], *([None, None, *row] for row in ROWS)],
        [*ROWS[:2], [], *ROWS[2:], [None, " "]],
        [*ROWS[:3], ["30,5", " Köln", "1"]],
    ],
    ids=["clean", "title", "margins", "empty rows", "text with a decimal comma"],
)
def test_every_form_of_a_sheet_reads_alike(read, rows):
    dataset = read(workbook(data=rows))
    assert (dataset.data.tolist(), dataset.target.tolist()) == (DATA, [1, 0, 1])
    assert (dataset.format, dataset.feature_names[0]) == ("xlsx", "mass")


def test_errors_are_gaps_and_messages_name_the_sheets_row(read):
    content = workbook(data=[[], *ROWS, ["#DIV/0!", "#N/A", 0]])
    with pytest.raises(ValueError, match="line 6, column 'mass': the value is missing"):
        read(content)
    assert read(content, fill=-1).data[-1].tolist() == [-1, 0, 1]
    with pytest.raises(ValueError, match=r"line 5 begins with 'Total'.*--skip-lines 5"):
        read(workbook(data=[*ROWS, ["Total", None, 2]]))


def test_choosing_a_sheet(read):
    content = workbook(first=ROWS[:3], second=ROWS)
    with pytest.warns(UserWarning, match="the sheet 'first' is read.*--sheet second"):
        assert len(read(content).data) == 2
    assert read(content, sheet="second").data.tolist() == DATA
    with pytest.raises(ValueError, match=r"'third'.*'first', 'second'"):
        read(content, sheet="third")


def test_dates_and_per_cent(read):
    like = read("day,share,y\n25/12/2024,5%,1\n26/12/2024,7%,2\n", as_frame=True)
    rows = [["day", "share"], [datetime.date(2025, 2, 1), "6%"]]
    assert read(workbook(data=rows), like=like).data.iloc[0].tolist() == ["2025-02-01", 6]
    with pytest.raises(ValueError, match=r"line 2, column 'share'.*stores 5% as 0\.05"):
        read(workbook(data=[rows[0], [rows[1][0], 0.06]]), like=like)


def parquet(table):
    table.to_parquet(stream := io.BytesIO())
    return stream.getvalue()


def test_parquet_keeps_its_categories_and_a_named_index(read, monkeypatch):
    table = pd.DataFrame(ROWS[1:], columns=ROWS[0], index=[7, 3, 9])
    for same in (table, table.set_index("mass")):
        assert read(parquet(same)).data.tolist() == DATA
    coded = parquet(table.assign(town=pd.Categorical([2, 1, 2]).rename_categories(str)))
    assert read(coded).categories == {"town": ["1", "2"]}
    with pytest.raises(ValueError, match="not a sound Parquet file"):
        read(coded[:-20])
    monkeypatch.setitem(sys.modules, "pyarrow", None)
    with pytest.raises(ImportError, match="pip install pyarrow"):
        read(coded)


def test_parquet_with_periods_lists_and_long_codes(read):
    months, codes = pd.period_range("2020-01", periods=4, freq="M"), [None, *[2**60 + 1, 2**60] * 2]
    table = pd.DataFrame({"month": months, "tags": [["a"], ["a", "b"]] * 2})
    dataset = read(parquet(table.assign(sim=pd.array(codes[:4], "Int64"), y=1)), as_frame=True)
    assert [column.kind for column in dataset.schema.columns] == ["date", "category", "category"]
    assert dataset.data["sim"].nunique() == 2


def test_a_text_that_many_rows_share_is_measured_before_it_is_copied(read, monkeypatch):
    monkeypatch.setattr(limits, "most_bytes", lambda: 2**28)
    arrow, stream = pytest.importorskip("pyarrow"), io.BytesIO()
    texts = arrow.DictionaryArray.from_arrays(np.zeros(10**5, "i4"), ["x" * 10**4])
    table = arrow.table({"a": texts, "y": np.zeros(10**5)})
    pytest.importorskip("pyarrow.parquet").write_table(table, stream, store_schema=False)
    with pytest.raises(ValueError, match=r"The text in.*the limit"):
        read(stream.getvalue())
    assert arrow.default_memory_pool().max_memory() < 10**9 / 2


def test_a_few_bytes_may_not_ask_for_the_whole_memory(read, monkeypatch):
    monkeypatch.setattr(limits, "most_bytes", lambda: 2**24)
    with pytest.raises(ValueError, match=r"as a sheet of 16384000 cells.*the limit"):
        read(workbook(data=[[1], *[[]] * 998, {"XFD": 1}]))
    with pytest.raises(ValueError, match=r"as 2000000 cells.*the limit"):
        read(parquet(pd.DataFrame(np.zeros((10**6, 2)), columns=["a", "y"])))


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces these caps")
@pytest.mark.parametrize(("cap", "used"), [("RLIMIT_AS", "VmSize"), ("RLIMIT_DATA", "VmData")])
@pytest.mark.parametrize("pieces", [3, 400])
def test_a_bomb_is_refused_under_a_cap_on_memory(tmp_path, cap, used, pieces):
    (path := tmp_path / "bomb.gz").write_bytes(gzip.compress(b"1,2\n" * 2**22) * pieces)
    code = f"""
import re, resource, clnn
read = clnn.read_dataset
room = 1024 * int(re.search(r"{used}:\\s+(\\d+)", open("/proc/self/status").read())[1]) + 2**29
resource.setrlimit(resource.{cap}, (room, room))
read({str(path)!r})
"""
    assert "the limit is half of the memory" in python("-c", code).stderr.splitlines()[-1]
