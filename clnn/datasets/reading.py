"""Read a dataset in whichever format its contents show."""

import math
import re
import warnings
from collections.abc import Callable, Iterable
from dataclasses import replace
from numbers import Integral, Real
from typing import Any

import numpy as np
from pandas.api.types import is_list_like

from clnn.columns.categories import spelt_as
from clnn.datasets.dataset import Dataset, schema_of
from clnn.datasets.tables import to_dataset
from clnn.errors import InputError, warn
from clnn.formats import binary, examples, idx, npy, parquet, svmlight, weka, workbook
from clnn.formats.delimited import TextTable
from clnn.formats.doubts import Doubt, together
from clnn.formats.files import File, is_zip
from clnn.formats.request import Request
from clnn.formats.source import Source
from clnn.public import public

_MOST_ATTEMPTS = 12
_LISTS = ("categorical", "numeric", "ignore", "keep", "missing", "skip_lines")
_SEPARATOR_NAMES = {"tab": "\t", "\\t": "\t", "space": " "}

# Format: its test and its reader. The first that passes is taken.
FORMATS: dict[str, tuple[Callable[[Source], bool], Callable[[Source, Request], Any]]] = {
    "idx": (lambda source: idx.is_idx(source.unpacked[:16]), binary.read_idx),
    "npy": (lambda source: npy.is_npy(source.unpacked[:16]), binary.read_npy),
    "parquet": (lambda source: source.unpacked[:16].startswith(b"PAR1\x15"), parquet.read_parquet),
    "xlsx": (workbook.is_workbook, workbook.read_workbook),
    "npz": (lambda source: is_zip(source.unpacked[:16]), binary.read_npz),
    "arff": (lambda source: weka.is_arff(source.head), weka.read_arff),
    "proben1": (lambda source: examples.is_proben1(source.head), examples.read_proben1),
    "fann": (examples.is_fann, examples.read_fann),
    "svmlight": (svmlight.is_svmlight, svmlight.read_svmlight),
    "csv": (bool, TextTable),
}


@public
def read_dataset(
    path: File,
    target: Any = None,
    *,
    like: Any = None,
    labels: bool = False,
    categorical: Any = (),
    numeric: Any = (),
    ignore: Any = (),
    keep: Any = (),
    fill: str | float | None = None,
    missing: Any = (),
    drop_unlabelled: bool = False,
    header: bool | None = None,
    skip_lines: Iterable[int] = (),
    separator: str | None = None,
    decimal: str | None = None,
    quote: str | None = None,
    escape: str | None = None,
    day_first: bool | None = None,
    encoding: str | None = None,
    sheet: str | None = None,
    format: str | None = None,
    as_frame: bool = False,
) -> Dataset:
    """Read a CSV, .xlsx, Parquet, ARFF, Proben1, FANN, idx, svmlight, .npy or .npz file.

    The contents decide whatever is not given. What they leave open is one error, which lists each
    doubt and the arguments that settle them. A column is a name in any letter case, or a position
    from 0.

    Parameters
    ----------
    path : str, path or open file
        The file to read.
    target : column, list of columns or False, default=None
        The last column by default. For idx and .npy it may be the labels file, and for .npz it is
        an array's name. False reads no target.
    like : dataset or fitted model, default=None
        The file is read into the same features, with the same categories, labels and fills. Its
        target is read only if it has one.
    labels : bool, default=False
        Whether the target holds classes, which are then kept as written, such as ``1.10``.
    categorical : list of columns, default=()
        Columns to take as categories, whatever they hold.
    numeric : list of columns, default=()
        Columns to take as numbers, even if they look like codes or only number the rows.
    ignore : list of columns, default=()
        Columns to leave out.
    keep : list of columns, default=()
        Columns to give as text in `kept`. They are no features, unless those of `like` are.
    fill : {"mean", "median"} or float, default=None
        What stands in for a missing feature. A category gets the commonest one.
    missing : list, default=()
        Further words or numbers that stand for no value.
    drop_unlabelled : bool, default=False
        Whether to leave out the rows that have no target.
    header : bool, default=None
        Whether the first row of a table has the names.
    skip_lines : iterable of int, default=()
        The numbers, from 1, of lines to pass over.
    separator : str, default=None
        The mark between a table's values.
    decimal : {".", ","}, default=None
        The decimal mark.
    quote : str, default=None
        The mark around a value, or "none".
    escape : str, default=None
        The mark before a quote within a value, or "none".
    day_first : bool, default=None
        Whether ``01/02/2024`` is in February.
    encoding : str, default=None
        The encoding of the text. It is guessed, with a warning unless it is Unicode.
    sheet : str, default=None
        The name of a workbook's sheet. By default it is the first.
    format : str, default=None
        "csv", "xlsx", "parquet", "arff", "proben1", "fann", "idx", "svmlight", "npy" or "npz".
    as_frame : bool, default=False
        Whether `data` is a DataFrame that keeps its text, dates and gaps, as
        `clnn.TabularClassifier` takes them. With `like`, the data is a DataFrame
        exactly if that of `like` was.

    Returns
    -------
    Dataset
        Its `data` and `target` are what `fit` takes. It also has `feature_names`, `target_names`,
        `categories`, `split`, `format`, `filled_cells`, `dropped_rows` and `kept`.

    Examples
    --------
    >>> import clnn, io
    >>> table = io.StringIO("size,colour,price\\n1.5,red,10\\n2.5,blue,30\\n4.0,red,45\\n")
    >>> dataset = clnn.read_dataset(table, target="price")
    >>> dataset.feature_names
    ['size', 'colour=blue', 'colour=red']
    """
    given: Any = {name: _listed(own) if name in _LISTS else own for name, own in locals().items()}
    separator = given["separator"] = _SEPARATOR_NAMES.get(separator or "", separator)
    _require("format", format, format in FORMATS, f"one of {', '.join(FORMATS)}")
    _require("decimal", decimal, decimal in (".", ","), "'.' or ','")
    is_mark = re.fullmatch(r'(?a)(?![^\W_]|["\n\r.])[\x01-\x7f]', str(separator))
    _require("separator", separator, bool(is_mark), "one ASCII mark, tab or space")
    _require("quote", quote, quote in ('"', "'", "none"), """'"', "'" or 'none'""")
    _require("escape", escape, escape in ("\\", "none"), "a backslash or 'none'")
    _require("encoding", encoding, _is_encoding(encoding), "the name of an encoding")
    is_amount = isinstance(fill, Real) and math.isfinite(fill)
    _require("fill", fill, is_amount or fill in ("mean", "median"), "mean, median or a number")
    are_lines = all(isinstance(line, Integral) and int(line) > 0 for line in given["skip_lines"])
    _require("skip_lines", skip_lines, are_lines, "line numbers from 1")
    given["fill"] = float(given["fill"]) if is_amount else fill
    given["missing"] = list(map(str, given["missing"]))
    if like is not None:
        given |= {"like": (schema := schema_of(like)), "as_frame": schema.is_raw}
    source, request = Source.of(given.pop("path"), given.pop("encoding")), Request(**given)
    try:
        dataset = _read(source, request)
    except Doubt as first:
        raise _all_doubts(first, source, request) from None
    if dataset.target is not None and dataset.target.ndim == 1 and (classes := _classes(like)):
        dataset = replace(dataset, target=matched_labels(dataset.target, classes, source.path))
    return dataset


