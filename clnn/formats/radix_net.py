"""Networks and inputs like the Graph Challenge's: RadiX-Net layers, and thresholded images."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import scipy.signal
import scipy.sparse

_GROUPS = 16  # each neuron takes two inputs from each of this many groups
_THRESHOLD = 184.5  # of a pixel from 0 to 255; it gives the official inputs' density
_PART_PIXELS = 2**23


class RadixNet(Sequence[Any]):
    """The layers, each made when it is asked for. `neurons` is a power of two, from 32.

    With m = neurons / 16, layer s of each block of log2(m) layers has the weight 1/16 wherever
    (row − column) mod m is 0 or 2^s. Every block but the first permutes its layers' rows.
    """

    def __init__(self, neurons: int, layers: int, seed: int = 0) -> None:
        self._neurons, self._layers, self._seed = neurons, layers, seed

    def __len__(self) -> int:
        return self._layers

    def __getitem__(self, number: Any) -> Any:
        neurons, period = self._neurons, self._neurons // _GROUPS
        block, step = divmod(range(self._layers)[number], period.bit_length() - 1)
        offsets = (np.arange(0, neurons, period)[:, None] + [0, 2**step]).ravel()
        columns = ((np.arange(neurons)[:, None] - offsets) % neurons).astype(np.int32)
        columns.sort()
        if block:
            columns = np.random.default_rng([self._seed, block]).permutation(columns)
        values = np.full(columns.size, 1 / _GROUPS, np.float32)
        pointers = np.arange(0, columns.size + 1, len(offsets), dtype=np.int32)
        return scipy.sparse.csr_array((values, columns.ravel(), pointers), (neurons, neurons))


def inputs(images: np.ndarray, neurons: int) -> Iterator[Any]:
    """Yield CSR parts: square images of 0..255, resized, cut off and flattened by column."""
    resize = scipy.signal.resample(np.eye(images.shape[1]), math.isqrt(neurons))
    step = max(1, _PART_PIXELS // neurons)
    for first in range(0, len(images), step):
        turned = resize @ images[first : first + step].transpose(0, 2, 1) @ resize.T
        yield scipy.sparse.csr_array((turned > _THRESHOLD).reshape(-1, neurons), dtype=np.float32)
