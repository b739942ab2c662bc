## One sparse layer on dense tiles, for GPUs. A team of neighbouring work-items takes one neuron of one
## tile at a time: they fetch each weight together, and read its input's samples side by side, `vectors` vecs
## each. Neighbouring teams are in the same tile, which they share through the cache.
##
## The grid has so many `items`; see tiles_gpu. The layer is `number` in its block, and so many are `left`,
## itself included. Parameters: activation, dtype, index, lanes, vectors, tile.
<%namespace name="layers" file="/sparse_network/layers.mako"/>
${layers.declare(dtype, lanes, tile)}
${layers.declare_output(activation, dtype, lanes)}
${layers.status()}
#define TEAM (TILE / LANES / ${vectors})

__kernel SLICEABLE void advance(${layers.arguments(index)}, const int number, const int left, const uint items,
                                __global const real *restrict values, const long stride, __global real *restrict spare,
                                __global int *status)
{
    const Layer shape = ((__global const Layer *)table)[number];
    const uint fan_out = shape.fan_out, all = CEIL_DIV(status[LIVING], TILE) * fan_out * TEAM;
    vec flags = (vec)(0);
    for (uint item = get_global_id(0); item < all; item += items) {
        const uint member = item % TEAM, tile = item / TEAM / fan_out, j = item / TEAM % fan_out;
        __global const vec *in = (__global const vec *)(values + tile * stride) + member;
        const long place = shape.linear ? j : PLACE(j, fan_out);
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
% for v in range(vectors):
        out[${v} * TEAM] = output_of(z${v} + bias, shape.linear, cap, &flags);
% endfor
    }
    if (is_flagged(flags))
        atomic_max(status + OVERFLOW, left);
}
