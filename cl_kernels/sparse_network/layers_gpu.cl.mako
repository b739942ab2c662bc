## One sparse layer on dense tiles, for GPUs. A team of neighbouring work-items owns one neuron of one
## tile: they fetch each weight together, and read its input's samples side by side, `vectors` vecs
## each. Neighbouring teams are in the same tile, which they share through the cache.
##
## `status` is as in layers_cpu. Parameters: dtype, index, lanes, vectors, tile.
<%namespace name="layers" file="/sparse_network/layers.mako"/>
${layers.declare(dtype, lanes, tile)}
#define TEAM (TILE / LANES / ${vectors})

__kernel void advance(${layers.arguments(index)}, const int number, const int end,
                      __global const real *restrict values, const long stride, __global const int *used,
                      const int tiles, __global real *restrict spare, __global int *status)
{
    const Layer shape = ((__global const Layer *)table)[number];
    const uint team = get_global_id(0) / TEAM, member = get_global_id(0) % TEAM;
    if (team / (uint)shape.fan_out >= tiles)
        return;
    const uint tile = used[team / (uint)shape.fan_out], j = team % (uint)shape.fan_out;
    __global const vec *in = (__global const vec *)(values + tile * stride) + member;
    const long place = shape.linear ? j : PLACE(j, shape.fan_out);
    __global vec *out = (__global vec *)(spare + tile * stride + place * TILE) + member;
% for v in range(vectors):
    vec z${v} = (vec)(0);
% endfor
    for (int p = pointers[shape.column + j], last = pointers[shape.column + j + 1]; p < last; p++) {
        __global const vec *from = in + (long)indices[p] * (TILE / LANES);
        const real weight = weights[p];
% for v in range(vectors):
        z${v} += weight * from[${v} * TEAM];
% endfor
    }
    const real bias = biases[shape.column + j];
    vec flags = (vec)(0);
% for v in range(vectors):
    z${v} += bias;
    out[${v} * TEAM] = shape.linear ? z${v} : clipped(z${v}, 0, cap);
    flags = flag(flags, z${v});
% endfor
    if (is_flagged(flags))
        atomic_max(status + 1, end - number);
}

// Counts each slot's nonzero outputs. An item takes `span` neurons; sums of integers have no order.
__kernel void count(__global const real *restrict values, const long stride, __global const int *used,
                    const int tiles, const long width, const long span, __global int *counts)
{
    const long part = get_global_id(0) / TILE, first = part / tiles * span;
    const long slot = (long)used[part % tiles] * TILE + get_global_id(0) % TILE;
    int found = 0;
    for (long j = first; j < MIN(first + span, width); j++)
        found += values[SLOT(slot) + j * TILE] != 0;
    if (found)
        atomic_add(counts + slot, found);
}
