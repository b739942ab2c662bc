"""The first layer of a network for tables, which gives each column a few learned values."""

from dataclasses import dataclass

import numpy as np

from clnn.network.layers.base import Action, Layer, Padding, Tensor
from clnn.runtime.tiles import ceil_div, round_up

WIDTH = 4  # outputs for each number or lookup
_PADDED_ROWS = 16
_SPREAD = 0.125  # of the first weights, before the template's gains


@dataclass(frozen=True)
class Embedding(Layer):
    """Its inputs are the values of so many `numbers`, their ranks in 0..1, and then the lookups.

    A lookup is the place of a category among all `categories`. Each has its own range of places,
    and the ranges ascend. A number's rank falls into one of `coarse` bins and one of `fine` ones.
    The template says how the table's rows become outputs.
    """

    numbers: int = 0
    categories: int = 0
    coarse: int = 1
    fine: int = 1

    kind = "embedding"
    fields = ("numbers", "categories", "coarse", "fine")
    has_unit_kernels = False
    predicts_by_rows = stacks = True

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

    @property
    def flops(self) -> int:
        return 100 * self.fan_out  # its scattered reads take as long as so many would

    @property
    def step_flops(self) -> int:
        return 100 * WIDTH * self.rows

    def gpu_groups(self, action: Action, items: int, samples: int) -> int:
        is_forward = action is Action.FORWARD
        return ceil_div(self.fan_out // WIDTH * samples if is_forward else self.rows, items)
