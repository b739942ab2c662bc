"""The kinds of layer. Each has a module here, and a template in cl_kernels/network/layers."""

from importlib import import_module
from pkgutil import iter_modules

for module in iter_modules(__path__):  # so that a saved network finds its kinds
    import_module(f"{__name__}.{module.name}")
