## Backprop layer by layer, in work-groups of GROUP items, apart from the tiled products of network/dense_gpu.
##
## Each layer kind but `dense` supplies the kernels KIND_forward, KIND_backward and KIND_gradient.
## See stages_gpu.mako. Parameters: spec, group, and for layers/dense_narrow_gpu, narrow_group and widest.
<%namespace name="network" file="/network/layout.mako"/>
<%namespace name="stages" file="/network/stages_gpu.mako"/>
<%namespace name="units" file="/network/units.mako"/>
${stages.declare(spec)}
#define GROUP ${group}
#define NARROW_GROUP ${narrow_group}
#define WIDEST ${widest}
typedef ${"double" if dtype == "float64" else "float"}4 Four;
${network.pieces(spec, "gpu", capture(stages.chunk))}
${stages.head_kernel()}
${units.update_kernel()}
