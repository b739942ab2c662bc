"""Sparse transpose and products on an OpenCL device, with SciPy's matrices in and out."""

from clnn.sparse.device_matrix import DeviceMatrix as DeviceMatrix  # only for pickles to name
from clnn.sparse.functions import matmul, to_device, transpose
from clnn.sparse.plans import plan

__all__ = ["matmul", "plan", "to_device", "transpose"]
