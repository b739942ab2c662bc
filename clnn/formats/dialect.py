"""The marks with which a table of text separates, quotes and escapes its values."""

import csv
import io
import re
from collections.abc import Iterator
from itertools import islice, product
from typing import Any, NamedTuple

from clnn.formats.dataset import Request
from clnn.formats.numerals import is_number
from clnn.formats.source import Source

Row = tuple[int, list[str]]  # the number of the line that it ends on, and its cells

SPACES = " "  # as a separator: any run of blanks
# Each with the weight of its score. The commoner a mark is within values, the less it shows.
SEPARATORS = {"\t": 1.0, ";": 0.95, "|": 0.9, ",": 0.62, SPACES: 0.25}

_SAMPLE_LINES = 100
_TITLE = re.compile(r"\A(?: *(?:#.*)?\n)*(?:(?:.+\n){1,3}\n(?=\s*.+\n.))?(?=\s*\S)")


class Dialect(NamedTuple):
    separator: str
    quote: str | None
    escape: str | None

    def records(self, text: str) -> Iterator[Row]:
        """Yield each row that is not blank."""
        lines: Iterator[str] = io.StringIO(text)
        if self.separator == SPACES:
            lines = (line.replace("\t", " ").strip() for line in lines)
        reader = csv.reader(
            lines,
            delimiter=self.separator,
            quotechar=self.quote,
            quoting=self.quoting,
            escapechar=self.escape,
            skipinitialspace=True,
        )
        for cells in reader:
            if any(stripped := [cell.strip() for cell in cells]):
                yield reader.line_num, stripped

    @property
    def quoting(self) -> Any:
        return csv.QUOTE_MINIMAL if self.quote else csv.QUOTE_NONE


def excel_hint(head: str) -> str | None:
    """Return the separator in a first line such as ``sep=;``."""
    hint = re.match(r"sep=([!#-\-/:-@\[-^`{-~\t.])\n", head)
    return hint[1] if hint else None


def find_dialect(source: Source, request: Request) -> Dialect:
    """Choose the possible dialect whose rows CleverCSV finds most alike."""
    sample = _sample(source)
    given = request.separator or excel_hint(source.head)
    separators = [given] if given else _separators(sample)
    candidates = [
        Dialect(separator, *(None if mark == "none" else mark for mark in marks))
        for separator in separators
        for marks in product(
            [request.quote] if request.quote else _quotes(sample, source.head, separator),
            [request.escape] if request.escape else _escapes(sample, separator),
        )
    ]
    if len(candidates) == 1:  # CleverCSV takes a third of a second to import
        return candidates[0]
    from clevercsv.detect_pattern import pattern_score
    from clevercsv.dialect import SimpleDialect

    def score(dialect: Dialect) -> float:
        text = sample.replace("\t", " ") if dialect.separator == SPACES else sample
        marks = SimpleDialect(dialect.separator, dialect.quote or "", dialect.escape or "")
        return pattern_score(text, marks) * SEPARATORS.get(dialect.separator, 1)

    return max(candidates, key=score)


def _sample(source: Source) -> str:
    """Take the first lines below any title, and the first with an escaped quote, unpadded."""
    lines = list(islice(io.StringIO(_TITLE.sub("", source.head)), _SAMPLE_LINES))
    text = source.utf8
    if text.find(b"\\") >= 0 and (at := text.find(b'\\"')) > len("".join(lines)):
        late = text[text.rfind(b"\n", 0, at) + 1 : text.find(b"\n", at) + 1 or None]
        lines.append(late.decode(errors="replace"))
    squeezed = "\n".join(re.sub(" +", " ", line.strip(" \r\n")) for line in lines if line.strip())
    return re.sub(r" ?([\t;|,]) ?", r"\1", squeezed)


def _separators(sample: str) -> list[str]:
    """List the separators that occur. Commas do not count if all lie within spaced numbers."""
    lines = re.sub(r'"[^"\n]*"', "word", sample).split("\n")
    later = "\n".join(lines[len(lines) // 2 :] if len(lines) > 3 else lines)
    in_numbers = " " in lines[-1] and all(
        is_number(word) and not word.endswith(",") for word in later.split() if "," in word
    )
    skipped = "," if in_numbers and "," in later else ""
    return [mark for mark in SEPARATORS if mark in sample and mark != skipped] or [","]


def _quotes(sample: str, head: str, separator: str) -> list[str]:
    """List the possible quotes.

    An apostrophe must enclose a value, where no double quote opens one.
    """
    before, after = (rf"(?{side}![^{re.escape(separator)}\n])" for side in ("<", ""))
    encloses = re.search(rf"{before}'(?:[^'\\\n]|''|\\.)*+'{after}", sample)
    return ["'", '"'] if encloses and not re.search(rf'{before}"', head) else ['"']


def _escapes(sample: str, separator: str) -> list[str]:
    """Before a quote that ends no value, a backslash wins a tie. It may also end a Windows path."""
    if re.search(rf"""\\["'][^{re.escape(separator)}\n]""", sample):
        return ["\\", "none"]
    return ["none", "\\"] if f"\\{separator}" in sample and separator != SPACES else ["none"]
