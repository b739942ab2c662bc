## Backprop for batches of a few samples on GPUs, where a tile of samples would be mostly empty.
##
## Each layer kind supplies the kernels KIND_row_forward and KIND_row_backward; the second also takes the
## optimiser's step. See stages_gpu.mako. Parameters: spec, most_rows, abreast, slices.
<%namespace name="network" file="/network/layout.mako"/>
<%namespace name="stages" file="/network/stages_gpu.mako"/>
${stages.declare(spec)}
#define ABREAST ${abreast}
#define SLICES ${slices}
#define GROUP (ABREAST * SLICES)
#define LANE ((int)get_local_id(0) % ABREAST)
#define SLICE ((int)get_local_id(0) / ABREAST)
${network.pieces(spec, "rows_gpu", capture(stages.chunk), most_rows)}
${stages.head_kernel()}
