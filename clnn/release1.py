"""Open the pickles of release 1, which name its private modules and classes.

Later pickles hold only public names and a versioned saved form, so nothing is added here.
"""

import sys
from importlib import import_module
from types import ModuleType, SimpleNamespace
from typing import Any, NamedTuple


class Parameters(NamedTuple):
    coefs: list[Any]
    intercepts: list[Any]


class Weights:
    """An RBM's velocity, which is a dict now."""

    def __new__(cls, *arrays: Any) -> Any:
        return dict(zip(("components", "hidden", "visible"), arrays, strict=True))


Scaler = Labels = Standing = Progress = Schema = Column = SimpleNamespace
Stop = str  # it was an enum, and only its value is pickled

# A module of release 1: the one that has its pickled names now.
_MOVED = {
    "clnn.formats.dataset": __name__,
    "clnn.models.labels": __name__,
    "clnn.models.scaling": __name__,
    "clnn.training.progress": __name__,
    "clnn.ops": __name__,
    "clnn.ops.network": __name__,
    "clnn.ops.rbm": __name__,
    "clnn.ops.sparse": __name__,
    "clnn.ops.sparse.layers": "clnn.sparse_network.layers",
    "clnn.ops.matmul": "clnn.dense.matmul",
    "clnn.sparse.stack": "clnn.sparse_network.store",
    "clnn.models.sparse_network": "clnn",
    "clnn.models.swarm_fitness": "clnn",
    "clnn.sparse.radix_net": "clnn.formats.radix_net",
}
_PRIVATE = ("_x_scaler", "_y_scaler", "_labels", "_schema", "_standing")


class _Moved(ModuleType):
    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):  # tools that walk sys.modules must not set off an import
            raise AttributeError(name)
        home = import_module("clnn" if name == "Dataset" else _MOVED[self.__name__])
        return getattr(home, "LayerStore" if name == "Stack" else name)


sys.modules.update({name: _Moved(name) for name in _MOVED})


def saved_form(attributes: dict[str, Any]) -> dict[str, Any] | None:
    """Take an estimator's private objects out of its attributes, and return their saved form."""
    if store := attributes.pop("_stack", None):
        head = (block := attributes.pop("_head", None)) and block.parts(store.depth)
        return {"version": 1, "layers": store.arguments(), "checksum": store.checksum, "head": head}
    if not (old := {name: attributes.pop(name) for name in _PRIVATE if name in attributes}):
        return None
    description: dict[str, Any] = {}
    arrays: dict[str, Any] = {}
    for name in ("x_scaler", "y_scaler"):
        if scaler := old.get(f"_{name}"):
            arrays |= {f"{name}.shift": scaler.shift, f"{name}.scale": scaler.scale}
    if "_labels" in old:
        description["labels"] = vars(old["_labels"])
    if "_schema" in old:
        description["schema"] = old["_schema"]
    if state := old.get("_standing"):
        description |= {"solver": state.solver, "watch": state.watch}
        description |= {"progress": vars(state.progress)}
        arrays |= {f"curve.{name}": curve for name, curve in state.curves.items()}
        arrays |= {} if state.swarm is None else {"swarm": state.swarm}
        for number, slot in enumerate(state.slots):
            for name, layers in slot._asdict().items():
                arrays |= {f"state{number}.{name}.{n}": array for n, array in enumerate(layers)}
    return {"version": 1, "description": description, "arrays": arrays}
