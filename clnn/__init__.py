"""Neural networks and sparse linear algebra on any OpenCL device.

The names in ``__all__`` are the public interface; every other submodule is private. Importing the
package opens no device, and each name loads its dependencies when it is first used.
"""

from importlib import import_module
from typing import Any

# First, so that its exit handler runs after any that the program registers later.
import clnn.runtime.shutdown  # noqa: F401

__version__ = "0.1.0"

_HOMES = {
    "ClnnError": "clnn.errors",
    "Device": "clnn.runtime.device",
    "devices": "clnn.runtime.selection",
    "get_device": "clnn.runtime.selection",
    "matmul": "clnn.ops.matmul",
    "MLPClassifier": "clnn.models.mlp_classifier",
    "MLPRegressor": "clnn.models.mlp_regressor",
    "SwarmFitness": "clnn.models.swarm_fitness",
    "BernoulliRBM": "clnn.models.rbm",
    "GaussianRBM": "clnn.models.rbm",
    "RBMStack": "clnn.models.rbm_stack",
    "SparseNetwork": "clnn.models.sparse_network",
    "sparse": "clnn.sparse",
    "read_matrix": "clnn.formats.matrices",
    "read_dataset": "clnn.formats.reading",
    "save": "clnn.models.saving",
    "load": "clnn.models.saving",
}

__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'clnn' has no attribute {name!r}")
    home = import_module(_HOMES[name])
    value = globals()[name] = home if home.__name__ == f"clnn.{name}" else getattr(home, name)
    return value


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
