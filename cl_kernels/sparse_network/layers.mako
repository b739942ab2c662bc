## What the kernels of a sparse network share. sparse_network/layers.py is the host's side of it.
##
## Activations are dense tiles of TILE samples, [tile][neuron][sample], `stride` reals apart. A
## sample's place among all tiles is its slot. Weights are stored by column, that is by output neuron,
## with the columns of several layers one after the other. `dtype` and `index` are their types.
<%namespace name="types" file="/lib/types.mako"/>
<%namespace name="activations" file="/network/activations.mako"/>

<%def name="declare(dtype, lanes, tile)">
${types.declare(dtype, lanes)}
#define TILE ${tile}
#define SLOT(slot) ((long)(slot) / TILE * stride + (slot) % TILE)
// Where neuron j of a layer lies in a tile. Each whole run of 32 is shuffled, because neurons a power
// of two apart would share one set of the cache, which halves the speed. `indices` are such places.
#define PLACE(j, width) (((j) | 31) < (width) ? (j) ^ (((j) >> 5 ^ (j) >> 10 ^ (j) >> 15) & 31) : (j))

// `column` is its first in `pointers` and `biases`. A `linear` layer has no activation, and is not shuffled.
typedef struct { long fan_out, column, linear; } Layer;
</%def>

## A unit's output. `flags` watches for what is not finite.
<%def name="declare_output(activation, dtype, lanes)">
${activations.declare(dtype, lanes)}
${activations.function("activation", activation, dtype, lanes)}
INLINE vec output_of(const vec z, const int linear, const real cap, vec *flags)
{
    const vec a = activation_of(z), output = linear ? z : a > cap ? (vec)(cap) : a;
    *flags = flag(${"*flags" if activation == "relu" else "flag(*flags, output)"}, z);
    return output;
}
</%def>

## The places in the GPU kernels' `status`: the slots in use, the layers from the first that overflowed to the
## end, and the slots that are to move.
<%def name="status()">enum { LIVING, OVERFLOW, MOVES };</%def>

<%def name="arguments(index)">\
__global const long *table, __global const int *restrict pointers, __global const ${index} *restrict indices,
    __global const real *restrict weights, __global const real *restrict biases, const real cap\
</%def>
