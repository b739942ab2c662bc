## Sparse layers on dense tiles, for CPUs. A work-item is a thread that claims a tile and takes it
## through several layers, to and fro between its place and a spare tile, so that both stay in cache.
## One neuron's sums for the whole tile are `vectors` registers. Meanwhile the next tile is fetched.
##
## With `sifts`, dead rows are dropped while their tile is still in cache. Its holes are filled from
## the thread's reserve, or else it is emptied into the reserve.
##
## `status` is the next tile to claim, and the number of layers from the first that overflowed to the
## end. Parameters: activation, dtype, index, lanes, vectors, and how many weights `ahead` to fetch an input, or 0.
<%namespace name="layers" file="/sparse_network/layers.mako"/>
<% size = 8 if dtype == "float64" else 4 %>
${layers.declare(dtype, lanes, lanes * vectors)}
${layers.declare_output(activation, dtype, lanes)}
typedef ${"long" if size == 8 else "int"}${lanes} ivec;

// Returns whether any sum was not finite.
OUTLINE int layer(const Layer shape, __global const int *restrict pointers, __global const ${index} *restrict indices,
                  __global const real *restrict weights, __global const real *restrict biases, const real cap,
                  __global const vec *restrict in, __global vec *restrict out,
                  __global const vec *next, const long next_width)
{
    vec flags = (vec)(0);
    for (long j = 0; j < shape.fan_out; j++) {
% for v in range(vectors):
        vec z${v} = (vec)(0);
% endfor
        if (j < next_width) {
% for v in range(0, vectors, max(1, 64 // (lanes * size))):
            PREFETCH(next + j * ${vectors} + ${v});
% endfor
        }
        #pragma unroll 4
        for (long p = pointers[j], end = pointers[j + 1]; p < end; p++) {
            __global const vec *from = in + (long)indices[p] * ${vectors};
            const real weight = weights[p];
% for v in range(0, vectors if ahead else 0, max(1, 64 // (lanes * size))):
            PREFETCH(in + (long)indices[p + ${ahead}] * ${vectors} + ${v});
% endfor
% for v in range(vectors):
            z${v} += weight * from[${v}];
% endfor
        }
        __global vec *to = out + (shape.linear ? j : PLACE(j, shape.fan_out)) * ${vectors};
        const real bias = biases[j];
% for v in range(vectors):
        to[${v}] = output_of(z${v} + bias, shape.linear, cap, &flags);
% endfor
    }
    return is_flagged(flags);
}

// The slots of a tile, with each one's row or -1, and its number of nonzero values.
typedef struct { __global real *values; __global long *rows; __global int *counts; } Tile;

// Counts each slot's nonzero values in `from`, and copies them to the tile if they are elsewhere.
INLINE void settle(__global const vec *from, const Tile tile, const long width)
{
    __global vec *to = (__global vec *)tile.values;
% for v in range(vectors):
    ivec count${v} = (ivec)(0);
% endfor
    for (long j = 0; j < width * ${vectors}; j += ${vectors}) {
% for v in range(vectors):
        count${v} -= from[j + ${v}] != R(0.0);
% endfor
        if (from != to) {
% for v in range(vectors):
            to[j + ${v}] = from[j + ${v}];
% endfor
        }
    }
% for v in range(vectors):
    vstore${lanes}(convert_int${lanes}(count${v}), ${v}, tile.counts);
% endfor
}

// Moves rows into the free slots of `to`, while there are both. Returns their number.
OUTLINE int pour(const Tile from, const Tile to, const long width)
{
    int out[TILE], in[TILE], moves = 0;
    for (int i = 0, k = 0; i < TILE && k < TILE;)
        if (from.rows[i] < 0)
            i++;
        else if (to.rows[k] >= 0)
            k++;
        else {
            to.rows[k] = from.rows[i];
            to.counts[k] = from.counts[i];
            from.rows[i] = -1;
            out[moves] = i;
            in[moves++] = k;
        }
    for (long first = 0; first < width; first += 32)  // a strip of both tiles stays in L1
        for (int i = 0; i < moves; i++) {
            __global const real *source = from.values + first * TILE + out[i];
            __global real *target = to.values + first * TILE + in[i];
            #pragma unroll 8
            for (long j = 0; j < MIN(32, width - first); j++)
                target[j * TILE] = source[j * TILE];
        }
    return moves;
}

// Takes the `tiles` listed in `used` from `width` neurons through layers `first` to `end`.
// `spare` has two tiles for each thread. Past `capacity`, `rows` and `counts` have one for each.
__kernel void advance(${layers.arguments(index)}, const int first, const int end, const long width,
                      __global real *values, const long stride, __global const int *used, const int tiles,
                      __global real *spare, __global long *rows, __global int *counts, const long capacity,
                      const int sifts, __global int *status)
{
    __global const Layer *shapes = (__global const Layer *)table;
    const long last_width = shapes[end - 1].fan_out, own = capacity + get_group_id(0) * TILE;
    spare += 2 * get_group_id(0) * stride;
    const Tile reserve = {spare + stride, rows + own, counts + own};
    Tile emptied = reserve;
    int reserved = 0;
    for (int claim = atomic_inc(status), next; claim < tiles; claim = next) {
        // A thread that claimed the last tiles ahead would leave the others idle.
        const int looks_ahead = claim + 2 * get_num_groups(0) < tiles;
        next = looks_ahead ? atomic_inc(status) : tiles;
        const long place = used[claim];
        const Tile tile = {values + place * stride, rows + place * TILE, counts + place * TILE};
        __global vec *in = (__global vec *)tile.values, *out = (__global vec *)spare;
        __global const vec *ahead = (__global const vec *)(values + used[MIN(next, tiles - 1)] * stride);
        for (int number = first; number < end; number++) {
            const Layer shape = shapes[number];
            if (layer(shape, pointers + shape.column, indices, weights, biases + shape.column, cap, in, out,
                      ahead, next < tiles && number == end - 1 ? width : 0))
                atomic_max(status + 1, end - number);
            __global vec *filled = out;
            out = in;
            in = filled;
        }
        settle(in, tile, last_width);
        int holes = 0;
        for (int i = 0; sifts && i < TILE; i++) {
            tile.rows[i] = tile.counts[i] ? tile.rows[i] : -1;
            holes += tile.rows[i] < 0;
        }
        if (holes > reserved) {
            reserved += pour(tile, reserve, last_width);
            emptied = tile;
        } else if (holes)
            reserved -= pour(reserve, tile, last_width);
        if (!looks_ahead)
            next = atomic_inc(status);
    }
    if (reserved)
        pour(reserve, emptied, last_width);
}
