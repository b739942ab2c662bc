## What the kernels of a sparse network share. ops/sparse/layers.py is the host's side of it.
##
## Activations are dense tiles of TILE samples, [tile][neuron][sample], `stride` reals apart. A
## sample's place among all tiles is its slot. Weights are stored by column, that is by output neuron,
## with the columns of several layers one after the other. `dtype` and `index` are their types.
<%namespace name="types" file="types.mako"/>

<%def name="declare(dtype, lanes, tile)">
${types.declare(dtype, lanes)}
#define TILE ${tile}
#define SLOT(slot) ((long)(slot) / TILE * stride + (slot) % TILE)

// `column` is its first in `pointers` and `biases`. A `linear` layer is not clipped.
typedef struct { long fan_out, column, linear; } Layer;

INLINE vec clipped(vec z, const real low, const real high)
{
    z = z < low ? (vec)(low) : z;
    return z > high ? (vec)(high) : z;
}
</%def>

<%def name="arguments(index)">\
__global const long *table, __global const int *restrict pointers, __global const ${index} *restrict indices,
    __global const real *restrict weights, __global const real *restrict biases, const real cap\
</%def>
