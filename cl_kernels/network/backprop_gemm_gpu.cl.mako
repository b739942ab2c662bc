## Backprop layer by layer on the tiled product (lib/tile_gpu.mako). Bias and activation, the
## activation's slope, and the optimiser's step are applied to the sums while they are in registers.
##
## Each layer kind supplies the kernels KIND_forward, KIND_backward and KIND_gradient.
## See stages_gpu.mako. Parameters: spec, tile.
<%namespace name="network" file="/network/layout.mako"/>
<%namespace name="stages" file="/network/stages_gpu.mako"/>
<%namespace name="units" file="/network/units.mako"/>
<%namespace name="tiles" file="/lib/tile_gpu.mako"/>
${stages.declare(spec)}
${tiles.declare(tile)}
${network.pieces(spec, "gpu", capture(stages.chunk))}
${stages.head_kernel()}
${units.update_kernel()}
