"""The svmlight or LIBSVM format: on each line a label, then ``index:value`` for what is not 0."""

import io
import re
from typing import Any

import numpy as np
import scipy.sparse

from clnn.errors import InputError, warn
from clnn.formats.arrays import Locator, checked_target, with_target
from clnn.formats.dataset import Dataset, Request, Schema
from clnn.formats.doubts import Doubt, option
from clnn.formats.files import FilePath
from clnn.formats.limits import UNBACKED_FEATURES, require_memory
from clnn.formats.numerals import EXACT_INTEGERS, are_long_labels
from clnn.formats.source import Source

_COMMENT = re.compile(r"#.*")
_LINE = re.compile(r"\s*(?:[^\s:]+\s+)?(?:qid:\d+\s+)?-?\d+:[^\s:,;]+(?:\s+[^\s:]+:\S*)*\s*")
# Numbers, then nothing but pairs, however they are spaced or named. 12:30 could be a time of day.
_LOOSE_LINE = re.compile(r"\s*+(?:[-+.\d]++[\s,;]++)*+(?:\w++ ?: ?[-+.\deE]++[\s,;]*+)++")
_NO_TIME = re.compile(r"\b(?!\d\d?:[0-5]\d\b(?!\.))\w+ ?:")
_NO_LABEL = re.compile(r"(?m)^[ \t]*(?=\w+:)")


def is_svmlight(source: Source) -> bool:
    """Tell whether the file is svmlight. A near miss counts, so that it is refused by name."""
    lines = (line for line in _COMMENT.sub("", source.head).split("\n", 200)[:200] if line.strip())
    telling = [line for line in lines if not re.fullmatch(r"\s*+[-+.\deE]++\s*+", line)]
    if source.is_named_as_table and not any(map(_NO_TIME.search, telling)):
        return False
    if telling and _LINE.fullmatch(telling[0]):
        return True
    pairs = [len(_NO_TIME.findall(line)) for line in telling if _LOOSE_LINE.fullmatch(line)]
    if 2 * len(pairs) <= len(telling) or max(pairs) < 2:
        return False
    # A table of scores or ratios has as many in each row, and a name above each.
    cells = {len(re.split(r"[\s,;]+", line.strip())) for line in (telling[0], telling[-1])}
    has_names = ":" not in telling[0] and any(map(str.isalpha, telling[0]))
    return len(set(pairs)) > 1 or len(cells) > 1 or not has_names


def read_svmlight(source: Source, request: Request) -> Dataset:
    path, like = source.path, request.like
    if request.names_target:
        raise InputError(f"{path} is in svmlight format, where each line begins with its target.")
    text = _COMMENT.sub("", source.text)
    multilabel = re.search(r"(?m)^[ \t]*[^\s:]*,", text) is not None
    unlabelled = None if multilabel else _NO_LABEL.search(text)
    wants_labels = request.drop_unlabelled or (like is None and request.target is None)
    if unlabelled and wants_labels and not request.drop_unlabelled:
        line = text.count("\n", 0, unlabelled.start()) + 1
        raise Doubt(
            f"{path}, line {line}: the label is missing from this line of svmlight. Leave out all "
            f"such rows with {option('drop_unlabelled', True)}.",
            drop_unlabelled=True,
        )
    lines = (_NO_LABEL.sub("nan ", text) if unlabelled else text).split("\n")
    x, y = _parse_or_explain(lines, multilabel, path)
    if not x.shape[0]:
        raise InputError(f"{path} has no rows of data.")

    def line_of(row: Any, column: int = 0) -> int:
        return [number for number, line in enumerate(lines, 1) if line.encode().strip()][row]

    if not (finite := np.isfinite(x.data)).all():
        entry = int(finite.argmin())
        raise InputError(
            f"{path}, line {line_of(np.searchsorted(x.indptr, entry, 'right') - 1)}, index "
            f"{x.indices[entry]}: {x.data[entry]} is not a finite number. Leave it out for a 0."
        )
    # As scikit-learn reads it: from 1, unless there is an index 0. A model knows from training.
    first = int(not (x.indices == 0).any())
    first = first if like is None or like.first_index is None else like.first_index
    y = _indicators(y, path, like) if multilabel else _whole_labels(y, lines)
    y = None if unlabelled and not wants_labels else y
    return from_sparse(path, x, y, request, "svmlight", first, line_of)


