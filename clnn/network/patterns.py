"""Between sparse layers' weights as SciPy holds them, and the values and links on the device."""

from typing import Any, NamedTuple

import numpy as np
import scipy.sparse

from clnn.network.layers.sparse import Sparse
from clnn.network.tensors import Tensors
from clnn.sparse import host


class Pattern(NamedTuple):
    """The inputs of a `layer`'s unit j are ``sources[pointers[j]:pointers[j + 1]]``, in order."""

    layer: Sparse
    pointers: np.ndarray
    sources: np.ndarray

    def values(self, weights: Any) -> np.ndarray:
        """Pick the stored weights from a dense matrix, or from a sparse one of this pattern."""
        if scipy.sparse.issparse(weights):
            return np.asarray(weights.data)
        targets = np.repeat(np.arange(self.layer.fan_out), np.diff(self.pointers))
        return np.asarray(weights[self.sources, targets])

    def matrix(self, values: np.ndarray) -> Any:
        """Return the weights as the user sees them."""
        sources, pointers = self.sources.astype(np.int32), self.pointers.astype(np.int32)
        shape = self.layer.fan_in, self.layer.fan_out
        weights = host.assembled(True, False, shape, values, sources, pointers)
        return weights.toarray() if self.layer.is_pruned else weights


class Patterns(dict[int, Pattern]):
    """The pattern of each sparse layer, by its number."""

    @classmethod
    def of(cls, layers: tuple[Any, ...], tensors: Tensors) -> "Patterns":
        """A pruned layer stores the weights that are not zero."""
        patterns = cls()
        for number, layer in enumerate(layers):
            if isinstance(layer, Sparse):
                weights: Any = tensors[number]["weights"]
                weights = scipy.sparse.csc_array(weights) if layer.is_pruned else weights
                patterns[number] = Pattern(layer, weights.indptr, weights.indices)
        return patterns

    def stored(self, tensors: Tensors) -> Tensors:
        """Reduce each sparse layer's weights to their values."""
        return [
            own | {"weights": self[n].values(own["weights"])} if n in self else own
            for n, own in enumerate(tensors)
        ]

    def shown(self, tensors: Tensors) -> Tensors:
        """Undo `stored`."""
        return [
            own | {"weights": self[n].matrix(own["weights"])} if n in self else own
            for n, own in enumerate(tensors)
        ]
