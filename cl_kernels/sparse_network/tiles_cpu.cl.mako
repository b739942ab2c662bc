## Samples into dense tiles (sparse_network/layers.mako), from slot to slot, and out again. A
## work-item is a CPU's thread, and takes whole tiles. Slots past the last row become zero.
##
## `found` gains 1 for an index out of range, and 2 for a value that is not finite.
## Parameters: dtype, lanes, tile.
<%namespace name="layers" file="/sparse_network/layers.mako"/>
<%namespace name="sparse" file="/sparse/matrix.mako"/>
<%namespace name="types" file="/lib/types.mako"/>
${layers.declare(dtype, lanes, tile)}
${sparse.declare("cpu", basics=False)}
typedef real element;

// Adds one row of a CSR matrix to its slot.
INLINE int spread(${sparse.matrix()}, const long row, const uint width, __global real *restrict slot)
{
    int flaws = 0;
    for (long p = pointers[row], end = pointers[row + 1]; p < end; p++) {
        const uint index = indices[p];
        if (index < width)
            slot[(long)PLACE(index, width) * TILE] += values[p];
        flaws |= (index >= width) | !IS_FINITE(values[p]) << 1;
    }
    return flaws;
}

__kernel void from_sparse(${sparse.matrix()}, const long rows, const uint width,
                          __global real *restrict tiles, const long stride, __global int *found)
{
    int flaws = 0;
    EACH(tile, CEIL_DIV(rows, TILE)) {
        __global vec *all = (__global vec *)(tiles + tile * stride);
        for (long i = 0; i < (long)width * (TILE / LANES); i++)
            all[i] = (vec)(0);
        for (long row = tile * TILE; row < MIN(rows, (tile + 1) * TILE); row++)
            flaws |= spread(pointers, indices, values, row, width, tiles + SLOT(row));
    }
    if (flaws)
        atomic_or(found, flaws);
}

__kernel void from_dense(__global const real *restrict values, const long rows, const long width,
                         __global real *restrict tiles, const long stride, __global int *found)
{
    int flawed = 0;
    EACH(block, CEIL_DIV(rows, TILE) * (TILE / LANES)) {
        const long row = block * LANES, whole = row + LANES <= rows ? width / LANES * LANES : 0;
        __global const real *from = values + row * width;
        __global real *to = tiles + SLOT(row);
        vec flags = (vec)(0);
        for (long j = 0; j < whole; j += LANES) {
% for i in range(lanes):
            vec x${i} = LOAD(from + ${i} * width + j);
            PREFETCH(from + LANES * (width + j) + ${i} * LANES);
% endfor
${types.transpose("x", lanes)}
% for i in range(lanes):
            *(__global vec *)(to + PLACE(j + ${i}, width) * TILE) = x${i};
            flags = flag(flags, x${i});
% endfor
        }
        flawed |= is_flagged(flags);
        for (long j = whole; j < width; j++)
            for (int i = 0; i < LANES; i++) {
                const real value = row + i < rows ? from[i * width + j] : 0;
                to[PLACE(j, width) * TILE + i] = value;
                flawed |= !IS_FINITE(value);
            }
    }
    if (flawed)
        atomic_or(found, 2);
}

// Copies slots `from` to other slots `to`.
__kernel void move(__global const int *restrict from, __global const int *restrict to, const long moves,
                   const long width, __global real *tiles, const long stride)
{
    EACH(j, width)
        for (long i = 0; i < moves; i++)
            tiles[SLOT(to[i]) + j * TILE] = tiles[SLOT(from[i]) + j * TILE];
}

// Copies the `count` tiles listed in `used` from `source`, to the places from `first` on.
__kernel void collect(__global const real *restrict source, __global const int *restrict used, const long count,
                      const long first, const long width, __global real *restrict tiles, const long stride)
{
    const long size = width * (TILE / LANES);
    EACH(tile, count)
        for (long i = 0; i < size; i++) {
            ((__global vec *)(tiles + (first + tile) * stride))[i] = ((__global const vec *)(source + used[tile] * stride))[i];
        }
}

// Writes the `counts` nonzero values of each of the `slots`, from its place in `starts` on.
__kernel void to_sparse(__global const real *restrict tiles, const long stride, const long rows, const long width,
                        __global const int *restrict slots, __global const int *restrict starts,
                        __global const int *restrict counts,
                        __global int *restrict indices, __global real *restrict values)
{
    EACH(i, rows) {
        __global const real *from = tiles + SLOT(slots[i]);
        for (long j = 0, p = starts[i], end = p + counts[i]; p < end; j++) {
            const real value = from[PLACE(j, width) * TILE];
            indices[p] = j;  // and again if the value is zero, which costs less than a branch
            values[p] = value;
            p += value != 0;
        }
    }
}
