"""From a table's columns to features and a target: numbers, categories and missing values."""

import math
import re
import unicodedata
from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from clnn.errors import InputError, warn
from clnn.formats import numerals
from clnn.formats.dataset import Column, Dataset, Request, Schema, option
from clnn.formats.limits import require_memory
from clnn.formats.table import Cells, Table, Words

_MOST_CATEGORIES = 1000  # unless the column is declared categorical
_FEW_CATEGORIES = 20  # which are taken even if most rows have their own
_CODE = re.compile(r"(?!YES$|NO$|TRUE$|FALSE$)[A-Z]{2,5}")
_TRUTH = {"false": 0.0, "true": 1.0}


def encode(table: Table, request: Request, format: str) -> Dataset:
    like = request.like
    inputs, outputs = table.choose(request)
    known = dict(zip(inputs, like.columns if like else (), strict=False))
    declared = {*map(table.find, request.categorical)}
    declared |= {column for column, earlier in known.items() if earlier.categories}
    as_labels = len(outputs) == 1 and (request.labels or bool(like and like.text_target))
    table.load([*inputs, *outputs], declared | {*outputs[:as_labels]})
    reader = _Reader(table, request)
    if like is None:
        inputs = [c for c in inputs if c not in table.nameless or not reader.is_empty(c)]
    if not inputs:
        raise InputError(f"{table.path} has no values besides the target.")

    data = None if declared else table.block(inputs)
    if data is not None:
        data, columns = reader.complete(data, inputs, known)
    else:
        read = [reader.feature(column, known.get(column), column in declared) for column in inputs]
        columns = [column for column, _ in read]
        data = _matrix(table, read)
    target = reader.target(outputs[0], as_labels) if len(outputs) == 1 else None
    if len(outputs) > 1:
        target = numerals.whole_if_exact(np.column_stack(list(map(reader.amounts, outputs))))
    schema = Schema(
        data.shape[1],
        tuple(columns),
        tuple(table.names[column] for column in outputs),
        target is not None and target.dtype.kind == "U",
        table.layout,
        like.named if like else table.named,
        reader.missing,
        table.marks,
    )
    return Dataset(data, target, schema, format)


def _matrix(table: Table, read: list[tuple[Column, np.ndarray]]) -> np.ndarray:
    """Categories come as their numbers, with -1 for none, and get a feature each."""
    widths = [len(column.categories) or 1 for column, _ in read]
    require_memory(
        f"{table.path}, as {table.rows} rows of {sum(widths)} features,",
        8 * table.rows * sum(widths),
        "Leave out columns with --ignore (ignore=).",
    )
    data, first = np.zeros((table.rows, sum(widths)), order="F"), 0
    for (column, values), width in zip(read, widths, strict=True):
        if column.categories:
            rows = np.flatnonzero(values >= 0)
            data[rows, first + values[rows]] = 1
        else:
            data[:, first] = values
        first += width
    return data


def _loosely(word: str) -> str:
    """Without letter case, wide letters, a full stop, or the .0 that pandas adds to a number."""
    return re.sub(r"(?<=\d)\.0+$|\.$", "", unicodedata.normalize("NFKC", word).casefold())


