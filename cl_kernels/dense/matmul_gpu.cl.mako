## C = A · B for GPUs. A work-group owns one tile of C (lib/tile_gpu.mako), for one cut of the inner
## dimension (dense/cuts.mako).
##
## Parameters: dtype, tile, and for each operand whether its smaller stride runs along that dimension.
<%namespace name="types" file="/lib/types.mako"/>
<%namespace name="tiles" file="/lib/tile_gpu.mako"/>
<%namespace name="cuts" file="/dense/cuts.mako"/>
${types.declare(dtype)}
${tiles.declare(tile)}

__kernel void matmul(${cuts.operands()})
{
    const long across = CEIL_DIV(n, TILE);
${cuts.take("get_group_id(0)", "CEIL_DIV(m, TILE) * across")}
    const long top = block / across * TILE, left = block % across * TILE;
<%tiles:product top="top" left="left" m="m" n="n" first="first" last="last"
    a="a[a_offset + i * a_row_stride + k * a_column_stride]" a_along_k="${int(a_along_k)}"
    b="b[b_offset + k * b_row_stride + j * b_column_stride]" b_along_k="${int(b_along_k)}">
                part[i * n + j] = sum;
</%tiles:product>
}

${cuts.add_kernel("gpu")}
