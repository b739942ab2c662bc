"""The encoder of a tabular model, which takes a table as it is."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import scipy.sparse
from sklearn.utils import check_array

from clnn.coding.checks import float_dtype, input_errors, unwrapped
from clnn.coding.matrix import Part
from clnn.columns import onnx_embedding
from clnn.columns.column import Ignored
from clnn.columns.embedding import Cells, Encoding
from clnn.columns.outlook import Outlook
from clnn.columns.percentiles import Percentiles
from clnn.columns.schema import Schema
from clnn.columns.text import WordWeights
from clnn.errors import InputError, warn
from clnn.formats.frames import as_table
from clnn.formats.onnx_graph import Graph, Value
from clnn.formats.saved_values import Arrays, Description, Saved, prefixed, under
from clnn.formats.table import Table
from clnn.runtime.costs import devices_for
from clnn.runtime.selection import DeviceSpec

_MOST_INPUTS = 2**21  # that are held at once


def checked_table(X: Any) -> Table:
    if scipy.sparse.issparse(X := unwrapped(X)):
        raise TypeError(
            "Sparse data was passed for X, and a table is dense. Use X.toarray(), or an "
            "MLPClassifier or MLPRegressor."
        )
    if not (table := as_table(X)).rows * len(table.names):
        check_array(np.empty((table.rows, len(table.names))))  # for scikit-learn's words
    return table


@dataclass(frozen=True, eq=False)
class TableEncoder:
    """The model that messages call `owner` learned from columns of these `names`.

    They were the table's own if it `is_named`. An `outlook` tells the rows outside its dates.
    """

    owner: str
    names: list[str]
    is_named: bool
    schema: Schema
    encoding: Encoding
    outlook: Outlook | None = None

    scaler = None

    @property
    def width(self) -> int:
        return len(self.names)

    def is_ready(self, X: Any) -> bool:
        return False

    @contextmanager
    def reading(self, X: Any) -> Iterator[Table]:
        with input_errors():
            yield checked_table(X)

    def parts(
        self, table: Table, step: int, spec: DeviceSpec, dtype: np.dtype
    ) -> tuple[int, Iterator[Part]]:
        """Count the rows, and give up to `step` of them at a time."""
        device = devices_for(spec, dtype, 0)[0] if self.encoding.texts else None
        cells = self.encoding.read(table, self.places(table), device)
        width = 2 * cells.numbers.shape[1] + len(self.encoding.firsts)
        return table.rows, self._parts(cells, max(1, min(step, _MOST_INPUTS // width)), dtype)

    def _parts(self, cells: Cells, step: int, dtype: np.dtype) -> Iterator[Part]:
        for first in range(0, count := len(cells.numbers), step):
            rows: Any = slice(first, first + step)
            own = cells.at(rows) if count > step else cells
            if self.outlook and (is_outside := self.outlook.is_outside(own)).any():
                x = self.encoding.inputs(self.outlook.shown(own.at(is_outside)), dtype)
                yield first + np.flatnonzero(is_outside), True, x
                rows, own = first + np.flatnonzero(~is_outside), own.at(~is_outside)
            if len(own.numbers):
                yield rows, False, self.encoding.inputs(own, dtype)

    def places(self, table: Table) -> Sequence[Any]:
        """Find the training table's columns: by name if both have names, else by their order."""
        if table.names == (names := self.names):
            return table.columns
        if table.named and (self.is_named or set(names) == set(table.names)):
            exact = dict(zip(table.names, table.columns, strict=True))
            is_plain = len(exact) == len(table.names) and exact.keys() >= set(names)
            places = list(map(exact.get if is_plain else table.called, names))
            each = zip(names, places, self.encoding.columns, strict=True)
            if absent := [n for n, at, own in each if at is None and not isinstance(own, Ignored)]:
                raise InputError(f"X lacks the columns {absent[:10]}. It has {table.names[:30]}.")
            return places
        if len(table.names) != len(names):
            raise InputError(
                f"X has {len(table.names)} features, but {self.owner} is expecting {len(names)} "
                "features as input."
            )
        if self.is_named:
            warn("X does not have valid feature names, so its columns are taken in their order.")
        return table.columns

    def saved(self) -> Saved:
        encoding, own = self.encoding, {n: getattr(self, n) for n in ("owner", "names", "is_named")}
        description: Description = {"encoder": own, "schema": self.schema.as_json()}
        description |= {"lookups": encoding.lookups, "bins": list(encoding.sizes[-1])}
        arrays = prefixed("percentiles.", vars(encoding.percentiles))
        arrays |= prefixed("outlook.", vars(self.outlook) if self.outlook else {})
        arrays |= {f"levels.{at}": levels for at, levels in encoding.levels.items()}
        for at, words in encoding.texts.items():
            arrays |= prefixed(f"text.{at}.", vars(words))
        return description, arrays

    @classmethod
    def restored(cls, description: Description, arrays: Arrays) -> Self:
        columns = (schema := Schema.from_json(description["schema"])).columns
        found, bins = Percentiles(**under("percentiles.", arrays)), description["bins"]
        # The kernels trust the percentiles and the bins to stay within the table.
        are_sound = all(np.isfinite(a).all() for name, a in vars(found).items() if name != "scale")
        are_sound &= bool((found.scale > 0).all() and (np.diff(found.knots) > 0).all())
        if not are_sound or max(*found.of_knots, *found.of_gaps) > 1 or min(bins) < 1:
            raise ValueError("its percentiles or bins are out of range")
        levels = {at: arrays[n] for at in range(len(columns)) if (n := f"levels.{at}") in arrays}
        places = [at for at, column in enumerate(columns) if column.kind == "text"]
        texts = {at: WordWeights(**under(f"text.{at}.", arrays)).checked() for at in places}
        encoding = Encoding(columns, levels, texts, found, description["lookups"], bins)
        own, later = description["encoder"], under("outlook.", arrays)
        if (len(found.median), len(own["names"])) != (encoding.sizes[0], len(columns)):
            raise ValueError("its columns are not those that it has names and percentiles for")
        outlook = Outlook(**later) if later else None
        return cls(**own, schema=schema, encoding=encoding, outlook=outlook)

    def onnx_inputs(
        self, graph: Graph, dtype: Any, by_columns: bool | None
    ) -> tuple[Value, list[Value]]:
        """Add the graph's inputs, and give the numbers and the codes."""
        used = [own for own in self.encoding.columns if own.kind != "ignored"]
        others = [own.name for own in used if own.code_count or own.width != 1]
        if by_columns is not None and not by_columns and others:
            raise InputError(
                f"columns=False needs a table of numbers, and {others[0]!r} is not one."
            )
        each = bool(used and (others or self.is_named if by_columns is None else by_columns))
        return onnx_embedding.cells(self.encoding, self.names, graph, float_dtype(dtype), each)