class _Reader:
    def __init__(self, table: Table, request: Request) -> None:
        self._table, self._fill = table, request.fill
        self._learning = request.like is None
        self.missing = (*(request.like.missing if request.like else ()), *request.missing)
        self._extra = {word.lower() for word in self.missing}
        own, plain = (
            np.array([numerals.to_numbers([word], mark)[0] for word in self.missing])
            for mark in (table.decimal, ".")
        )
        sentinels = np.where(np.isnan(own), plain, own)
        self._sentinels = sentinels[np.isfinite(sentinels)]

    def is_empty(self, column: int) -> bool:
        cells = self._table.cells(column)
        return cells.distinct == [""] if isinstance(cells, Words) else bool(np.isnan(cells).all())

    def feature(self, at: int, known: Column | None, declared: bool) -> tuple[Column, np.ndarray]:
        cells = self._table.cells(at)
        name = known.name if known else self._table.names[at]
        if isinstance(cells, Words):
            if known and known.categories:
                return known, self._codes(at, cells, known, numerals.NO_WORD)
            if declared or (self._learning and not self._is_numeric(cells, truth=True)):
                blanks = self._no_words(at, cells, declared)
                column = self._categorical(at, cells, blanks, declared)
                return column, self._codes(at, cells, column, blanks)
        advice = f"If the column holds categories, give {option('categorical', name)}. "
        values = self._numbers(at, cells, advice * self._learning)
        return self._filled(at, values, known or Column(name))

    def complete(
        self, data: np.ndarray, inputs: list[int], known: dict[int, Column]
    ) -> tuple[np.ndarray, list[Column]]:
        """The same for a matrix of numbers, which keeps its type unless it has to be filled."""
        with np.errstate(invalid="ignore", over="ignore"):
            means = data.mean(axis=0, dtype=np.float64)
        columns, names = [], self._table.names
        is_simple = self._fill is None and not self._sentinels.size
        if not is_simple or not np.isfinite(means).all():
            data = data.astype(np.result_type(data.dtype, np.float32))
        for place, (at, mean) in enumerate(zip(inputs, means.tolist(), strict=True)):
            column = known.get(at, Column(names[at]))
            if not is_simple or not math.isfinite(mean):
                values = self._numbers(at, data[:, place], "")
                column, data[:, place] = self._filled(at, values, column)
            columns.append(replace(column, usual=mean) if column.usual is None else column)
        return data, columns

    def target(self, at: int, as_labels: bool) -> np.ndarray:
        """Numbers if the column is mostly so, else text. Labels are text unless all integers."""
        cells = self._table.cells(at)
        if not isinstance(cells, Words):
            return numerals.whole_if_exact(self.amounts(at))
        words = cells.distinct
        if as_labels:
            numeric = all(re.fullmatch(r"0|-?[1-9]\d{0,14}", word) for word in words)
        else:
            codes = all(map(str.isdecimal, words)) and any(re.match(r"0\d", w) for w in words)
            numeric = not codes and self._is_numeric(cells, truth=False)
        if numeric:
            return numerals.whole_if_exact(self.amounts(at))
        blanks = self._no_words(at, cells, as_labels)
        if (absent := self._among(words, blanks)[cells.codes]).any():
            raise self._missing_target(at, absent)
        self._warn_of_twins(at, words)
        return np.array(words)[cells.codes]

    def amounts(self, at: int) -> np.ndarray:
        """A target that must be numbers."""
        advice = "If the target holds classes, give --task classification (labels=True). "
        values = self._numbers(at, self._table.cells(at), advice)
        if not (finite := np.isfinite(values)).all():
            self._refuse_infinite(at, values)
            raise self._missing_target(at, ~finite)
        return values

    def _among(self, words: Iterable[str], blanks: frozenset[str]) -> np.ndarray:
        listed = blanks | self._extra
        return np.array([word.lower() in listed for word in words], bool)

    def _no_words(self, at: int, cells: Words, declared: bool) -> frozenset[str]:
        """What is missing in a column of text.

        Among codes such as EU and AS, NA is one too. A declared column of words keeps all of them.
        """
        doubtful = [word for word in cells.distinct if word.lower() in numerals.NO_WORD]
        others = [word for word in cells.distinct if word not in doubtful]
        if others and all(_CODE.fullmatch(word) for word in others):
            return numerals.NO_WORD - {"na"}
        if not declared or all(map(numerals.is_number, others)):
            return numerals.NO_WORD
        if kept := [w for w in doubtful if w.lower() not in numerals.NO_VALUE | self._extra]:
            warn(
                f"{self._table.path}, column {self._table.names[at]!r}: {kept[0]!r} is taken as it "
                f"is written. If it stands for no value, give {option('missing', kept[0])}."
            )
        return numerals.NO_VALUE

    def _is_numeric(self, cells: Words, truth: bool) -> bool:
        """Whether numbers outweigh words, by rows or by kinds. One word never outweighs any."""
        present = ~self._among(cells.distinct, numerals.NO_NUMBER)
        if not present.any():
            return not any(word.isalpha() and word.lower() == "none" for word in cells.distinct)
        if truth and _are_truths(np.array(cells.distinct, object)[present]):
            return True
        kinds = np.flatnonzero(present)[:5000]
        numeric = np.array([numerals.is_number(cells.distinct[kind]) for kind in kinds])
        counts = cells.counts()[kinds]
        return bool(2 * numeric.sum() >= len(kinds) or 2 * counts[numeric].sum() >= counts.sum())

    def _numbers(self, at: int, cells: Cells, advice: str) -> np.ndarray:
        """The column, with NaN where a value is missing."""
        if isinstance(cells, Words):
            words = np.array(cells.distinct, object)
            absent = self._among(words, numerals.NO_NUMBER)
            if _are_truths(words[~absent]):
                values = np.array([_TRUTH.get(word.lower(), math.nan) for word in words])
            else:
                values = numerals.to_numbers(cells.distinct, self._table.decimal)
            if (stray := np.isnan(values) & ~absent).any():
                raise self._stray(at, stray[cells.codes], advice)
            cells = np.where(absent, math.nan, values)[cells.codes]
        if self._sentinels.size:
            return np.where(np.isin(cells, self._sentinels), math.nan, cells)
        return cells

    def _filled(self, at: int, values: np.ndarray, column: Column) -> tuple[Column, np.ndarray]:
        present, gaps = values, None
        with np.errstate(invalid="ignore", over="ignore"):
            if not math.isfinite(mean := float(values.mean(dtype=np.float64))):
                self._refuse_infinite(at, values)
                present = values[~(gaps := np.isnan(values))]
                mean = float((present / len(present)).sum(dtype=np.float64))
        if not len(present) and self._learning:
            raise self._no_values(at)
        usual = mean if column.usual is None and len(present) else column.usual
        fill = column.fill if self._fill is None else usual if self._fill == "mean" else self._fill
        if fill == "median":
            own = float(np.median(present)) if len(present) else usual
            fill = own if column.fill is None else column.fill
        if gaps is not None and gaps.any():
            if fill is None:
                raise self._missing_feature(at, gaps)
            values = np.where(gaps, fill, values)
        return replace(column, usual=usual, fill=fill), values

    def _categorical(self, at: int, cells: Words, blanks: frozenset[str], declared: bool) -> Column:
        name, rows = self._table.names[at], self._table.rows
        counts = np.where(self._among(cells.distinct, blanks), 0, cells.counts())
        words = [word for word, count in zip(cells.distinct, counts, strict=True) if count]
        if not words:
            raise self._no_values(at)
        amounts = 2 * sum(bool(re.match(r"\W*\d", word)) for word in words) > len(words) > 2
        each_its_own = 2 * len(words) > rows and (amounts or len(words) > _FEW_CATEGORIES)
        if not declared and (each_its_own or len(words) > _MOST_CATEGORIES):
            place = self._table.place(int(np.argmax(counts[cells.codes] > 0)), at)
            kind = "dates, or numbers with units" if amounts else "names or free text"
            raise InputError(
                f"{place}: {place.cell[:40]!r} is one of {len(words)} different texts in {rows} "
                f"rows, like {kind}. Leave the column out with {option('ignore', name)}, or give "
                f"{option('categorical', name)}."
            )
        self._warn_of_twins(at, words)
        usual = min(
            word for word, n in zip(cells.distinct, counts, strict=True) if n == counts.max()
        )
        return Column(name, tuple(sorted(words)), usual, None if self._fill is None else usual)

    def _codes(self, at: int, cells: Words, column: Column, blanks: frozenset[str]) -> np.ndarray:
        numbers = {_loosely(word): number for number, word in enumerate(column.categories)}
        exact = {word: number for number, word in enumerate(column.categories)}
        found = np.array([exact.get(w, numbers.get(_loosely(w), -1)) for w in cells.distinct])
        listed = np.array([word in exact for word in cells.distinct])
        absent = self._among(cells.distinct, blanks) & ~listed
        if absent.any():
            if (fill := column.fill if self._fill is None else column.usual) is None:
                raise self._missing_feature(at, absent[cells.codes])
            found[absent] = exact[str(fill)]
        codes: np.ndarray = found[cells.codes]
        if (unseen := codes < 0).any():
            place = self._table.place(int(unseen.argmax()), at)
            warn(
                f"{place}: the category {place.cell[:40]!r} was not in the training data, and "
                f"counts as none of its {len(exact)}.{_more(unseen)}"
            )
        return codes

    def _warn_of_twins(self, at: int, words: list[str]) -> None:
        first: dict[str, str] = {}
        for word in words:
            if (twin := first.setdefault(_loosely(word), word)) != word:
                warn(
                    f"{self._table.path}, column {self._table.names[at]!r} has both {twin!r} and "
                    f"{word!r}, which are taken as different."
                )
                return

    def _refuse_infinite(self, at: int, values: np.ndarray) -> None:
        if (infinite := np.isinf(values)).any():
            raise self._stray(at, infinite, "")

    def _stray(self, at: int, bad: np.ndarray, advice: str) -> InputError:
        place = self._table.place(int(bad.argmax()), at)
        cell = place.cell[:40]
        if (marks := numerals.decimals_of(cell)) and self._table.decimal not in marks:
            advice = f"The file's decimal mark is taken as {self._table.decimal!r}; "
            advice += f"change it with {option('decimal', marks)}. "
        elif marks and math.isfinite(numerals.to_numbers([cell], self._table.decimal)[0]):
            return InputError(
                f"{place}: {cell!r} is not written with the currency or per cent sign of the "
                f"others.{_more(bad)} Write the whole column in one unit."
            )
        skip = f"; if the line is no data, {option('skip_lines', [place.line])}" * bool(place.line)
        return InputError(
            f"{place}: {cell!r} is not a finite number like the others.{_more(bad)} {advice}"
            f"If it stands for no value, give {option('missing', cell)}{skip}."
        )

    def _missing(self, at: int, bad: np.ndarray) -> tuple[str, int | None]:
        place = self._table.place(int(bad.argmax()), at)
        shown = f" ({place.cell!r})" if place.cell else ""
        return f"{place}: the value is missing{shown}.{_more(bad)}", place.line

    def _missing_feature(self, at: int, bad: np.ndarray) -> InputError:
        return InputError(
            f"{self._missing(at, bad)[0]} To fill such gaps, give {option('fill', 'mean')}, "
            "median or a number."
        )

    def _missing_target(self, at: int, bad: np.ndarray) -> InputError:
        message, line = self._missing(at, bad)
        skip = f", or pass over the line with {option('skip_lines', [line])}" * bool(line)
        return InputError(f"{message} A target is never filled: write it in{skip}.")

    def _no_values(self, at: int) -> InputError:
        name = self._table.names[at]
        return InputError(
            f"{self._table.place(0, at)}: the value is missing, as are all in this column. "
            f"Leave it out with {option('ignore', name)}."
        )


def _are_truths(words: np.ndarray) -> bool:
    return 0 < len(words) <= 6 and all(word.lower() in _TRUTH for word in words)


def _more(bad: np.ndarray) -> str:
    others = int(bad.sum()) - 1
    return f" The column has {others} more like it." if others else ""
