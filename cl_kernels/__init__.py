"""OpenCL kernels as Mako templates, each named after the operation that launches it."""
