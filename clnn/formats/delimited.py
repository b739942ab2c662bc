"""Tables of text: CSV, TSV and their relatives."""

import csv
import io
import warnings
from collections.abc import Sequence
from itertools import dropwhile, islice
from typing import Any

import numpy as np
import pandas as pd

from clnn.errors import InputError
from clnn.formats import dialect
from clnn.formats.dataset import Dataset, numbered
from clnn.formats.files import FilePath

Target = str | int | Sequence[str | int] | None

# Before 3.1, pandas gets the last digit wrong unless asked not to; later, asking is deprecated.
_PANDAS = tuple(int(part) for part in pd.__version__.split(".")[:2])
_EXACT_FLOATS = {"float_precision": "round_trip"} if _PANDAS < (3, 1) else {}


def read_delimited(
    text: str,
    path: FilePath,
    target: Target,
    header: bool | None,
    features: Sequence[str] | None,
    labels: bool,
) -> Dataset:
    """Split a table into features and target: see `read_dataset`."""
    wanted = [] if target is None else [target] if isinstance(target, str | int) else list(target)
    known = {str(name).lower() for name in (features or [])}
    table = _Table(text, path, dialect.sniff(text, path, header, known))
    if features is not None:
        inputs = table.find_features(features)
        outputs = [table.find(name) for name in wanted]
    else:
        outputs = [table.find(name) for name in wanted or [-1]]
        inputs = [column for column in table.columns if column not in outputs]
    if not inputs:
        raise InputError(f"{path} has no column besides the target. Are its values separated?")
    table.parse(as_text=outputs if len(outputs) == 1 else [])
    data = np.column_stack([table.numbers(column) for column in inputs]).astype(np.float64)
    values = None
    if len(outputs) == 1:
        values = table.target(outputs[0], labels)
    elif outputs:
        values = _whole_if_exact(np.column_stack([table.numbers(column) for column in outputs]))
    return Dataset(
        data, values, [table.names[c] for c in inputs], [table.names[c] for c in outputs]
    )


def _whole_if_exact(values: np.ndarray) -> np.ndarray:
    whole = (np.abs(values) < 2**53).all() and (values == np.round(values)).all()
    return values.astype(np.int64) if whole else values


