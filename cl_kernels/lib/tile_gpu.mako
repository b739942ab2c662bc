## The tiled product under every product of the GPU family.
##
## A work-group of SIDE × SIDE items owns a TILE × TILE block of the result. Each item keeps
## BLOCK × BLOCK sums in registers, SIDE apart, so that neighbouring items read neighbouring words
## of local memory and write neighbouring words of the result. Both operands pass through local
## memory in slabs of SLAB along the inner dimension; the next slab is fetched into registers while
## the present one is multiplied.
##
## `tile` is an runtime.tiles.GpuTile.

<%def name="declare(tile)">
#define SIDE ${tile.side}
#define BLOCK ${tile.block}
#define SLAB ${tile.slab}
#define TILE (SIDE * BLOCK)
#define GROUP (SIDE * SIDE)
#define FETCHES (TILE * SLAB / GROUP)
## The padding spreads a column of the slab over the banks.
#define SLAB_STRIDE (TILE + ${tile.padding})
</%def>

<%def name="_place(along_k)">\
            const int place = item + f * GROUP;
            const int slab_k = ${along_k} ? place % SLAB : place / TILE;
            const int slab_i = ${along_k} ? place / SLAB : place % TILE;
</%def>

## Multiplies the block at (`top`, `left`) of an `m` × `n` result, over k from `first` to `last`,
## then runs the caller's body for each element inside the result, with `i`, `j` and `sum` set.
## `a` is a C expression in i and k, and `b` one in k and j. `a_along_k` and `b_along_k` are C
## conditions: whether that operand's neighbours in memory differ in k. Fetches follow them, and
## so coalesce. Every item of the group must get here.
<%def name="product(top, left, m, n, first, last, a, a_along_k, b, b_along_k)">\
    __local real a_slab[SLAB * SLAB_STRIDE], b_slab[SLAB * SLAB_STRIDE];
    const int item = get_local_id(0), item_row = item / SIDE, item_column = item % SIDE;
    real sums[BLOCK][BLOCK], a_next[FETCHES], b_next[FETCHES];
    #pragma unroll
    for (int r = 0; r < BLOCK; r++)
        #pragma unroll
        for (int s = 0; s < BLOCK; s++)
            sums[r][s] = 0;
${_fetch(top, left, m, n, first, last, a, a_along_k, b, b_along_k)}
    for (long slab_first = ${first}; slab_first < ${last}; slab_first += SLAB) {
% for name, along_k in (("a", a_along_k), ("b", b_along_k)):
        #pragma unroll
        for (int f = 0; f < FETCHES; f++) {
${_place(along_k)}
            ${name}_slab[slab_k * SLAB_STRIDE + slab_i] = ${name}_next[f];
        }
% endfor
        barrier(CLK_LOCAL_MEM_FENCE);
${_fetch(top, left, m, n, "slab_first + SLAB", last, a, a_along_k, b, b_along_k)}
        for (int k = 0; k < SLAB; k++) {
            real b_values[BLOCK];
            #pragma unroll
            for (int s = 0; s < BLOCK; s++)
                b_values[s] = b_slab[k * SLAB_STRIDE + item_column + s * SIDE];
            #pragma unroll
            for (int r = 0; r < BLOCK; r++) {
                const real a_value = a_slab[k * SLAB_STRIDE + item_row + r * SIDE];
                #pragma unroll
                for (int s = 0; s < BLOCK; s++)
                    sums[r][s] = a_value * b_values[s] + sums[r][s];
            }
        }
        barrier(CLK_LOCAL_MEM_FENCE);
    }
    #pragma unroll
    for (int r = 0; r < BLOCK; r++)
        #pragma unroll
        for (int s = 0; s < BLOCK; s++) {
            const long i = ${top} + item_row + r * SIDE, j = ${left} + item_column + s * SIDE;
            if (i < ${m} && j < ${n}) {
                const real sum = sums[r][s];
${caller.body()}
            }
        }
</%def>

<%def name="_fetch(top, left, m, n, first, last, a, a_along_k, b, b_along_k)">\
% for name, value, along_k, index, corner, limit in (("a", a, a_along_k, "i", top, m), ("b", b, b_along_k, "j", left, n)):
        #pragma unroll
        for (int f = 0; f < FETCHES; f++) {
${_place(along_k)}
            const long k = ${first} + slab_k, ${index} = ${corner} + slab_i;
            ${name}_next[f] = k < ${last} && ${index} < ${limit} ? ${value} : 0;
        }
% endfor
</%def>
