"""The multilayer perceptrons in their saved form."""

from dataclasses import asdict
from typing import Any

import numpy as np
import scipy.sparse

from clnn.models import connections, initial
from clnn.models.preprocessing import Preprocessing
from clnn.models.saving import preprocessing
from clnn.models.saving.values import (
    Arrays,
    Description,
    build_estimator,
    describe_estimator,
    plain_section,
    restored_section,
    under,
)
from clnn.training.state import Progress, Stop, Tensors, TrainingState, shapes

KINDS = ("MLPClassifier", "MLPRegressor")

# What a fit learns of the data, besides the preprocessing.
ATTRIBUTES = (
    *("n_features_in_", "feature_names_in_", "n_outputs_", "classes_"),
    *("out_activation_", "_fitted_with", "_is_packed_by_input"),
)
_STORED_AS = {"weights": "coefs", "biases": "intercepts"}
_EXTRAS = ("swarm",)


def describe(model: Any) -> tuple[Description, Arrays]:
    model._require_fitted()
    description, arrays = describe_coding(model)
    own, state = _describe_state(model._present_state())
    own |= {"progress": plain_section(own["progress"]), "layers": len(model.coefs_)}
    first = _named("initial", initial.given_tensors(model.initial_weights))
    given = connections.listed(model.connections)
    if isinstance(given, list):  # a pattern's place in the list is left empty
        for number, item in enumerate(given):
            if scipy.sparse.issparse(item):
                first, given[number] = first | _parts(f"connections.{number}", item), None
    description["parameters"]["connections"] = given
    return description | own, arrays | state | first


def build(description: Description, arrays: Arrays) -> Any:
    model = build_coding(description, arrays)
    if first := _tensors(arrays, "initial"):
        model.initial_weights = [(layer["weights"], layer["biases"]) for layer in first]
    for number in range(len(model.connections) if isinstance(model.connections, list) else 0):
        if f"connections.{number}" in arrays:
            model.connections[number] = _whole(f"connections.{number}", arrays)
    model.checkpoint_notes, model.checkpoint_error_ = description.get("checkpoint"), None
    model._adopt(build_state(description, arrays))
    model._pack_weights()  # which checks that the shapes fit together
    return model


def describe_coding(model: Any) -> tuple[Description, Arrays]:
    """Describe all but the weights and the state of training."""
    description, arrays = preprocessing.describe(model._preprocessing)
    if "labels" in description:
        description["labels"] = plain_section(description["labels"])
    return describe_estimator(
        model, ATTRIBUTES, ["initial_weights", "connections"]
    ) | description, arrays


def build_coding(description: Description, arrays: Arrays) -> Any:
    model = build_estimator(KINDS, description, ATTRIBUTES)
    if hasattr(model, "classes_") != ("labels" in description):
        raise ValueError("a classifier has labels, and a regressor has none")
    model._preprocessing = preprocessing.build(description, arrays)
    return model


def pack_private(coding: Preprocessing | None, state: TrainingState | None) -> dict[str, Any]:
    """Describe for a pickle what a model's public attributes do not hold."""
    description, arrays = preprocessing.describe(coding) if coding else ({}, {})
    own, more = _describe_state(state) if state else ({}, {})
    return {"description": description | own, "arrays": arrays | more}


def unpack_private(form: dict[str, Any]) -> dict[str, Any]:
    description, arrays = form["description"], form["arrays"]
    private: dict[str, Any] = {}
    if description or arrays:  # a model whose attributes were set by hand has neither
        private["_preprocessing"] = preprocessing.build(description, arrays)
    if "progress" in description:
        private["_state"] = build_state(description, arrays)
    return private


def _describe_state(state: TrainingState) -> tuple[Description, Arrays]:
    description = {"state_arrays": len(state.slots), "progress": asdict(state.progress)}
    description |= {"solver": state.solver, "watch": state.watch}
    description["stop"] = state.stop and state.stop.name.lower()
    curves = {f"curve.{name}": np.array(curve) for name, curve in state.curves.items()}
    return description, curves | state_arrays(state)


def state_arrays(state: TrainingState, prefix: str = "") -> Arrays:
    arrays = _named(f"{prefix}weights", state.tensors)
    for number, slot in enumerate(state.slots):
        arrays |= _named(f"{prefix}state{number}", slot)
    return arrays | {prefix + name: array for name, array in state.extras.items()}


def build_state(description: Description, arrays: Arrays, prefix: str = "") -> TrainingState:
    tensors, stop = _tensors(arrays, f"{prefix}weights"), description.get("stop")
    slots = [_tensors(arrays, f"{prefix}state{n}") for n in range(description["state_arrays"])]
    if len(tensors) != description.get("layers", 0):
        raise ValueError(f"it has {len(tensors)} layers of weights")
    if tensors and any(shapes(slot) != shapes(tensors) for slot in slots):
        raise ValueError("the optimiser's state is not shaped as the weights are")
    return TrainingState(
        tensors,
        slots,
        {name: arrays[prefix + name] for name in _EXTRAS if prefix + name in arrays},
        Progress(**restored_section(description["progress"])),
        {name: np.asarray(curve).tolist() for name, curve in under("curve.", arrays).items()},
        description["solver"],
        description["watch"],
        stop and Stop[stop.upper()],
    )


def _tensors(arrays: Arrays, prefix: str) -> Tensors:
    return [
        {name: _whole(f"{prefix}.{stored}.{number}", arrays) for name, stored in _STORED_AS.items()}
        for number in range(len(under(f"{prefix}.intercepts.", arrays)))
    ]


def _named(prefix: str, tensors: Tensors) -> Arrays:
    arrays: Arrays = {}
    for number, layer in enumerate(tensors):
        for name, array in layer.items():
            arrays |= _parts(f"{prefix}.{_STORED_AS[name]}.{number}", array)
    return arrays


def _parts(name: str, array: Any) -> Arrays:
    """A CSC matrix is saved as its values, with its other arrays and its shape beside them."""
    if not scipy.sparse.issparse(array):
        return {name: array}
    parts = {"indices": array.indices, "indptr": array.indptr, "shape": np.array(array.shape)}
    return {name: array.data} | {f"{name}.{part}": values for part, values in parts.items()}


def _whole(name: str, arrays: Arrays) -> Any:
    if not (parts := under(f"{name}.", arrays)):
        return arrays[name]
    given = arrays[name], parts["indices"], parts["indptr"]
    return connections.canonical(scipy.sparse.csc_array(given, tuple(parts["shape"])), name)
