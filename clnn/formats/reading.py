"""Read a dataset in whichever format its contents show."""

import codecs
import math
import warnings
from collections.abc import Callable, Iterable
from dataclasses import replace
from numbers import Integral, Real
from typing import Any

import numpy as np

from clnn.errors import InputError
from clnn.formats import binary, examples, idx, npy, origins, svmlight, weka
from clnn.formats.dataset import Dataset, Request, Schema
from clnn.formats.delimited import TextTable
from clnn.formats.doubts import Doubt, together
from clnn.formats.features import to_dataset
from clnn.formats.files import File, is_zip
from clnn.formats.source import Source
from clnn.formats.words import matched_labels
from clnn.public import public

_MOST_ATTEMPTS = 12
_SEPARATOR_NAMES = {"tab": "\t", "\\t": "\t", "space": " "}

# Format: its test and its reader. The first that passes is taken.
FORMATS: dict[str, tuple[Callable[[Source], bool], Callable[[Source, Request], Dataset]]] = {
    "idx": (lambda source: idx.is_idx(source.start), binary.read_idx),
    "npy": (lambda source: npy.is_npy(source.start), binary.read_npy),
    "npz": (lambda source: is_zip(source.start), binary.read_npz),
    "arff": (lambda source: weka.is_arff(source.head), weka.read_arff),
    "proben1": (lambda source: examples.is_proben1(source.head), examples.read_proben1),
    "fann": (examples.is_fann, examples.read_fann),
    "svmlight": (svmlight.is_svmlight, svmlight.read_svmlight),
    "csv": (bool, lambda source, asked: to_dataset(TextTable(source, asked), asked, "csv")),
}


@public
def read_dataset(
    path: File,
    target: Any = None,
    *,
    like: Any = None,
    labels: bool = False,
    categorical: Any = (),
    ignore: Any = (),
    fill: str | float | None = None,
    missing: Any = (),
    drop_unlabelled: bool = False,
    header: bool | None = None,
    skip_lines: Iterable[int] = (),
    separator: str | None = None,
    decimal: str | None = None,
    quote: str | None = None,
    escape: str | None = None,
    encoding: str | None = None,
    format: str | None = None,
    as_frame: bool = False,
) -> Dataset:
    """Read a CSV or TSV, ARFF, Proben1, FANN, idx, svmlight, .npy or .npz file, packed or not.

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
    ignore : list of columns, default=()
        Columns to leave out.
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
    encoding : str, default=None
        The encoding of the text. It is guessed, with a warning unless it is Unicode.
    format : {"csv", "arff", "proben1", "fann", "idx", "svmlight", "npy", "npz"}, default=None
        The format of the file.
    as_frame : bool, default=False
        Whether `data` is a DataFrame that keeps its text, dates and gaps, as
        `clnn.TabularClassifier` takes them. With `like`, the data is a DataFrame
        exactly if that of `like` was.

    Returns
    -------
    Dataset
        Its `data` and `target` are what `fit` takes. It also has `feature_names`, `target_names`,
        `categories`, `split`, `format`, `filled_cells` and `dropped_rows`.

    Examples
    --------
    >>> import clnn, io
    >>> table = io.StringIO("size,colour,price\\n1.5,red,10\\n2.5,blue,30\\n4.0,red,45\\n")
    >>> dataset = clnn.read_dataset(table, target="price")
    >>> dataset.feature_names
    ['size', 'colour=blue', 'colour=red']
    """
    separator = _SEPARATOR_NAMES.get(separator or "", separator)
    skipped = set(_listed(skip_lines))
    _require("format", format, format in FORMATS, f"one of {', '.join(FORMATS)}")
    _require("decimal", decimal, decimal in (".", ","), "'.' or ','")
    _require("separator", separator, _is_separator(separator), "one ASCII mark, tab or space")
    _require("quote", quote, quote in ('"', "'", "none"), """'"', "'" or 'none'""")
    _require("escape", escape, escape in ("\\", "none"), "a backslash or 'none'")
    _require("encoding", encoding, _is_encoding(encoding), "the name of an encoding")
    is_amount = isinstance(fill, Real) and math.isfinite(fill)
    _require("fill", fill, is_amount or fill in ("mean", "median"), "mean, median or a number")
    are_lines = all(isinstance(line, Integral) and int(line) > 0 for line in skipped)
    _require("skip_lines", skip_lines, are_lines, "line numbers from 1")
    schema = None if like is None else Schema.of(like)
    request = Request(
        target,
        schema,
        labels,
        _listed(categorical),
        _listed(ignore),
        float(fill) if isinstance(fill, Real) else fill,
        [str(word) for word in _listed(missing)],
        header,
        separator,
        decimal,
        quote,
        escape,
        list(skipped),
        drop_unlabelled,
        format,
        schema.is_raw if schema else as_frame,
    )
    source = Source.of(path, encoding, request.like.words if request.like else ())
    try:
        dataset = _read(source, request)
    except Doubt as first:
        raise _all_doubts(first, source, request) from None
    if dataset.target is not None and dataset.target.ndim == 1 and (classes := _classes(like)):
        labels_as_known = matched_labels(dataset.target, classes, source.path)
        dataset = replace(dataset, target=labels_as_known)
    origins.note(dataset)
    return dataset


def _read(source: Source, request: Request) -> Dataset:
    source = replace(source, skipped=request.skip_lines)
    format = request.format or next(name for name, (fits, _) in FORMATS.items() if fits(source))
    dataset = FORMATS[format][1](source, request)
    if request.as_frame and not dataset.schema.is_raw:
        raise InputError(f"{source.path} is sparse, and so is no table for a tabular model.")
    if request.like and (width := dataset.data.shape[1]) != request.like.width:
        raise InputError(
            f"{source.path} has {width} features; the model takes {request.like.width}."
        )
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
    if value is None:
        return []
    return list(value) if isinstance(value, Iterable) and not isinstance(value, str) else [value]


def _require(name: str, value: Any, holds: bool, wanted: str) -> None:
    if value is not None and not holds:
        raise InputError(f"{name} must be {wanted}; got {value!r}.")


def _is_separator(mark: Any) -> bool:
    is_one = isinstance(mark, str) and len(mark) == 1 and mark.isascii()
    return is_one and not mark.isalnum() and mark not in '"\n\r\0.'


def _is_encoding(name: Any) -> bool:
    try:
        return codecs.lookup(name) is not None and " ".encode(name) is not None
    except (LookupError, TypeError, ValueError):
        return False
