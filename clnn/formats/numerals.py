"""Numbers as people write them, and the words that stand for none."""

import re
from collections import Counter
from collections.abc import Iterable
from itertools import islice
from typing import NamedTuple

from clnn.formats.cells import EXACT_INTEGERS, Plain

_EXCEL_ERRORS = ("n/a", "div/0!", "value!", "ref!", "name?", "num!", "null!", "spill!", "calc!")
# In a column of numbers. Among words, only the first few cannot be meant as a word.
NO_VALUE = frozenset({"", "?", *(f"#{error}" for error in _EXCEL_ERRORS)})
NO_WORD = NO_VALUE | {"na", "n/a", "<na>", "nan", "nat", "null"}
NO_NUMBER = NO_WORD | {"-", ".", "none"}
TRUTHS = {"false": 0.0, "true": 1.0}

WHOLE_NUMBER = re.compile(r"[-+]?\d{1,400}(\.0*)?")
CURRENCY = re.compile(r"[a-z]{0,2}[$€£¥₹₩₽₺]|usd|eur|gbp|chf|jpy|cny|inr|cad|aud|sek|nok|dkk")

_VOTES = 500
_LONGEST = 400  # no float needs more digits, and the patterns are slow on long text
_BLANKS = " '\N{RIGHT SINGLE QUOTATION MARK}\N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}\u2009"
_PLAIN = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?")
_UNIT = r"(?<!-)(?:[^\W\d_]|[%‰°/])[^\d()<>]{0,11}[23]?"
_NARROW = {wide: wide - 0xFEE0 for wide in range(0xFF01, 0xFF5F)} | {0x2212: ord("-")}
_SIGNS = {"": 1, "+": 1, "-": -1, "()": -1}


class Amount(NamedTuple):
    """Its `unit` is in lower case, and its `bound` is a mark such as that of ``<30`` or ``3+``."""

    value: float
    unit: str = ""
    bound: str = ""


def _pattern(decimal: str, thousands: str) -> re.Pattern[str]:
    grouped = [rf"[1-9]\d{{0,2}}(?:[{marks}]\d{{3}})+" for marks in (thousands, _BLANKS)]
    lakhs = [r"[1-9]\d?(?:,\d\d)+,\d{3}"] * (thousands == ",")
    whole = "|".join([r"\d+", *grouped, *lakhs])
    number = rf"(?:(?:{whole})(?:[{decimal}]\d*)?|[{decimal}]\d+)(?:e[+-]?\d+)?"
    before = rf"([<>]=?|[≤≥~]|)\s*+([-+(]?)\s*+({CURRENCY.pattern}|)\s*+([-+(]?)"
    return re.compile(rf"{before}({number})([-+)]?)\s*+({CURRENCY.pattern}|{_UNIT}|)(\)?)")


_AMOUNTS = {".": _pattern(".", ","), ",": _pattern(",", ".")}
_TO_PLAIN = {".": str.maketrans("", "", _BLANKS + ","), ",": str.maketrans(",", ".", _BLANKS + ".")}


def amount(word: str, decimal: str) -> Amount | None:
    """Read a number with its currency or unit. Brackets make it negative, as accountants mean."""
    if len(word) >= _LONGEST:
        return None
    if (decimal == "." or type(word) is Plain) and _PLAIN.fullmatch(word):
        return Amount(float(word))
    if not (match := _AMOUNTS[decimal].fullmatch(word.lower().translate(_NARROW))):
        return None
    bound, outer, currency, inner, digits, after, unit, closing = match.groups()
    if not (sign := _SIGNS.get(outer + inner + after.strip("+") + closing)):
        return None
    value = sign * float(digits.translate(_TO_PLAIN[decimal]))
    return Amount(value, currency + unit, bound + "+" * (after == "+"))


def decimals_of(word: str) -> str:
    """Return the decimal marks under which this is an amount: none, one or both."""
    return "".join(mark for mark in ".," if amount(word, mark))


def is_number(word: str) -> bool:
    """Tell whether it is a number with no more than a currency or per cent sign."""
    found = amount(word, ".") or amount(word, ",")
    return bool(found and not found.bound and is_sign(found.unit))


def is_sign(unit: str) -> bool:
    return unit in ("", "%") or CURRENCY.fullmatch(unit) is not None


def is_ambiguous(word: str) -> bool:
    """Tell whether its value depends on the decimal mark, as that of ``1,234`` does."""
    return len(decimals_of(word)) == 2 and amount(word, ".") != amount(word, ",")


def are_numbers(words: list[str]) -> bool:
    """Tell whether at least half of the values are amounts."""
    values = [word for word in words[:1000] if word.lower() not in NO_NUMBER]
    return 2 * sum(map(bool, map(decimals_of, values))) >= len(values)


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
