"""Which of the parameters for sparse training go together, and the layer kinds that a fit uses."""

from typing import Any

from clnn.errors import InputError
from clnn.network import compression
from clnn.network.backprop import runs_every_kind
from clnn.network.description import Network
from clnn.network.layers.sparse import Sparse
from clnn.network.optimizers import OPTIMIZERS
from clnn.parallel.ranks import RankGroup
from clnn.runtime.device import Device
from clnn.runtime.samples import Samples
from clnn.training.state import Tensors


def require_compatible(model: Any, ranks: RankGroup) -> None:
    if model.rewire and model.connections is None:
        raise InputError("rewire needs connections, such as connections=32.")
    if model.density is not None and model.connections is not None:
        raise InputError(
            "density prunes a dense network and connections starts a sparse one. Set only one."
        )
    for name in ("rewire", "lazy_updates"):
        if getattr(model, name) and model.solver not in OPTIMIZERS:
            raise InputError(f"{name} needs adam, adamw, sgd or rprop, not {model.solver}.")
    if model.lazy_updates and ranks.size > 1:
        raise InputError(
            "lazy_updates saves nothing on several ranks, which exchange the whole gradient in "
            "every step. Leave it out, or leave comm out."
        )


def with_fastest_kinds(
    model: Any,
    network: Network,
    tensors: Tensors,
    samples: Samples,
    epochs: int,
    device: Device,
    ranks: RankGroup,
) -> Network:
    """Choose the layer kinds for a fit that starts from `tensors`."""
    is_backprop = model.solver != "pso"
    can_run = all(ranks.gather(is_backprop and runs_every_kind(device, model.variant)))
    has_sparse_layers = any(isinstance(layer, Sparse) for layer in network.layers)
    if model.rewire and not has_sparse_layers:
        raise InputError("rewire has nothing to work on: connections makes no layer sparse.")
    if not can_run and (has_sparse_layers or model.lazy_updates):
        needed = "variant='auto' or 'gemm'" if is_backprop else "a solver that follows gradients"
        asked = "connections" if has_sparse_layers else "lazy_updates"
        raise InputError(f"{asked} needs {needed}.")
    if model.lazy_updates and not samples.sparse:
        raise InputError("lazy_updates needs a sparse X, and one that no scaling has shifted.")
    if model.lazy_updates and isinstance(network.layers[0], Sparse):
        raise InputError(
            "lazy_updates needs a first layer without connections. Begin their list with None."
        )
    if can_run and (all(ranks.gather(compression.is_mostly_zero(samples.x))) or model.lazy_updates):
        network = compression.with_sparse_input(network, samples.x, model.lazy_updates)
    if can_run and model.density is not None:
        network = compression.with_pruned_layers(network, tensors, len(samples) * epochs)
    return network
