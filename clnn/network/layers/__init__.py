"""The kinds of layer. Each has a module here, and a template in cl_kernels/network/layers."""
