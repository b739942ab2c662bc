## Dense × dense at the places of a mask, for CPUs, in floats. The layout is that of masked.cl.mako.
## A work-item is a thread with a run of the places, which it takes LANES at a time. Parameters: dtype, lanes.
<%namespace name="types" file="/lib/types.mako"/>
<%namespace name="sparse" file="/sparse/matrix.mako"/>
<%namespace name="products" file="/lib/dots.mako"/>
${types.declare(dtype, lanes)}
${sparse.declare("cpu", basics=False)}
${products.declare(lanes)}

__kernel void masked(__global const real *restrict a_values, __global const real *restrict b_values, const long lines,
                     const long depth, __global const int *c_pointers, __global const int *c_indices,
                     __global real *restrict c_values, const long first, const long count)
{
    const long whole = depth / LANES * LANES, end = first + GROUP_END(count);
    for (long place = first + GROUP_FIRST(count), line = LINE_OF(c_pointers, lines, place); place < end;) {
        while (c_pointers[line + 1] <= place)
            line++;
        const long taken = MIN(LANES, MIN(c_pointers[line + 1], end) - place);
        __global const real *a = a_values + line * depth;
        long offsets[LANES];
        for (int i = 0; i < LANES; i++)
            offsets[i] = c_indices[place + MIN(i, taken - 1)] * depth;
        union { vec all; real each[LANES]; } sums = {dots(a, 0, b_values, 0, offsets, 1, whole)};
        #pragma unroll 1
        for (int i = 0; i < taken; i++, place++) {
            #pragma unroll 1
            for (long k = whole; k < depth; k++)
                sums.each[i] += a[k] * b_values[offsets[i] + k];
            c_values[place] = place == c_pointers[line] || c_indices[place - 1] != c_indices[place] ? sums.each[i] : 0;
        }
    }
}
