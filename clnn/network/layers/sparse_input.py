"""A dense first layer whose inputs are the stored entries of a sparse matrix."""

from dataclasses import dataclass

from clnn.network.layers.base import Action, Padding, Tensor
from clnn.network.layers.dense import Dense
from clnn.runtime.tiles import ceil_div, round_up

_WIDEST_VECTOR = 16  # reals
_GROUP_INPUTS, _MOST_GROUPS = 32, 2048  # on a GPU, a work-group owns a range of the inputs
# Operations of a tiled product that take as long as one weight does: when an entry fetches it from
# memory, and in one replayed step.
_FETCH_FLOPS, _REPLAY_FLOPS = 16, 18


@dataclass(frozen=True)
class SparseInput(Dense):
    """It stores a row of weights for each input. A sample has about `row_entries` entries.

    A row that a batch does not touch takes the optimiser's step only when it is next needed. If
    the layer `is_lazy`, it never does.
    """

    row_entries: int = 1
    is_lazy: bool = False

    kind = "sparse_input"
    learns_by_rows = has_unit_kernels = joins_cohorts = False
    reads_entries = True

    def tensors(self, padding: Padding, itemsize: int) -> dict[str, Tensor]:
        stride = round_up(self.fan_out, padding.lanes)
        room = self.fan_in + ceil_div(_WIDEST_VECTOR, stride), stride  # whole vectors are read
        weights = Tensor((self.fan_in, self.fan_out), room, is_penalised=True, is_transposed=False)
        return super().tensors(padding, itemsize) | {"weights": weights}

    @property
    def flops(self) -> int:
        return _FETCH_FLOPS * self.row_entries * self.fan_out

    @property
    def multiplications(self) -> int:
        return self.row_entries * self.fan_out

    @property
    def step_flops(self) -> int:
        return 0 if self.is_lazy else _REPLAY_FLOPS * self.fan_in * self.fan_out

    def gpu_groups(self, action: Action, items: int, samples: int) -> int:
        if action is Action.FORWARD:
            return super().gpu_groups(action, items, samples)
        ranges = min(ceil_div(self.fan_in, _GROUP_INPUTS), _MOST_GROUPS)
        return 0 if action is Action.BACKWARD else ranges
