"""Match a later file's categories and labels to those of the training file."""

import re
import unicodedata
from collections.abc import Iterable, Sequence

import numpy as np

from clnn.errors import warn


def loosely(word: str) -> str:
    """Drop letter case, wide letters, single quotes, a full stop, and the .0 that pandas adds."""
    folded = unquoted(unicodedata.normalize("NFKC", word).casefold())
    return re.sub(r"(?<=\d)\.0+$|\.$", "", folded)


def unquoted(word: str) -> str:
    """Drop the single quotes that a model from release 1 has in its names and categories."""
    return word[1:-1] if len(word) > 2 and word[0] == word[-1] == "'" else word


def find_words(words: Iterable[str], known: Sequence[str]) -> np.ndarray:
    """Find each word's place among the `known`, as written or else loosely; -1 if it has none."""
    exact = {word: place for place, word in enumerate(known)}
    loose = {loosely(word): place for place, word in enumerate(known)}
    return np.array([exact.get(word, loose.get(loosely(word), -1)) for word in words])


def as_labels(values: np.ndarray) -> np.ndarray:
    """Write numbers as text."""
    if values.dtype.kind == "U":
        return values
    return np.array([str(number).removesuffix(".0") for number in values.tolist()])


def matched_labels(labels: np.ndarray, classes: Sequence[str], path: str) -> np.ndarray:
    """Return the labels as the `classes` spell them. One that is not among them stays as it is."""
    distinct, codes = np.unique(labels, return_inverse=True)
    words = as_labels(distinct).tolist()
    places = find_words(words, classes)
    if (unseen := places[codes] < 0).any():
        warn(
            f"{path}: the label {words[codes[unseen.argmax()]]!r} was not in the training data. "
            f"{unseen.sum()} of the {len(labels)} rows have such a label."
        )
    spelt = [word if at < 0 else classes[at] for word, at in zip(words, places, strict=True)]
    return np.array(spelt)[codes]
