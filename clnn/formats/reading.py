"""Read a dataset in whichever format its contents show."""

import codecs
import math
from collections.abc import Callable, Iterable
from numbers import Integral, Real
from typing import Any

from clnn.errors import InputError
from clnn.formats import binary, examples, idx, npy, svmlight
from clnn.formats.dataset import Dataset, Request, Schema
from clnn.formats.delimited import TextTable
from clnn.formats.encoding import encode
from clnn.formats.files import FilePath
from clnn.formats.source import Source

_SEPARATOR_NAMES = {"tab": "\t", "\\t": "\t", "space": " "}

# Format: its test and its reader. The first that passes is taken.
FORMATS: dict[str, tuple[Callable[[Source], bool], Callable[[Source, Request], Dataset]]] = {
    "idx": (lambda source: idx.is_idx(source.start), binary.read_idx),
    "npy": (lambda source: npy.is_npy(source.start), binary.read_npy),
    "npz": (lambda source: npy.is_npz(source.start), binary.read_npz),
    "proben1": (lambda source: examples.is_proben1(source.head), examples.read_proben1),
    "fann": (examples.is_fann, examples.read_fann),
    "svmlight": (lambda source: svmlight.is_svmlight(source.head), svmlight.read_svmlight),
    "csv": (lambda _: True, lambda source, asked: encode(TextTable(source, asked), asked, "csv")),
}


def read_dataset(
    path: FilePath,
    target: Any = None,
    *,
    like: Any = None,
    labels: bool = False,
    categorical: Any = (),
    ignore: Any = (),
    fill: str | float | None = None,
    missing: Any = (),
    header: bool | None = None,
    skip_lines: Iterable[int] = (),
    separator: str | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
    format: str | None = None,
) -> Dataset:
    """Read a CSV or TSV, Proben1, FANN, idx, svmlight, .npy or .npz file, compressed or not.

    The contents decide whatever is not given, and an ambiguous file is an error that names the
    argument to give. A column is a name in any letter case, or a position from 0.

    Parameters
    ----------
    target : a column or a list of them; the last by default. For idx and .npy it may be the labels
        file, and for .npz it is an array's name. False reads no target.
    like : a dataset, or a fitted model. The file is read into the same features, with the same
        categories and fills. Its target is read only if it has one.
    labels : the target holds classes, so keep them as they are written, such as ``1.10``.
    categorical, ignore : columns to take as categories whatever they hold, and to leave out.
    fill : ``"mean"``, ``"median"`` or a number, for missing features. Categories get the commonest.
    missing : further words or numbers that stand for no value.
    header : whether the first row of a table has the names.
    skip_lines : the numbers, from 1, of lines to pass over.
    separator, decimal : the mark between a table's values, and ``"."`` or ``","``.
    encoding : of text that is not UTF-8, UTF-16 or Windows-1252.
    format : ``"csv"``, ``"proben1"``, ``"fann"``, ``"idx"``, ``"svmlight"``, ``"npy"``, ``"npz"``.
    """
    separator = _SEPARATOR_NAMES.get(separator or "", separator)
    skipped = set(_listed(skip_lines))
    _require("format", format, format in FORMATS, f"one of {', '.join(FORMATS)}")
    _require("decimal", decimal, decimal in (".", ","), "'.' or ','")
    _require("separator", separator, _is_separator(separator), "one ASCII mark, tab or space")
    _require("encoding", encoding, _is_encoding(encoding), "the name of an encoding")
    is_amount = isinstance(fill, Real) and math.isfinite(fill)
    _require("fill", fill, is_amount or fill in ("mean", "median"), "mean, median or a number")
    are_lines = all(isinstance(line, Integral) and int(line) > 0 for line in skipped)
    _require("skip_lines", skip_lines, are_lines, "line numbers from 1")
    request = Request(
        target,
        None if like is None else Schema.of(like),
        labels,
        _listed(categorical),
        _listed(ignore),
        float(fill) if isinstance(fill, Real) else fill,
        [str(word) for word in _listed(missing)],
        header,
        separator,
        decimal,
    )
    source = Source(path, encoding, skipped)
    format = format or next(name for name, (fits, _) in FORMATS.items() if fits(source))
    dataset = FORMATS[format][1](source, request)
    if request.like and dataset.data.shape[1] != request.like.width:
        raise InputError(
            f"{path} has {dataset.data.shape[1]} features; the model takes {request.like.width}."
        )
    return dataset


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