class _Table:
    """A parsed table that can say where in the file a bad cell is."""

    def __init__(self, text: str, path: FilePath, layout: dialect.Dialect) -> None:
        self._text, self._path, self._layout = text, path, layout
        given = layout.names or [""] * layout.width
        self.names = [name or n for name, n in zip(given, numbered(layout.width), strict=True)]
        # A first column with no name above it is the row index that pandas and R write.
        self.columns = list(range(layout.names is not None and not given[0], layout.width))
        lowered = [self.names[column].lower() for column in self.columns]
        if len(set(self.names)) < len(self.names):
            twice = next(name for name in self.names if self.names.count(name) > 1)
            raise InputError(f"{path} has two columns named {twice!r}. Rename one.")
        self._by_name = dict(zip(lowered, self.columns, strict=True))
        self._by_name |= {self.names[column]: column for column in self.columns}

    def parse(self, as_text: list[int]) -> None:
        layout = self._layout
        body = self._text.split("\n", layout.skip)[layout.skip :]
        if not body or not body[0].strip():
            raise InputError(f"{self._path} has no rows of data.")
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore", pd.errors.DtypeWarning)
                frame = pd.read_csv(
                    io.StringIO(body[0]),
                    sep=r"\s+" if layout.separator == dialect.SPACES else layout.separator,
                    decimal=layout.decimal,
                    header=None,
                    names=range(max(layout.width, len(next(self._rows())[1])) + 1),
                    dtype=dict.fromkeys(as_text, str),
                    skipinitialspace=True,
                    keep_default_na=False,
                    na_values=[""],
                    **_EXACT_FLOATS,
                )
        except (pd.errors.ParserError, csv.Error, StopIteration) as error:
            self._refuse_long_row()
            raise InputError(f"{self._path} cannot be read as a table: {error}".strip()) from error
        if frame.iloc[:, layout.width :].notna().any(axis=None):
            self._refuse_long_row()
        self._frame = frame.dropna(how="all")

    def _rows(self) -> Any:
        rows = dialect.records(self._text, self._layout.separator)
        return dropwhile(lambda row: row[0] <= self._layout.skip, rows)

    def _refuse_long_row(self) -> None:
        width = self._layout.width
        try:
            line, cells = next(row for row in self._rows() if any(row[1][width:]))
        except (StopIteration, csv.Error):
            return
        raise InputError(
            f"{self._path}, line {line}: {len(cells)} values in a table of {width} columns."
        )

    def find(self, name: str | int) -> int:
        """A column by name in any letter case, or by position: from 0 as an int, from 1 as text."""
        if isinstance(name, int):
            if -len(self.columns) <= name < len(self.columns):
                return self.columns[name]
        elif (
            column := self._by_name.get(name, self._by_name.get(name.strip().lower()))
        ) is not None:
            return column
        elif name.isdecimal() and int(name) - 1 in self.columns:
            return int(name) - 1
        listed = ", ".join(self.names[:30]) + (", ..." if len(self.names) > 30 else "")
        raise InputError(f"{self._path} has no column {name!r}. Its columns are: {listed}.")

    def find_features(self, names: Sequence[str]) -> list[int]:
        """Columns by name. Where either side has no names, the same number of them will do."""
        if self._layout.names is not None and all(name in self._by_name for name in names):
            return [self._by_name[name] for name in names]
        unnamed = self._layout.names is None or all(name.isdecimal() for name in names)
        if unnamed and len(self.columns) == len(names):
            return self.columns
        if self._layout.names is None and not all(name.isdecimal() for name in names):
            raise InputError(
                f"{self._path} has {len(self.columns)} columns and no header; "
                f"expected the {len(names)} features alone, or a header that names them."
            )
        return [self.find(name) for name in names]

    def numbers(self, column: int) -> np.ndarray:
        values = self._as_numbers(column)
        if not np.isfinite(values).all():
            complaint = "is not a finite number"
            if not np.isfinite(values).any():
                complaint += ", as features must be; if this is the target, name it with --target"
            raise self._bad_cell(column, ~np.isfinite(values), complaint)
        return values

    def target(self, column: int, labels: bool) -> np.ndarray:
        """Numbers if most of the column is, else text. `labels` are text unless all integers."""
        words = self._frame[column].fillna("").str.strip()
        distinct = pd.Series(words.unique())
        if labels:
            numeric = distinct.str.fullmatch(r"0|-?[1-9]\d{0,14}").all()
        else:
            codes = distinct.str.fullmatch(r"\d+").all() and distinct.str.match(r"0\d").any()
            numeric = not codes and 2 * np.isfinite(self._as_numbers(column)).sum() > len(words)
        if numeric:
            return _whole_if_exact(self.numbers(column))
        # "None" and "NA" may well be classes, so only these count as missing.
        if (missing := words.isin(["", "?"]).to_numpy()).any():
            raise self._bad_cell(column, missing, "")
        return words.to_numpy(dtype=str)

    def _as_numbers(self, column: int) -> np.ndarray:
        """The column, with NaN for whatever is not a number."""
        cells = self._frame[column]
        if cells.dtype.kind in "biuf":
            return cells.to_numpy(np.float64)
        words = cells.astype(str).str.strip()
        if self._layout.decimal == ",":
            words = words.str.replace(".", "!").str.replace(",", ".")
        # pandas says which are numbers; NumPy's conversion is the exact one.
        numeric = pd.to_numeric(words, errors="coerce").notna()
        return words.where(numeric, "nan").to_numpy(object).astype(np.float64)

    def _bad_cell(self, column: int, bad: np.ndarray, complaint: str) -> InputError:
        line, cells = next(islice(self._rows(), int(np.argmax(bad)), None), ("?", []))
        cell = cells[column] if column < len(cells) else ""
        problem = f"{cell[:40]!r} {complaint}"
        if dialect.is_missing(cell):
            problem = "the value is missing" + (f" ({cell!r})" if cell else "")
        others = int(bad.sum()) - 1
        more = f" The column has {others} more like it." if others else ""
        return InputError(
            f"{self._path}, line {line}, column {self.names[column]!r}: {problem}.{more}"
        )
