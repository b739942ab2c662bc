"""Neural networks and sparse linear algebra on any OpenCL device.

The names in ``__all__`` are the public interface; every other submodule is private. Importing the
package opens no device, and each name loads its dependencies when it is first used.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

import clnn.release1

# Early, so that its exit handler runs after any that the program registers later.
import clnn.runtime.shutdown  # noqa: F401

__version__ = "0.3.0"

_HOMES = {
    "BernoulliRBM": "clnn.models.rbm",
    "ClnnError": "clnn.errors",
    "Dataset": "clnn.datasets.dataset",  # only for pickles to name
    "Device": "clnn.runtime.device",
    "DeviceArray": "clnn.dense.array",
    "Formula": "clnn.formula.text",  # only for pickles to name
    "GaussianRBM": "clnn.models.rbm",
    "Kernel": "clnn.user_kernel",
    "MLPClassifier": "clnn.models.mlp_classifier",
    "MLPRegressor": "clnn.models.mlp_regressor",
    "RBMStack": "clnn.models.rbm_stack",
    "SparseNetwork": "clnn.sparse_network.network",
    "SwarmFitness": "clnn.swarm.swarm_fitness",
    "TabularClassifier": "clnn.models.tabular_classifier",
    "TabularRegressor": "clnn.models.tabular_regressor",
    "devices": "clnn.runtime.selection",
    "fit_many": "clnn.models.many",
    "from_sklearn": "clnn.models.from_sklearn",
    "fuse": "clnn.dense.fusing",
    "get_device": "clnn.runtime.selection",
    "load": "clnn.models.saving",
    "matmul": "clnn.dense.matmul",
    "profile": "clnn.runtime.profiling",
    "read_dataset": "clnn.datasets.reading",
    "read_matrix": "clnn.formats.matrices",
    "save": "clnn.models.saving",
    "sparse": "clnn.sparse",
    "to_device": "clnn.placement",
    "to_onnx": "clnn.models.to_onnx",
    "to_sklearn": "clnn.models.to_sklearn",
}
__all__ = [name for name in _HOMES if name not in ("Dataset", "Formula")]

if TYPE_CHECKING:
    from clnn import sparse as sparse
    from clnn.datasets.reading import read_dataset as read_dataset
    from clnn.dense.array import DeviceArray as DeviceArray
    from clnn.dense.fusing import fuse as fuse
    from clnn.dense.matmul import matmul as matmul
    from clnn.errors import ClnnError as ClnnError
    from clnn.formats.matrices import read_matrix as read_matrix
    from clnn.models.from_sklearn import from_sklearn as from_sklearn
    from clnn.models.many import fit_many as fit_many
    from clnn.models.mlp_classifier import MLPClassifier as MLPClassifier
    from clnn.models.mlp_regressor import MLPRegressor as MLPRegressor
    from clnn.models.rbm import BernoulliRBM as BernoulliRBM
    from clnn.models.rbm import GaussianRBM as GaussianRBM
    from clnn.models.rbm_stack import RBMStack as RBMStack
    from clnn.models.saving import load as load
    from clnn.models.saving import save as save
    from clnn.models.tabular_classifier import TabularClassifier as TabularClassifier
    from clnn.models.tabular_regressor import TabularRegressor as TabularRegressor
    from clnn.models.to_onnx import to_onnx as to_onnx
    from clnn.models.to_sklearn import to_sklearn as to_sklearn
    from clnn.placement import to_device as to_device
    from clnn.runtime.device import Device as Device
    from clnn.runtime.profiling import profile as profile
    from clnn.runtime.selection import devices as devices
    from clnn.runtime.selection import get_device as get_device
    from clnn.sparse_network.network import SparseNetwork as SparseNetwork
    from clnn.swarm.swarm_fitness import SwarmFitness as SwarmFitness
    from clnn.user_kernel import Kernel as Kernel
else:

    def __getattr__(name: str) -> Any:
        if name not in _HOMES:
            raise AttributeError(f"module 'clnn' has no attribute {name!r}")
        home = import_module(_HOMES[name])
        value = globals()[name] = home if home.__name__ == f"clnn.{name}" else getattr(home, name)
        return value


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
