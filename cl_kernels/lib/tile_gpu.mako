## The tiled product under every product of the GPU family.
##
## A work-group of SIDE × SIDE items owns a TILE × TILE block of the result. Each item keeps BLOCK × BLOCK
## sums in registers, in runs of RUN neighbours, so that one load from local memory brings a whole run.
## Both operands pass through local memory in slabs of SLAB along the inner dimension, k. The next slab
## is fetched into registers while the present one is multiplied.
##
## An item fetches from one line of each operand: a row of A and a column of B. So the caller can work
## out its two pointers once, between `lines` and `product`. `tile` is a `GpuTile`.
<%namespace name="types" file="/lib/types.mako"/>
<%! from clnn.runtime.tiles import GpuTile %>

<%def name="declare(tile, dtype)">
#define SIDE ${tile.side}
#define BLOCK ${tile.block}
#define SLAB ${tile.slab}
#define RUN ${tile.run}
#define TILE (SIDE * BLOCK)
#define TILE_GROUP (SIDE * SIDE)
#define TILED __attribute__((reqd_work_group_size(TILE_GROUP, 1, 1)))
#define SHARING (SIDE / BLOCK)  // items that fetch from one line
#define FETCHES (SLAB / SHARING)
#define SLAB_STRIDE (TILE + ${tile.padding})
typedef ${types.attr.real_of(dtype)}${tile.run if tile.run > 1 else ""} Run;
</%def>

## Declares `a_index` and `b_index`, this item's lines for the block at (`top`, `left`) of an `m` × `n`
## result. Past the edge they repeat the last line, so that no fetch needs a check. `a_along_k` and
## `b_along_k` are C conditions: whether that operand's neighbours in memory differ in k.
<%def name="lines(top, left, m, n, a_along_k, b_along_k)">\
    const int item = get_local_id(0);
    const long tile_top = ${top}, tile_left = ${left};
    const int tile_height = MIN(TILE, ${m} - tile_top), tile_width = MIN(TILE, ${n} - tile_left);
% for name, along_k, corner, size in (("a", a_along_k, "tile_top", "tile_height"), ("b", b_along_k, "tile_left", "tile_width")):
    const int ${name}_place = ${along_k} ? item / SHARING : item % TILE;
    const int ${name}_k = ${along_k} ? item % SHARING : item / TILE;
    const long ${name}_index = ${corner} + MIN(${name}_place, ${size} - 1);
% endfor
</%def>

## Multiplies over `length` steps of k, then runs the caller's body for each element inside the result,
## with `i`, `j` and `sum` set. `a` and `b` are C expressions in the int `k`, for the elements of this
## item's lines. Every item of the group must get here.
<%def name="product(tile, length, a, b)">\
<%
    rows, operands = range(tile.block), (("a", a), ("b", b))
    def element(name, r):
        return f"{name}{r // tile.run}" + (f".s{r % tile.run}" if tile.run > 1 else "")
%>\
    __local Run a_slab[SLAB * SLAB_STRIDE / RUN], b_slab[SLAB * SLAB_STRIDE / RUN];
    const int item_row = item / SIDE, item_column = item % SIDE;
    real a_next[FETCHES], b_next[FETCHES];
% for r in rows:
    real ${", ".join(f"sum{r}_{s} = 0" for s in rows)};
% endfor
    // A last slab that is not whole goes first. The others then need no check.
    const int all_steps = ${length}, whole = all_steps - all_steps % SLAB, is_ragged = whole < all_steps;
% for name, value in operands:
    #pragma unroll
    for (int f = 0; f < FETCHES; f++) {
        const int k = is_ragged * whole + ${name}_k + f * SHARING;
        ${name}_next[f] = k < all_steps ? ${value} : 0;
    }
% endfor
    #pragma unroll 1
    for (int next = is_ragged ? 0 : SLAB; next <= whole; next += SLAB) {
% for name, _ in operands:
        #pragma unroll
        for (int f = 0; f < FETCHES; f++)
            ((__local real *)${name}_slab)[(${name}_k + f * SHARING) * SLAB_STRIDE + ${name}_place] = ${name}_next[f];
% endfor
        barrier(CLK_LOCAL_MEM_FENCE);
        if (next < whole) {
% for name, value in operands:
            #pragma unroll
            for (int f = 0; f < FETCHES; f++) {
                const int k = next + ${name}_k + f * SHARING;
                ${name}_next[f] = ${value};
            }
% endfor
        }
        #pragma unroll
        for (int k = 0; k < SLAB; k++) {
% for q in range(tile.block // tile.run):
            const Run a_run${q} = a_slab[k * (SLAB_STRIDE / RUN) + ${q} * SIDE + item_row];
            const Run b_run${q} = b_slab[k * (SLAB_STRIDE / RUN) + ${q} * SIDE + item_column];
% endfor
% for r in rows:
            ${" ".join(f"sum{r}_{s} += {element('a_run', r)} * {element('b_run', s)};" for s in rows)}
% endfor
        }
        barrier(CLK_LOCAL_MEM_FENCE);
    }
    // The rows of sums move up one by one, since a long body that is written out for them all takes many
    // registers. The largest block has a short body, and there it is the moves that would make Intel's spill.
    #pragma unroll ${tile.block if tile.block > 4 else 1}
    for (int r = 0; r < BLOCK; r++) {
        const int down = (r / RUN * SIDE + item_row) * RUN + r % RUN;
        const real row_of_sums[BLOCK] = {${", ".join(f"sum0_{s}" for s in rows)}};
        #pragma unroll
        for (int s = 0; s < BLOCK; s++) {
            const int along = (s / RUN * SIDE + item_column) * RUN + s % RUN;
            if (down < tile_height && along < tile_width) {
                const long i = tile_top + down, j = tile_left + along;
                const real sum = row_of_sums[s];
${caller.body()}
            }
        }
% for r in rows[1:]:
        ${" ".join(f"sum{r - 1}_{s} = sum{r}_{s};" for s in rows)}
% endfor
    }
</%def>
