"""Proben1's ``.dt`` format: seven ``key=value`` counts, then each example's inputs and outputs."""

import math
import re

import numpy as np

from clnn.errors import InputError
from clnn.formats.dataset import Dataset, numbered
from clnn.formats.files import FilePath

_PARTS = {"train": "training", "validation": "validation", "test": "test"}
_KEYS = ("bool_in", "real_in", "bool_out", "real_out", *(f"{p}_examples" for p in _PARTS.values()))
_COUNT = re.compile(r"\s*([a-z_]+)\s*=\s*(\d{1,15})(?!\S)", re.IGNORECASE)


def is_proben1(text: str) -> bool:
    match = _COUNT.match(text)
    return match is not None and match[1].lower() in _KEYS


def read_proben1(text: str, path: FilePath) -> Dataset:
    """The examples, with the file's own split. One-of-n outputs become class numbers."""
    counts, start = {}, 0
    while match := _COUNT.match(text, start):
        counts[match[1].lower()], start = int(match[2]), match.end()
    if missing := [key for key in _KEYS if key not in counts]:
        raise InputError(
            f"{path}: the Proben1 header has no whole number for {', '.join(missing)}."
        )
    inputs = counts["bool_in"] + counts["real_in"]
    outputs = counts["bool_out"] + counts["real_out"]
    sizes = [counts[f"{part}_examples"] for part in _PARTS.values()]
    if not (inputs and outputs and sum(sizes)):
        raise InputError(f"{path}: the header declares no inputs, no outputs or no examples.")
    values = _numbers(text, start, path)
    if values.size != sum(sizes) * (inputs + outputs):
        raise InputError(
            f"{path} promises {sum(sizes)} examples of {inputs + outputs} values, "
            f"{sum(sizes) * (inputs + outputs)} in all, and has {values.size}."
        )
    table = values.reshape(-1, inputs + outputs)
    target = _target(table[:, inputs:], declared_boolean=not counts["real_out"])
    names = ["target"] if target.ndim == 1 else [f"target{n}" for n in numbered(outputs)]
    rows = np.split(np.arange(len(table)), np.cumsum(sizes)[:-1])
    split = dict(zip(_PARTS, rows, strict=True))
    return Dataset(table[:, :inputs].copy(), target, numbered(inputs), names, split)


def _numbers(text: str, start: int, path: FilePath) -> np.ndarray:
    values = []
    for number, line in enumerate(text[start:].split("\n"), text.count("\n", 0, start) + 1):
        for word in line.split():
            try:
                values.append(float(word))
            except ValueError:
                values.append(math.nan)
            if not math.isfinite(values[-1]):
                raise InputError(f"{path}, line {number}: {word[:40]!r} is not a finite number.")
    return np.array(values)


def _target(outputs: np.ndarray, declared_boolean: bool) -> np.ndarray:
    # The header is not enough: hearta and heartac declare a boolean output and hold real values.
    if declared_boolean and np.isin(outputs, (0, 1)).all():
        if outputs.shape[1] > 1 and (outputs.sum(axis=1) == 1).all():
            return outputs.argmax(axis=1)
        outputs = outputs.astype(np.int64)
    return outputs[:, 0].copy() if outputs.shape[1] == 1 else outputs.copy()
