## Sparse layers on dense tiles, for CPUs. A work-item is a thread that claims a tile and takes it
## through several layers, to and fro between its place and a `spare` tile, so that both stay in cache.
## One neuron's sums for the whole tile are `vectors` registers.
##
## `status` is the next tile to claim, and the number of layers from the first that overflowed to the
## end. Parameters: dtype, index, lanes, vectors.
<%namespace name="layers" file="lib/layers.mako"/>
${layers.declare(dtype, lanes, lanes * vectors)}
typedef ${"long" if dtype == "float64" else "int"}${lanes} ivec;

// Returns 0, or NaN if a sum was not finite.
OUTLINE real layer(const Layer shape, __global const int *restrict pointers, __global const ${index} *restrict indices,
                   __global const real *restrict weights, __global const real *restrict biases, const real cap,
                   __global const vec *restrict in, __global vec *restrict out)
{
    const real low = shape.linear ? -INFINITY : 0, high = shape.linear ? INFINITY : cap;
    vec poison = (vec)(0);
    for (long j = 0; j < shape.fan_out; j++) {
% for v in range(vectors):
        vec z${v} = (vec)(0);
% endfor
        #pragma unroll 1
        for (long p = pointers[j], end = pointers[j + 1]; p < end; p++) {
            __global const vec *from = in + (long)indices[p] * ${vectors};
            const real weight = weights[p];
% for v in range(vectors):
            z${v} += weight * from[${v}];
% endfor
        }
% for v in range(vectors):
        z${v} += biases[j];
        out[j * ${vectors} + ${v}] = clipped(z${v}, low, high);
        poison += z${v} * R(0.0);
% endfor
    }
    return sum_lanes(poison);
}

// Takes the tiles through layers `first` to `end`, and counts each slot's nonzero outputs.
__kernel void advance(${layers.arguments(index)}, const int first, const int end,
                      __global real *values, const long stride, const int tiles, __global real *spare,
                      __global int *counts, __global int *status)
{
    __global const Layer *shapes = (__global const Layer *)table;
    for (int tile = atomic_inc(status); tile < tiles; tile = atomic_inc(status)) {
        __global vec *home = (__global vec *)(values + tile * stride), *in = home;
        __global vec *out = (__global vec *)(spare + get_group_id(0) * stride);
        for (int number = first; number < end; number++) {
            const Layer shape = shapes[number];
            if (layer(shape, pointers + shape.column, indices, weights, biases + shape.column, cap, in, out) != 0)
                atomic_max(status + 1, end - number);
            __global vec *filled = out;
            out = in;
            in = filled;
        }
% for v in range(vectors):
        ivec count${v} = (ivec)(0);
% endfor
        for (long j = 0, width = shapes[end - 1].fan_out; j < width; j++) {
% for v in range(vectors):
            count${v} -= in[j * ${vectors} + ${v}] != R(0.0);
% endfor
            if (in != home) {
% for v in range(vectors):
                home[j * ${vectors} + ${v}] = in[j * ${vectors} + ${v}];
% endfor
            }
        }
% for v in range(vectors):
        vstore${lanes}(convert_int${lanes}(count${v}), ${v}, counts + (long)tile * TILE);
% endfor
    }
}
