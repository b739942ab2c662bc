"""The first layer of a network for tables, which gives each column a few learned values."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from clnn.formats.onnx_graph import Value, joined
from clnn.network.layers.base import Action, Layer, Padding, Tensor
from clnn.runtime.tiles import ceil_div, round_up

WIDTH = 4  # outputs for each number or lookup
_PADDED_ROWS = 16
_SPREAD = 0.125  # of the first weights, before the template's gains
_SLOPE_GAIN, _COARSE_GAIN, _FINE_GAIN, _CATEGORY_GAIN = 16, 2, 0.25, 2  # as in the template


@dataclass(frozen=True)
class Embedding(Layer):
    """Its inputs are the values of so many `numbers`, their percentiles, and then the lookups.

    A lookup is the place of a category among all `categories`. Each has its own range of places,
    and the ranges ascend. A percentile falls into one of `coarse` bins and one of `fine` ones.
    The template says how the table's rows become outputs.
    """

    numbers: int = 0
    categories: int = 0
    coarse: int = 1
    fine: int = 1

    kind = "embedding"
    fields = ("numbers", "categories", "coarse", "fine")
    has_unit_kernels = False
    predicts_by_rows = reads_rows = joins_cohorts = True

    @classmethod
    def of(cls, numbers: int, lookups: int, categories: int, bins: tuple[int, int]) -> "Embedding":
        fans = 2 * numbers + lookups, WIDTH * (numbers + lookups)
        return cls(*fans, "identity", False, numbers, categories, *bins)

    @property
    def number_rows(self) -> int:
        """Count a number's rows: its slope, its gap, and one for each edge of a bin."""
        return self.coarse + self.fine + 4

    @property
    def rows(self) -> int:
        return self.numbers * self.number_rows + self.categories

    @property
    def spare(self) -> int:
        return round_up(self.rows, _PADDED_ROWS) * WIDTH

    def tensors(self, padding: Padding, itemsize: int) -> dict[str, Tensor]:
        room = round_up(self.rows, _PADDED_ROWS), WIDTH
        return {"weights": Tensor((self.rows, WIDTH), room, True, is_transposed=False)}

    def draw(self, random: np.random.RandomState, glorot: float) -> dict[str, np.ndarray]:
        """Start each number as a straight line, and each category near zero."""
        table, first_category = np.zeros((self.rows, WIDTH)), self.numbers * self.number_rows
        slopes, categories = table[: first_category : self.number_rows], table[first_category:]
        for rows in (slopes, categories):
            rows[:] = random.normal(0, _SPREAD, rows.shape)
        return {"weights": table}

    def onnx(self, x: Value, tensors: dict[str, Any]) -> Value:
        """All members' tables lie side by side, so that one lookup serves them all."""
        count, tables = self.numbers, tensors["weights"].reshape(-1, self.rows, WIDTH)
        table, blocks = x.alike(np.hstack(tables)), np.arange(count) * self.number_rows
        values, shares = (x.take(np.arange(count) + first, axis=1) for first in (0, count))
        is_gap = shares < 0
        present = (shares > -0.5).astype(x.dtype)
        shares = shares.apply("Max", 0)

        def term(rows: Value, weights: Value) -> Value:
            return table.take(rows.astype(np.int64) + blocks) * weights.reshape(0, 0, 1)

        slots = term(is_gap, (values * _SLOPE_GAIN).replaced(is_gap, _CATEGORY_GAIN))
        edges = (2, self.coarse, _COARSE_GAIN), (self.coarse + 3, self.fine, _FINE_GAIN)
        for first, bins, gain in edges:
            lower = (shares * bins).apply("Floor").apply("Min", bins - 1)
            above = (shares * bins - lower) * gain
            slots += term(lower + first, (-above + gain) * present) + term(lower + first + 1, above)
        if self.fan_in > 2 * count:
            lookups = x.take(np.arange(2 * count, self.fan_in), axis=1).astype(np.int64)
            slots = joined([slots, table.take(lookups + count * self.number_rows) * _CATEGORY_GAIN])
        # From (rows, slots, members × WIDTH) to (members, rows, slots × WIDTH).
        by_member = slots.reshape(0, 0, len(tables), WIDTH).apply("Transpose", perm=[2, 0, 1, 3])
        return by_member.reshape(0, 0, self.fan_out)

    @property
    def flops(self) -> int:
        return 100 * self.fan_out  # its scattered reads take as long as so many would

    @property
    def multiplications(self) -> int:
        return self.fan_out  # a category has one for each output, and a number a few more

    @property
    def step_flops(self) -> int:
        return 100 * WIDTH * self.rows

    def gpu_groups(self, action: Action, items: int, samples: int) -> int:
        is_forward = action is Action.FORWARD
        return ceil_div(self.fan_out // WIDTH * samples if is_forward else self.rows, items)
