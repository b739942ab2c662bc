"""The svmlight or LIBSVM format: on each line a label, then ``index:value`` for what is not 0."""

import io
import re
from typing import Any

import numpy as np

from clnn.errors import InputError
from clnn.formats.arrays import Arrays, from_arrays
from clnn.formats.cells import EXACT_INTEGERS
from clnn.formats.doubts import Doubt, option
from clnn.formats.files import FilePath
from clnn.formats.limits import require_memory
from clnn.formats.numerals import are_long_labels
from clnn.formats.request import Request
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


def read_svmlight(source: Source, request: Request) -> Arrays:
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
    known = len(like.targets) if like else 0
    y = _indicators(y, path, known) if multilabel else _whole_labels(y, lines)
    y = None if unlabelled and not wants_labels else y
    return from_arrays(path, x, y, "label", line_of)._replace(first_index=first)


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


def _indicators(labels: list[tuple[float, ...]], path: FilePath, known: int) -> np.ndarray:
    """Return a column of 0 or 1 for each label number from 0, and for all that are `known`."""
    flat = np.array([label for row in labels for label in row])
    if not ((flat >= 0) & (flat < 2**31) & (flat == np.round(flat))).all():
        raise InputError(f"{path}: in a list of labels, each must be a whole number from 0.")
    width = max(int(flat.max(initial=0)) + 1, known)
    if width > max(2**10, len(flat)):
        raise InputError(f"{path} has the label number {width - 1} among only {len(flat)} labels.")
    require_memory(f"{path}, with {width} labels for {len(labels)} rows,", len(labels) * width)
    indicators = np.zeros((len(labels), width), np.int8)
    indicators[np.repeat(np.arange(len(labels)), list(map(len, labels))), flat.astype(int)] = 1
    return indicators
