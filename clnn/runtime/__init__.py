"""Choose a device, render and build kernels, allocate and launch."""
