"""The state that a perceptron's fit starts from, and the layer kinds that it trains with."""

import math
from dataclasses import replace
from typing import Any

import numpy as np
import scipy.sparse

from clnn.errors import InputError
from clnn.network import compression
from clnn.network.backprop import runs_every_kind
from clnn.network.description import Network
from clnn.network.layers.sparse import Sparse
from clnn.network.losses import starting_biases
from clnn.network.tensors import Tensors, pruned
from clnn.runtime.samples import Samples
from clnn.training import connections
from clnn.training.job import Job
from clnn.training.solver import Problem
from clnn.training.state import Progress, TrainingState
from clnn.training.trained import given_tensors


def state(
    job: Job,
    network: Network,
    each: list[Any],
    samples: Samples,
    random: Any,
    watch: str,
    fitted_with: Any,
) -> TrainingState:
    """Draw fresh weights, or take the present ones with as much state as still holds."""
    solver = job.solver
    if not job.earlier:
        drawn = first_weights(network, solver.activation, random, solver.initial_weights, each)
        is_given = len(solver.initial_weights or ()) == len(drawn)
        if not is_given and (biases := starting_biases(network.head, samples)) is not None:
            drawn[-1]["biases"] = biases
        start = TrainingState(drawn, progress=Progress(rate=solver.learning_rate_init))
    else:
        _require_same_layers(job.earlier.fitted.network, network)
        progress = replace((start := job.earlier.present_state()).progress, epochs=0)
        if start.solver != solver.solver or not (job.incremental or solver.keeps_state):
            progress = replace(progress, steps=0, passes=0, rate=solver.learning_rate_init)
            start = replace(start, slots=[], extras={})
        has_same_loss = job.earlier.fitted_with == fitted_with
        if (start.solver, start.watch) != (solver.solver, watch) or not has_same_loss:
            progress = replace(progress, best=math.inf, stale=0)  # its best is no measure
        start = replace(start, progress=progress, stop=None)
    tensors = start.tensors if solver.density is None else pruned(start.tensors, solver.density)
    return replace(start, tensors=tensors, solver=solver.solver, watch=watch)


def first_weights(
    network: Network, activation: str, random: np.random.RandomState, pairs: Any, each: list[Any]
) -> Tensors:
    """Take the first layers from `initial_weights`, and draw the rest.

    `each` has every layer's connections. Given weights are kept at those places alone.
    """
    given, glorot = (
        given_tensors(pairs),
        2.0 if activation == "logistic" else 6.0,
    )  # as scikit-learn
    have = [(layer["weights"].shape, layer["biases"].shape) for layer in given]
    need = [((layer.fan_in, layer.fan_out), (layer.fan_out,)) for layer in network.layers]
    if have != need[: len(have)]:
        raise InputError(f"initial_weights has shapes {have}; the network's layers have {need}.")
    tensors = []
    for number, (layer, pattern) in enumerate(zip(network.layers, each, strict=True)):
        own: Any = given[number] if number < len(given) else None
        is_given_sparse = own is not None and scipy.sparse.issparse(own["weights"])
        if not isinstance(layer, Sparse):
            dense = own | {"weights": own["weights"].toarray()} if is_given_sparse else own
            tensors.append(dense or layer.draw(random, glorot))
        elif is_given_sparse and isinstance(pattern, int):  # it brings its own pattern
            tensors.append(own)
        else:
            if isinstance(pattern, int):
                pattern = connections.drawn(layer, pattern, random)
            drawn = layer.draw(random, glorot, pattern)
            if own:
                places = drawn["weights"].tocoo()
                drawn["weights"].data[:] = np.ravel(own["weights"][places.row, places.col])
                drawn["biases"] = own["biases"]
            tensors.append(drawn)
    return tensors


def _require_same_layers(present: Network, wanted: Network) -> None:
    if (sizes := present.sizes) != wanted.sizes:
        raise InputError(
            f"The model has layers of {sizes} units and cannot go on with {wanted.sizes}. "
            f"Set hidden_layer_sizes={sizes[1:-1]}, or set warm_start=False and call fit."
        )
    for number, (has, needs) in enumerate(zip(present.layers, wanted.layers, strict=True)):
        if isinstance(needs, Sparse) and not isinstance(has, Sparse):
            raise InputError(
                f"The model's layer {number} is dense, and cannot go on with connections. "
                "Prune it with density, or set warm_start=False and call fit."
            )


def fastest_kinds(problem: Problem) -> Network:
    """Choose the sparse layer kinds where they are faster, or are asked for."""
    solver, network = problem.solver, problem.network
    samples, ranks = problem.samples, problem.ranks
    network = replace(network, precision="float32") if solver.needs_exact_loss else network
    is_backprop = solver.follows_gradients
    can_run = all(ranks.gather(is_backprop and runs_every_kind(problem.devices[0], solver.variant)))
    has_sparse_layers = any(isinstance(layer, Sparse) for layer in network.layers)
    if solver.rewire and not has_sparse_layers:
        raise InputError("rewire has nothing to work on: connections makes no layer sparse.")
    if not can_run and (has_sparse_layers or solver.lazy_updates):
        needed = "variant='auto' or 'gemm'" if is_backprop else "a solver that follows gradients"
        asked = "connections" if has_sparse_layers else "lazy_updates"
        raise InputError(f"{asked} needs {needed}.")
    if solver.lazy_updates and not samples.sparse:
        raise InputError("lazy_updates needs a sparse X, and one that no scaling has shifted.")
    if solver.lazy_updates and isinstance(network.layers[0], Sparse):
        raise InputError(
            "lazy_updates needs a first layer without connections. Begin their list with None."
        )
    if can_run and (
        all(ranks.gather(compression.is_mostly_zero(samples.x))) or solver.lazy_updates
    ):
        network = compression.with_sparse_input(network, samples.x, solver.lazy_updates)
    if can_run and solver.density is not None:
        rows = len(samples) * problem.rules.epochs
        network = compression.with_pruned_layers(network, problem.start.tensors, rows)
    return network
