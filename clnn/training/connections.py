"""The parameter `connections`, and the weights of the sparse layers that it makes."""

from dataclasses import replace
from numbers import Integral
from typing import Any

import numpy as np
import scipy.sparse

from clnn.errors import InputError
from clnn.network.description import Network
from clnn.network.layers.sparse import Sparse
from clnn.network.tensors import canonical
from clnn.parallel.rows import checksum
from clnn.sparse import host
from clnn.sparse.matrix import MOST


def listed(connections: Any) -> Any:
    """Return the parameter with one spelling: None, a number, or a list with patterns as CSC."""
    if connections is None or isinstance(connections, Integral):
        return _checked(connections, "connections")
    given = [connections] if scipy.sparse.issparse(connections) else connections
    return [_checked(item, f"connections[{number}]") for number, item in enumerate(given)]


def _checked(item: Any, name: str) -> Any:
    if isinstance(item, np.ndarray) and item.ndim == 2 and item.dtype.kind in "biuf":
        item = scipy.sparse.csc_array(item != 0)
    if scipy.sparse.issparse(item):
        if not (pattern := canonical(item, name)).nnz:
            raise InputError(f"{name} has no stored places, so its layer would have no weights.")
        return pattern
    is_count = isinstance(item, Integral) and not isinstance(item, bool) and int(item) > 0
    if item is not None and not is_count:
        found = repr(item) if np.isscalar(item) else f"a {type(item).__name__}"
        raise InputError(f"{name} must be a whole number above 0, a matrix or None; got {found}.")
    return item and int(item)


def summary(connections: Any) -> Any:
    """Describe the parameter in a few words that differ for different connections."""
    if not isinstance(given := listed(connections), list):
        return given
    return [
        f"a pattern with checksum {list(checksum(item)[1:])}"
        if scipy.sparse.issparse(item)
        else item
        for item in given
    ]


def for_layers(connections: Any, network: Network) -> list[Any]:
    """Give each layer its number of inputs for a unit, its pattern, or None if it is dense."""
    given, hidden = listed(connections), len(network.layers) - 1
    if isinstance(given, int) and not hidden:
        raise InputError(f"There is no hidden layer. For the output, use connections=[{given}].")
    if not isinstance(given, list):
        given = [given] * hidden
    if len(given) not in (hidden, hidden + 1):
        raise InputError(
            f"connections has length {len(given)}. It needs an item for each of the {hidden} "
            "hidden layers, and may have one more for the output layer."
        )
    each, padded = [], list[Any]([*given, None])
    for number, (item, layer) in enumerate(zip(padded, network.layers, strict=False)):
        shape = layer.fan_in, layer.fan_out
        if getattr(item, "shape", shape) != shape:
            raise InputError(
                f"connections[{number}] has shape {item.shape}, and that layer's weights have "
                f"{shape}: a row for each input, and a column for each unit."
            )
        each.append(min(item, layer.fan_in) if isinstance(item, int) else item)
    return each


def connected(network: Network, each: list[Any]) -> Network:
    """Make those layers sparse for which `each` has a number or a sparse matrix."""
    layers = list(network.layers)
    for number, (layer, item) in enumerate(zip(network.layers, each, strict=True)):
        if isinstance(item, int) or scipy.sparse.issparse(item):
            entries = item * layer.fan_out if isinstance(item, int) else int(item.nnz)
            if entries > MOST:
                raise InputError(f"Layer {number} has {entries:,} weights; the limit is 2**31 - 1.")
            layers[number] = Sparse(**vars(layer), entries=entries)
    return replace(network, layers=tuple(layers))


def drawn(layer: Sparse, count: int, random: np.random.RandomState) -> Any:
    """Draw a pattern in which each unit has `count` different inputs."""
    if 4 * count > layer.fan_in:
        keys = random.random_sample((layer.fan_out, layer.fan_in))
        sources = np.sort(keys.argsort()[:, :count])
    else:
        sources = random.randint(layer.fan_in, size=(layer.fan_out, count))
        units = np.arange(layer.fan_out)
        while units.size:  # draw the repeated ones again
            own = np.sort(sources[units])
            repeats = np.diff(own, prepend=-1) == 0
            own[repeats] = random.randint(layer.fan_in, size=repeats.sum())
            sources[units], units = own, units[repeats.any(axis=1)]
    pointers = np.arange(layer.fan_out + 1, dtype=np.int32) * count
    arrays = np.ones(layer.entries, bool), sources.ravel().astype(np.int32), pointers
    return host.assembled(True, False, (layer.fan_in, layer.fan_out), *arrays)