def matched_labels(labels: np.ndarray, classes: list[str], path: str) -> np.ndarray:
    """Return the labels as the `classes` spell them, and warn of one that is not among them."""
    if (unseen := ~np.isin(spelt := spelt_as(labels, classes), classes)).any():
        warn(
            f"{path}: the label {str(spelt[unseen.argmax()])!r} was not in the training data. "
            f"{unseen.sum()} of the {len(labels)} rows have such a label."
        )
    return spelt


def _read(source: Source, request: Request) -> Dataset:
    source = replace(source, skipped=request.skip_lines)
    format = request.format or next(name for name, (fits, _) in FORMATS.items() if fits(source))
    request, like, path = replace(request, format=format), request.like, source.path
    dataset = to_dataset(FORMATS[format][1](source, request), request, path)
    if like and (width := dataset.data.shape[1]) != like.width:
        raise InputError(f"{path} has {width} features; the model takes {like.width}.")
    return dataset


def _all_doubts(first: Doubt, source: Source, request: Request) -> Doubt:
    """Read on under each doubt's answer. The answers are kept only if they lead to the end."""
    doubts = [first]
    while len(doubts) < _MOST_ATTEMPTS and request != (then := request.answered(doubts[-1].answer)):
        try:
            with warnings.catch_warnings(action="ignore"):
                _read(source, request := then)
            return together(doubts)
        except Doubt as doubt:
            doubts.append(doubt)
        except InputError:  # which may well be the answers' fault
            break
    return Doubt("\n".join(dict.fromkeys(together(doubts).lines)))


def _classes(like: Any) -> list[str]:
    """Return the labels of a dataset or a classifier, if they are text."""
    labels: Any = like.target if isinstance(like, Dataset) else getattr(like, "classes_", None)
    is_text = isinstance(labels, np.ndarray) and labels.ndim == 1 and labels.dtype.kind == "U"
    return np.unique(labels).tolist() if is_text else []


def _listed(value: Any) -> list[Any]:
    return list(value) if is_list_like(value) else [] if value is None else [value]


def _require(name: str, value: Any, holds: bool, wanted: str) -> None:
    if value is not None and not holds:
        raise InputError(f"{name} must be {wanted}; got {value!r}.")


def _is_encoding(name: Any) -> bool:
    try:
        return bool(" ".encode(name))
    except (LookupError, TypeError, ValueError):
        return False