def from_sparse(
    path: FilePath,
    x: Any,
    y: np.ndarray | None,
    request: Request,
    format: str,
    first: int | None = None,
    line_of: Locator | None = None,
) -> Dataset:
    """Make a dataset.

    With `first`, the columns are indices that count from it, and have no width.
    """
    if request.categorical or request.ignore:
        raise InputError(f"{path} is sparse, so its columns cannot be ignored or made categorical.")
    x, like, shift = scipy.sparse.csr_array(x), request.like, first or 0
    if x.dtype.kind not in "biuf" or not np.isfinite(x.data).all():
        raise InputError(f"{path} has values that are not finite real numbers.")
    width = like.width if like else x.shape[1] - shift
    if like is None and not 0 < width <= max(UNBACKED_FEATURES, x.nnz):
        raise InputError(
            f"{path} has {width} features and {x.nnz} values; the limit is from 1 to "
            f"{UNBACKED_FEATURES} features, or one for each value."
        )
    if first is None and x.shape[1] != width:
        raise InputError(f"{path} has {x.shape[1]} features; the model takes {width}.")
    columns = x.indices - shift
    known = (columns >= 0) & (columns < width)
    if not known.all():
        warn(
            f"{path}: the index {x.indices[known.argmin()]} was not in the training data. "
            f"It is left out, as are {np.sum(~known) - 1} more values like it."
        )
    pointers = np.concatenate([[0], np.cumsum(known)])[x.indptr]
    data = scipy.sparse.csr_array((x.data[known], columns[known], pointers), (x.shape[0], width))
    y, unlabelled = checked_target(path, y, x.shape[0], request, line_of)
    data = data[np.flatnonzero(~unlabelled)] if unlabelled.any() else data
    schema = Schema(width, first_index=1 if first is None else first)
    dataset = Dataset(data, None, schema, format, dropped_rows=int(unlabelled.sum()))
    return with_target(dataset, y, "label" if format == "svmlight" else "target")


def _whole_labels(labels: np.ndarray, lines: list[str]) -> np.ndarray:
    """Return the labels as written, if they are too long for scikit-learn's floats."""
    if not (np.abs(labels) >= EXACT_INTEGERS).any():
        return labels
    words = [line.split(None, 1)[0] for line in lines if line.strip()]
    return np.array(words) if are_long_labels(list(set(words)), len(words)) else labels


def _parse(lines: list[str], multilabel: bool) -> tuple[Any, Any]:
    from sklearn.datasets import load_svmlight_file

    if "_" in (text := "\n".join(lines)):  # Python would read 1_0 as 10
        raise ValueError("a number has an underscore")
    x, y = load_svmlight_file(io.BytesIO(text.encode()), multilabel=multilabel, zero_based=True)
    return x, y


def _parse_or_explain(lines: list[str], multilabel: bool, path: FilePath) -> tuple[Any, Any]:
    """Parse the lines. scikit-learn's errors name no line, so halving finds the faulty one."""
    low, high, failure = 0, len(lines), None
    while failure is None or high - low > 1:
        middle = high if failure is None else (low + high) // 2
        try:
            parsed = _parse(lines[low:middle], multilabel)
        except (ValueError, OverflowError, IndexError) as error:
            high, failure = middle, error
            continue
        if failure is None:
            return parsed
        low = middle
    reason = "an index may be at most 2**31 - 1" if isinstance(failure, OverflowError) else failure
    message = (
        f"{path}, line {high}: expected a label, then index:value pairs with rising indices, as "
        f"svmlight has them, in {lines[low].strip()[:60]!r} ({str(reason).rstrip('.')})."
    )
    if ":" in lines[low] or any(":" in line for line in lines[:low]):
        raise InputError(f"{message} If the file is a table, give {option('format', 'csv')}.")
    advice = f"If it is a title or counts, pass over it with {option('skip_lines', [high])}."
    raise Doubt(f"{message} {advice}", skip_lines=[high])


def _indicators(labels: list[tuple[float, ...]], path: FilePath, like: Schema | None) -> np.ndarray:
    """Return a column of 0 or 1 for each label number, from 0."""
    flat = np.array([label for row in labels for label in row])
    if not ((flat >= 0) & (flat < 2**31) & (flat == np.round(flat))).all():
        raise InputError(f"{path}: in a list of labels, each must be a whole number from 0.")
    width = max(int(flat.max(initial=0)) + 1, len(like.targets) if like else 0)
    if width > max(2**10, len(flat)):
        raise InputError(f"{path} has the label number {width - 1} among only {len(flat)} labels.")
    require_memory(f"{path}, with {width} labels for {len(labels)} rows,", len(labels) * width)
    indicators = np.zeros((len(labels), width), np.int8)
    indicators[np.repeat(np.arange(len(labels)), list(map(len, labels))), flat.astype(int)] = 1
    return indicators
