"""Proben1's and FANN's formats: a header of counts, then each example's inputs and outputs."""

import math
import re
from pathlib import Path
from typing import Any

import numpy as np

from clnn.errors import InputError
from clnn.formats.arrays import Arrays, from_arrays
from clnn.formats.files import FilePath
from clnn.formats.numerals import NO_NUMBER, is_number
from clnn.formats.request import Request
from clnn.formats.source import Source

_PARTS = {"train": "training", "validation": "validation", "test": "test"}
_KEYS = ("bool_in", "real_in", "bool_out", "real_out", *(f"{p}_examples" for p in _PARTS.values()))
_COUNT = re.compile(r"\s*([a-z_]+)\s*=\s*(\d{1,15})(?!\S)", re.IGNORECASE)
_FANN = re.compile(r"\s*(\d{1,30})[ \t]+(\d{1,30})[ \t]+(\d{1,30})[ \t]*(?:\n|$)")
_FANN_SUFFIXES = {".train", ".test", ".fann"}


def is_proben1(head: str) -> bool:
    match = _COUNT.match(head)
    return match is not None and match[1].lower() in _KEYS


def read_proben1(source: Source, request: Request) -> Arrays:
    """Read the examples, with the file's own split."""
    counts, start = {}, 0
    while match := _COUNT.match(source.text, start):
        counts[match[1].lower()], start = int(match[2]), match.end()
    if missing := [key for key in _KEYS if key not in counts]:
        raise InputError(
            f"{source.path}: the Proben1 header has no whole number for {', '.join(missing)}."
        )
    sizes = [counts[f"{part}_examples"] for part in _PARTS.values()]
    shape = sum(sizes), *(counts[f"bool_{side}"] + counts[f"real_{side}"] for side in ("in", "out"))
    arrays = _read(source, request, start, shape, not counts["real_out"])
    return arrays._replace(parts=dict(zip(_PARTS, sizes, strict=True)))


def is_fann(source: Source) -> bool:
    """Tell FANN from a table of three columns, by the lines after the first."""
    if not (match := _FANN.match(source.head)):
        return False
    examples, inputs, outputs = map(int, match.groups())
    lines = list(filter(None, map(str.split, source.head[match.end() :].split("\n", 8)[:8])))
    widths = [len(words) for words in lines[:2]]
    suffixes = set(Path(source.path.lower()).suffixes)
    if widths == [3] * len(widths) and widths:
        fits = inputs + outputs == 3 or inputs == outputs == 3
        values = 3 + examples * (inputs + outputs)
        return fits and not source.is_named_as_table and len(source.text.split()) == values
    tabs = {line.count("\t") for line in source.head.split("\n", 3)[:3]}
    if source.is_named_as_table and tabs == {2}:
        return False  # a table with empty cells
    named = bool(_FANN_SUFFIXES & suffixes)
    alternates = len(lines) > 1 and [len(words) for words in lines[2:4]] == widths[: len(lines) - 2]
    regular = alternates and widths[0] != 3 and all(map(is_number, lines[0]))
    return named or regular or widths == [inputs, outputs]


def read_fann(source: Source, request: Request) -> Arrays:
    if not (match := _FANN.match(source.text)):
        raise InputError(
            f"{source.path}: a FANN file begins with the counts of examples, inputs and outputs."
        )
    return _read(source, request, match.end(), tuple(map(int, match.groups())), True)


def _read(source: Source, request: Request, start: int, shape: Any, boolean: bool) -> Arrays:
    path, format, (examples, inputs, outputs) = source.path, request.format, shape
    if request.names_target:
        raise InputError(f"{path} is in {format} format, whose header says what the target is.")
    if not (examples and inputs and (outputs or request.like or request.target is False)):
        raise InputError(f"{path}: the header declares no inputs, no outputs or no examples.")
    values, ends = _numbers(source.text, start, path)
    width = inputs + outputs
    if values.size != examples * width:
        raise InputError(
            f"{path} promises {examples} examples of {width} values, {examples * width} in all, "
            f"and has {values.size}. If it is not in {format} format, give --format (format=)."
        )

    def line_of(row: int, column: int) -> int:
        return 1 + int(np.searchsorted(ends, row * width + column, "right"))

    table = values.reshape(examples, width)
    x, y = table[:, :inputs].copy(), _target(table[:, inputs:], boolean) if outputs else None
    return from_arrays(path, x, y, "target", line_of)


def _numbers(text: str, start: int, path: FilePath) -> tuple[np.ndarray, list[int]]:
    """Return the values, and how many there are up to the end of each line."""
    values: list[float] = []
    ends = [0] * text.count("\n", 0, start)
    for line in text[start:].split("\n"):
        for word in line.split():
            try:
                values.append(float(word.replace("_", "!")))
            except ValueError:
                if word.lower() not in NO_NUMBER:
                    raise InputError(
                        f"{path}, line {len(ends) + 1}: {word[:40]!r} is not a finite number."
                    ) from None
                values.append(math.nan)
        ends.append(len(values))
    return np.array(values), ends


def _target(outputs: np.ndarray, boolean: bool) -> np.ndarray:
    """One-of-n outputs become class numbers. FANN's symmetric units have -1 for off."""
    # A header is not enough: hearta and heartac declare a boolean output and hold real values.
    if boolean and outputs.shape[1] > 1:
        known = outputs[labelled := np.isfinite(outputs).all(axis=1)]
        on = known == 1
        if any((on | (known == off)).all() for off in (0, -1)) and (on.sum(axis=1) == 1).all():
            return np.where(labelled, outputs.argmax(axis=1), math.nan)
    return outputs
