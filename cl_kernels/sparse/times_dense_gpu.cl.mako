## C = A · B for GPUs, with A in CSR and B and C dense, row-major and `width` wide.
##
## `across` neighbouring work-items take neighbouring columns, `block` each, so that they read a row of
## B together. Where that leaves a row of A too few items, `along` such teams share its entries, and
## their sums are added in `room`. Both are powers of two. An index out of range sets `found`.
## Parameters: dtype, block.
<%namespace name="sparse" file="/sparse/matrix.mako"/>
${sparse.declare("gpu")}
${sparse.number(dtype)}

__kernel void gather(${sparse.matrix()}, const long lines, const uint length,
                     __global const element *restrict b, __global element *restrict c, const long width,
                     const int across, const int along, __local element *room, __global int *found)
{
    const int item = get_local_id(0), share = item / across % along;
    const long strips = CEIL_DIV(width, across * ${block}), task = get_global_id(0) / (across * along);
    const long line = task / strips, column = task % strips * across * ${block} + item % across;
    const long end = line < lines ? pointers[line + 1] : 0;
% for v in range(block):
    const long j${v} = column + ${v} * across;
    element sum${v} = ZERO;
% endfor
    int stray = 0;
    for (long p = line < lines ? (long)pointers[line] + share : 0; p < end; p += along) {
        const uint index = indices[p];
        const element a = values[p];
        stray |= index >= length;
        __global const element *row = b + (index < length ? index : 0) * width;
% for v in range(block):
        sum${v} = MAD(sum${v}, a, row[MIN(j${v}, width - 1)]);
% endfor
    }
    if (stray)
        atomic_or(found, 1);
% for v in range(block):
    for (int reach = along / 2; reach > 0; reach /= 2) {
        barrier(CLK_LOCAL_MEM_FENCE);
        room[item] = sum${v};
        barrier(CLK_LOCAL_MEM_FENCE);
        if (share < reach)
            sum${v} = ADD(sum${v}, room[item + reach * across]);
    }
    if (line < lines && share == 0 && j${v} < width)
        c[line * width + j${v}] = sum${v};
% endfor
}
