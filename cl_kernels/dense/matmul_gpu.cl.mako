## C = A · B for GPUs. A work-group owns one tile of C (lib/tile_gpu.mako), for one cut of the inner
## dimension (dense/cuts.mako).
##
## Parameters: dtype, tile, and for each operand whether its smaller stride runs along that dimension.
<%namespace name="types" file="/lib/types.mako"/>
<%namespace name="tiles" file="/lib/tile_gpu.mako"/>
<%namespace name="cuts" file="/dense/cuts.mako"/>
${types.declare(dtype)}
${tiles.declare(tile, dtype)}

__kernel SLICEABLE TILED void matmul(${cuts.operands()})
{
    const uint across = CEIL_DIV(n, TILE), blocks = CEIL_DIV(m, TILE) * across;
${cuts.take("GROUP_NUMBER", "blocks")}
${tiles.lines("block / across * TILE", "block % across * TILE", "m", "n", int(a_along_k), int(b_along_k))}
    __global const real *a_line = a + a_offset + a_index * a_row_stride + first * a_column_stride;
    __global const real *b_line = b + b_offset + b_index * b_column_stride + first * b_row_stride;
<%tiles:product tile="${tile}" length="last - first" a="a_line[k * a_column_stride]" b="b_line[k * b_row_stride]">
                part[i * n + j] = sum;
</%tiles:product>
}

${cuts.add_kernel("gpu")}
