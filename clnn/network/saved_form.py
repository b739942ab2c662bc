"""A fitted network's saved form. docs/saved-models.md describes it."""

from dataclasses import asdict, replace
from typing import Any

from clnn.coding.checks import float_dtype
from clnn.coding.matrix import MatrixEncoder
from clnn.coding.table import TableEncoder
from clnn.coding.targets import restored_targets
from clnn.formats.saved_values import Arrays, Description, Saved, prefixed, under
from clnn.network.activations import known_activation
from clnn.network.description import Network
from clnn.network.fitted import FittedNetwork
from clnn.network.intervals import Errors
from clnn.network.layers.base import KINDS
from clnn.network.layers.embedding import Embedding
from clnn.network.losses import Head
from clnn.network.tensors import restored_tensors, saved_tensors, shapes


def saved(fitted: FittedNetwork) -> Saved:
    (description, arrays), (labels, scaler) = fitted.encoder.saved(), fitted.targets.saved()
    network = fitted.network
    description["layers"] = [{"kind": layer.kind, **vars(layer)} for layer in network.layers]
    description |= {"head": asdict(network.head), "dtype": network.dtype.name}
    description |= {"precision": network.precision} if network.precision != "float32" else {}
    for prefix, own in (("", fitted), ("outside.", fitted.outside)):
        if own:
            arrays |= saved_tensors(f"{prefix}weights", own.joined_tensors())
            arrays |= prefixed(f"{prefix}errors.", vars(own.errors) if own.errors else {})
    return description | labels | {"members": len(fitted.members)}, arrays | scaler


def restored(description: Description, arrays: Arrays) -> FittedNetwork:
    layers = tuple(KINDS[own.pop("kind")](**own) for own in map(dict, description["layers"]))
    layers = tuple(replace(own, activation=known_activation(own.activation)) for own in layers)
    network = Network(layers, Head(**description["head"]), float_dtype(description["dtype"]))
    network = replace(network, precision=str(description.get("precision", "float32")))
    is_table = "bins" in description
    encoder: Any = (TableEncoder if is_table else MatrixEncoder).restored(description, arrays)
    # The kernels trust each layer to suit the one before it, and an embedding its encoder.
    if tuple(layer.fan_in for layer in layers) != network.sizes[:-1]:
        raise ValueError("its layers do not suit each other")
    if is_table and layers[0] != Embedding.of(*encoder.encoding.sizes):
        raise ValueError("its first layer does not suit its columns")
    bare = FittedNetwork(network, [], encoder, restored_targets(description, arrays))
    fitted = _with_members(bare, description["members"], arrays)
    if is_table and encoder.outlook:
        fitted.outside = _with_members(bare, description["members"], under("outside.", arrays))
    return fitted


def _with_members(bare: FittedNetwork, count: int, arrays: Arrays) -> FittedNetwork:
    joined, axis = restored_tensors("weights", arrays), () if count == 1 else (count,)
    wanted = [{n: axis + s for n, s in layer.shapes().items()} for layer in bare.network.layers]
    if shapes(joined) != wanted:
        raise ValueError("its weights do not suit its layers")
    each = ([{name: a[at] for name, a in own.items()} for own in joined] for at in range(count))
    errors = Errors(**stored) if (stored := under("errors.", arrays)) else None
    return replace(bare, members=list(each) if axis else [joined], errors=errors).packed()
