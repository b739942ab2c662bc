"""The schema: how a training table was read, so that every later one is read alike."""

from dataclasses import dataclass, fields
from typing import Any, Self

import numpy as np

from clnn.columns.categories import Categories
from clnn.columns.column import Column, Ignored, Text
from clnn.columns.dates import Dates
from clnn.columns.numbers import Numbers
from clnn.errors import InputError, warn
from clnn.formats.numerals import NO_NUMBER
from clnn.formats.table import Table, numbered

LIKE_ADVICE = "If it learned from read_dataset, fit it with like=dataset; it then takes raw rows."
_KINDS: dict[str, Any] = {own.kind: own for own in (Ignored, Numbers, Dates, Categories, Text)}


@dataclass(frozen=True)
class Schema:
    """The table became `width` features. If it `is_raw`, each column stays one column of a frame.

    A sparse file has no `columns`; its indices count from `first_index`. `layout` names all of a
    file's columns in their order, and `named` says whether those names were the file's own.
    `marks` is its separator and decimal mark, for a later file whose numbers leave that open.
    It `is_inferred` if release 2 saved it without knowing its model's target or its columns' kinds.
    """

    width: int
    columns: tuple[Column, ...] = ()
    targets: tuple[str, ...] = ()
    text_target: bool = False
    layout: tuple[str, ...] = ()
    named: bool = False
    missing: tuple[str, ...] = ()
    marks: str = ""
    first_index: int | None = None
    is_raw: bool = False
    is_inferred: bool = False

    @property
    def features(self) -> list[str]:
        each = ([column.name] if self.is_raw else features_of(column) for column in self.columns)
        return [name for own in each for name in own] or numbered(self.width, self.first_index or 0)

    def places(self, table: Table, outputs: Any = ()) -> tuple[list[Any], list[Any]]:
        """Find the columns and the targets: by name if both tables have names, else by their order.

        A column that is left out may be absent, and its place is then None.
        """
        names = [column.name for column in self.columns]
        used = [column.name for column in self.columns if not isinstance(column, Ignored)]
        others = [at for at in table.columns if at not in outputs]
        orders = (names, others), (self.layout, table.columns), (used, others)
        fitting = (dict(zip(*own, strict=True)) for own in orders if len(own[0]) == len(own[1]))
        if table.named and self.named:
            find: Any = table.called
            if absent := [name for name in used if find(name) is None]:
                raise table.no_column(absent[0])
        elif not (find := next((own.get for own in fitting if own.keys() >= {*used}), None)):
            whole = f", or the {len(self.layout)} of the training file." * bool(self.layout)
            raise InputError(
                f"{table.path} has {len(table.columns)} columns, and no names to match them by. "
                f"The model expects the {len(names)} features alone{whole or f'. {LIKE_ADVICE}'}"
            )
        targets = list(map(find, self.targets))
        return list(map(find, names)), [] if None in targets else targets

    def empty_rows(self, table: Table, places: list[Any]) -> np.ndarray:
        """Mark the rows that have no value at all, and warn of them. They are answered too."""
        empty = np.ones(table.rows, bool)
        for column, at in zip(self.columns, places, strict=True):
            empty &= isinstance(column, Ignored) or (empty.any() and table.gaps(at, NO_NUMBER))
        if empty.any():
            where, count = table.place(empty.argmax(), 0).row, f"{empty.sum()} of {table.rows}"
            warn(f"{where} has no value. Such rows, {count}, still get an answer each.")
        return empty

    def as_json(self) -> dict[str, Any]:
        return vars(self) | {"columns": list(map(_as_json, self.columns))}

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> Self:
        columns = [_KINDS[own.pop("kind")](**own) for own in map(_frozen, stored["columns"])]
        return cls(**_frozen(stored | {"columns": columns}))


def plain_columns(names: Any) -> tuple[Column, ...]:
    """Describe plain numbers, which is all that is known of a perceptron's own input."""
    return tuple(Numbers(name, unit=None) for name in names)


def features_of(column: Column) -> list[str]:
    """Name a column's features in a matrix: its number, and a 0 or 1 for each of its words."""
    return [column.name] * column.width + [f"{column.name}={word}" for word in column.words]


def _as_json(column: Column) -> dict[str, Any]:
    own = {field.name: (getattr(column, field.name), field.default) for field in fields(column)}
    return {"kind": column.kind} | {n: value for n, (value, usual) in own.items() if value != usual}


def _frozen(values: dict[str, Any]) -> dict[str, Any]:
    return {name: tuple(v) if isinstance(v, list) else v for name, v in values.items()}
