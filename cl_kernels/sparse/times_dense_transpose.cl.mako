## Transposes a dense row-major matrix. A work-group takes squares of SIDE × SIDE; on a GPU they pass
## through local memory, so that neighbours both read and write together. Parameters: family, dtype.
<%namespace name="sparse" file="/sparse/matrix.mako"/>
${sparse.declare(family)}
${sparse.opaque(dtype)}
#define SIDE 16

__kernel void transpose(__global const element *restrict source, const long rows, const long columns,
                        __global element *restrict target)
{
% if family == "gpu":
    __local element square[SIDE][SIDE + 1];
% endif
    const long down = CEIL_DIV(rows, SIDE), squares = down * CEIL_DIV(columns, SIDE);
    for (long s = GROUP_FIRST(squares), end = GROUP_END(squares); s < end; s++) {
        const long top = s % down * SIDE, left = s / down * SIDE;
        const int height = MIN(SIDE, rows - top), width = MIN(SIDE, columns - left);
% if family == "cpu":
        for (int i = 0; i < height; i++)
            PREFETCH(source + (top + i) * columns + left + 2 * SIDE);
        for (int j = 0; j < width; j++)
            for (int i = 0; i < height; i++)
                target[(left + j) * rows + top + i] = source[(top + i) * columns + left + j];
% else:
        barrier(CLK_LOCAL_MEM_FENCE);
        for (int e = get_local_id(0); e < SIDE * SIDE; e += get_local_size(0))
            if (e / SIDE < height && e % SIDE < width)
                square[e / SIDE][e % SIDE] = source[(top + e / SIDE) * columns + left + e % SIDE];
        barrier(CLK_LOCAL_MEM_FENCE);
        for (int e = get_local_id(0); e < SIDE * SIDE; e += get_local_size(0))
            if (e % SIDE < height && e / SIDE < width)
                target[(left + e / SIDE) * rows + top + e % SIDE] = square[e % SIDE][e / SIDE];
% endif
    }
}
