## C = A · B for GPUs. A work-group owns one tile of C (lib/tile_gpu.mako).
##
## A and B have any strides, in elements; C is row-major. Parameters: dtype, tile, and for each
## operand whether its smaller stride runs along the inner dimension.
<%namespace name="types" file="lib/types.mako"/>
<%namespace name="tiles" file="lib/tile_gpu.mako"/>
${types.declare(dtype)}
${tiles.declare(tile)}

__kernel void matmul(
    __global const real *a, const long a_offset, const long a_row_stride, const long a_column_stride,
    __global const real *b, const long b_offset, const long b_row_stride, const long b_column_stride,
    __global real *c, const long m, const long n, const long depth)
{
    const long across = CEIL_DIV(n, TILE);
    const long top = get_group_id(0) / across * TILE, left = get_group_id(0) % across * TILE;
<%tiles:product top="top" left="left" m="m" n="n" first="0" last="depth"
    a="a[a_offset + i * a_row_stride + k * a_column_stride]" a_along_k="${int(a_along_k)}"
    b="b[b_offset + k * b_row_stride + j * b_column_stride]" b_along_k="${int(b_along_k)}">
                c[i * n + j] = sum;
</%tiles:product>
}
