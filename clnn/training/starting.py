"""The state that a perceptron's fit starts from, and the layer kinds that it trains with."""

import math
from dataclasses import replace
from typing import Any

from clnn.errors import InputError
from clnn.network import compression
from clnn.network.backprop import runs_every_kind
from clnn.network.description import Network
from clnn.network.layers.sparse import Sparse
from clnn.network.losses import starting_biases
from clnn.network.tensors import pruned
from clnn.runtime.samples import Samples
from clnn.training import initial
from clnn.training.job import Job
from clnn.training.solver import Problem
from clnn.training.state import Progress, TrainingState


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
        drawn = initial.drawn(network, solver.activation, random, solver.initial_weights, each)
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
    solver, network, samples, ranks = (
        problem.solver,
        problem.network,
        problem.samples,
        problem.ranks,
    )
    is_backprop = solver.solver != "pso"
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
