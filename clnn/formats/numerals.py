"""Numbers as people write them, and the words that stand for none."""

import math
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import islice

import numpy as np

# In a column of numbers. Among words, only the first few cannot be meant as a word.
NO_VALUE = frozenset({"", "?"})
NO_WORD = NO_VALUE | {"na", "n/a", "#n/a", "<na>", "nan", "null"}
NO_NUMBER = NO_WORD | {"-", ".", "none"}
TRUTHS = {"false": 0.0, "true": 1.0}

EXACT_INTEGERS = 2**53  # a float holds every whole number below this
WHOLE_NUMBER = re.compile(r"[-+]?\d+(\.0*)?")

_VOTES = 500
_LONGEST = 400  # no float needs more digits, and the patterns are slow on long text
_BLANKS = " '\N{RIGHT SINGLE QUOTATION MARK}\N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}\u2009"
_PLAIN = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?")
_SIGNED = re.compile(r"([+-]?)([$€£¥₹]?)\s*(.*?)\s*([$€£¥₹%]?)", re.DOTALL)


def _pattern(decimal: str, thousands: str) -> re.Pattern[str]:
    grouped = [rf"[1-9]\d{{0,2}}([{marks}]\d{{3}})+" for marks in (thousands, _BLANKS)]
    lakhs = [r"[1-9]\d?(,\d\d)+,\d{3}"] * (thousands == ",")
    whole = "|".join([r"\d+", *grouped, *lakhs])
    return re.compile(rf"[+-]?(({whole})([{decimal}]\d*)?|[{decimal}]\d+)([eE][+-]?\d+)?")


_NUMBERS = {".": _pattern(".", ","), ",": _pattern(",", ".")}
_TO_PLAIN = {".": str.maketrans("", "", _BLANKS + ","), ",": str.maketrans(",", ".", _BLANKS + ".")}


def _split(word: str) -> tuple[str, str]:
    """Return a currency or per cent sign, and the rest."""
    if len(word) >= _LONGEST:
        return "", ""
    parts = _SIGNED.fullmatch(word.replace("\N{MINUS SIGN}", "-"))
    assert parts is not None
    return parts[2] + parts[4], parts[1] + parts[3]


def decimals_of(word: str) -> str:
    """Return the decimal marks under which this is a number: none, one or both."""
    bare = _split(word)[1]
    return "".join(mark for mark, pattern in _NUMBERS.items() if pattern.fullmatch(bare))


def is_number(word: str) -> bool:
    return bool((len(word) < _LONGEST and _PLAIN.fullmatch(word)) or decimals_of(word))


def is_ambiguous(word: str) -> bool:
    """Tell whether its value depends on the decimal mark, as that of ``1,234`` does."""
    return ("," in word or "." in word) and len(decimals_of(word)) == 2


def are_numbers(words: list[str]) -> bool:
    """Tell whether at least half of the values are numbers."""
    values = [word for word in words[:1000] if word.lower() not in NO_NUMBER]
    return 2 * sum(map(is_number, values)) >= len(values)


def are_codes(words: list[str]) -> bool:
    """Tell whether these are digits, and some have a zero in front, as postal codes do."""
    return all(map(str.isdecimal, words)) and any(re.match(r"0\d", word) for word in words)


def are_long_labels(distinct: list[str], rows: int) -> bool:
    """Tell whether these are whole numbers too long for a float, which recur or would merge."""
    if not all(map(WHOLE_NUMBER.fullmatch, distinct)):
        return False
    rounded = set(map(float, distinct))
    is_long = any(abs(number) >= EXACT_INTEGERS for number in rounded)
    return is_long and (2 * len(distinct) <= rows or len(rounded) < len(distinct))


def decimal_of(columns: Iterable[list[str]]) -> str | None:
    """Return the decimal mark that most of the telling numbers have, if any is telling."""
    words = (word for column in columns if are_numbers(column) for word in column)
    marks = (decimals_of(word) for word in words if "," in word or "." in word)
    votes = Counter(islice((mark for mark in marks if len(mark) == 1), _VOTES))
    return "," if votes[","] > votes["."] else "." if votes["."] else None


def to_numbers(words: Sequence[str], decimal: str) -> np.ndarray:
    """NaN for whatever is no number, or has another currency or per cent sign than most."""
    values, signs = [], []
    for word in words:
        if decimal == "." and len(word) < _LONGEST and _PLAIN.fullmatch(word):
            sign, value = "", float(word)
        else:
            sign, bare = _split(word)
            fits = _NUMBERS[decimal].fullmatch(bare)
            value = float(bare.translate(_TO_PLAIN[decimal])) if fits else math.nan
        values.append(value)
        signs.append(sign)
    numbers, marks = np.array(values), np.array(signs)
    if len(counts := Counter(marks[np.abs(numbers) > 0].tolist())) > 1:  # 0 is 0 in any unit
        numbers[(marks != counts.most_common(1)[0][0]) & (numbers != 0)] = math.nan
    return numbers


def whole_if_exact(values: np.ndarray) -> np.ndarray:
    if values.dtype.kind != "f":
        return values
    whole = (values == np.round(values)).all() and (np.abs(values) < EXACT_INTEGERS).all()
    return values.astype(np.int64) if whole else values
