"""Write a table as CSV that is safe to open in a spreadsheet."""

import csv
import re
from typing import Any

import pandas as pd

from clnn.formats.numerals import is_number

_FORMULA = re.compile(r"\s*[=+\-@\N{FULLWIDTH EQUALS SIGN}]\s*\S|[\t\r]")


def as_text(value: Any) -> Any:
    """Put an apostrophe before what would run as a formula. A number or a lone sign would not."""
    runs = isinstance(value, str) and _FORMULA.match(value) and not is_number(value)
    return f"'{value}" if runs else value


def as_csv(table: pd.DataFrame) -> bytes:
    words = [name for name in table if table[name].dtype.kind == "O"]
    kinds = {name: table[name].unique() for name in words}
    table = table.copy()
    for name in words:
        table[name] = table[name].map({word: as_text(word) for word in kinds[name]})
    # Where a spreadsheet splits at these, a formula could begin after one.
    texts = (str(word) for listed in (table.columns, *kinds.values()) for word in listed)
    splits = any(re.search(r"[;\t]", text) for text in texts)
    quoting: Any = csv.QUOTE_NONNUMERIC if splits else csv.QUOTE_MINIMAL
    return str(table.rename(columns=as_text).to_csv(index=False, quoting=quoting)).encode()
