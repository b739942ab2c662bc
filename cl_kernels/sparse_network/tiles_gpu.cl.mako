## Samples into dense tiles (sparse_network/layers.mako) and out again, and the dropping of dead ones, for GPUs.
##
## The living samples are in the first status[LIVING] slots, and `rows` numbers each. The host never waits to
## learn that count, so a grid is fixed, and its items share whatever work there is. Neighbouring items take
## neighbouring slots, and one `span` of their neurons.
##
## `found` gains 1 for an index out of range, and 2 for a value that is not finite. Parameters: dtype, tile.
<%namespace name="layers" file="/sparse_network/layers.mako"/>
<%namespace name="sparse" file="/sparse/matrix.mako"/>
<%namespace name="group" file="/lib/group.mako"/>
${layers.declare(dtype, 1, tile)}
${layers.status()}
${sparse.declare("gpu", basics=False)}
typedef real element;

// Adds the rows of a CSR matrix to cleared tiles. A team takes a row. If its indices do not rise, some may
// be equal, and one item takes them all.
__kernel void from_sparse(${sparse.matrix()}, const long rows, const uint width, const int team,
                          __global real *restrict tiles, const long stride, __global int *found, __local int *room)
{
    const int own = get_local_id(0) / team, member = get_local_id(0) % team;
    const long row = get_global_id(0) / team, first = row < rows ? pointers[row] : 0, end = row < rows ? pointers[row + 1] : 0;
    if (member == 0)
        room[own] = 0;
    barrier(CLK_LOCAL_MEM_FENCE);
    for (long p = first + 1 + member; p < end; p += team)
        if (indices[p - 1] >= indices[p])
            atomic_or(room + own, 1);
    barrier(CLK_LOCAL_MEM_FENCE);
    const int takers = room[own] ? 1 : team;
    int flaws = 0;
    for (long p = member < takers ? first + member : end; p < end; p += takers) {
        const uint index = indices[p];
        if (index < width)
            tiles[SLOT(row) + (long)PLACE(index, width) * TILE] += values[p];
        flaws |= (index >= width) | !IS_FINITE(values[p]) << 1;
    }
    if (flaws)
        atomic_or(found, flaws);
}

// An item moves 32 bytes of a row, which is all that a fetch from memory brings.
__kernel void from_dense(__global const real *restrict values, const long rows, const long width,
                         __global real *restrict tiles, const long stride, __global int *found)
{
    const long run = 32 / sizeof(real), runs = CEIL_DIV(width, run);
    int flawed = 0;
    EACH(i, CEIL_DIV(rows, TILE) * TILE * runs) {
        const long row = i / TILE / runs * TILE + i % TILE, first = i / TILE % runs * run;
        for (long j = first; j < MIN(first + run, width); j++) {
            const real value = row < rows ? values[row * width + j] : 0;
            tiles[SLOT(row) + PLACE(j, width) * TILE] = value;
            flawed |= !IS_FINITE(value);
        }
    }
    if (flawed)
        atomic_or(found, 2);
}

// Adds each slot's nonzero values to `counts`, and gives those of each span as [span][capacity].
__kernel void count(__global const real *restrict tiles, const long stride, const long width, const long span,
                    const long capacity, __global const int *status, __global int *counts, __global int *span_counts)
{
    const long living = status[LIVING];
    EACH(i, living * CEIL_DIV(width, span)) {
        const long slot = i % living, part = i / living;
        int nonzeros = 0;
        for (long j = part * span; j < MIN((part + 1) * span, width); j++)
            nonzeros += tiles[SLOT(slot) + j * TILE] != 0;
        span_counts[part * capacity + slot] = nonzeros;
        if (nonzeros)
            atomic_add(counts + slot, nonzeros);
    }
}

// One work-group pairs the living slots at the end with the dead ones before them, and clears the `counts`.
__kernel void sift(__global int *status, __global int *counts, __global int *from, __global int *to, __local int *room)
{
    const int before_now = status[LIVING], item = get_local_id(0);
    const int first = SHARE(before_now, item, get_local_size(0)), end = SHARE(before_now, item + 1, get_local_size(0));
    int own = 0;
    for (int slot = first; slot < end; slot++)
        own += counts[slot] > 0;
    barrier(CLK_GLOBAL_MEM_FENCE);
${group.scan("int", "room", "own", "before", "living")}
    for (int slot = first, ahead = before; slot < end; slot++) {
        if (slot == living)
            status[MOVES] = living - ahead;
        if (slot < living && !counts[slot])
            to[slot - ahead] = slot;
        if (slot >= living && counts[slot])
            from[living - 1 - ahead] = slot;
        ahead += counts[slot] > 0;
        counts[slot] = 0;
    }
    if (item == 0) {
        status[LIVING] = living;
        if (living == before_now)
            status[MOVES] = 0;
    }
}

__kernel void move(__global const int *restrict from, __global const int *restrict to, __global const int *status,
                   const long width, __global real *tiles, const long stride, __global int *rows)
{
    const long moves = status[MOVES];
    EACH(i, moves * width) {
        tiles[SLOT(to[i % moves]) + i / moves * TILE] = tiles[SLOT(from[i % moves]) + i / moves * TILE];
        if (i < moves)
            rows[to[i]] = rows[from[i]];
    }
}

// Writes the nonzero values of each of the `slots`, from its place in `starts` on.
__kernel void to_sparse(__global const real *restrict tiles, const long stride, const long rows, const long width,
                        const long span, const long capacity, __global const int *restrict span_counts,
                        __global const int *restrict slots, __global const int *restrict starts,
                        __global int *restrict indices, __global real *restrict values)
{
    EACH(i, rows * CEIL_DIV(width, span)) {
        const long slot = slots[i % rows], part = i / rows;
        long p = starts[i % rows];
        for (long earlier = 0; earlier < part; earlier++)
            p += span_counts[earlier * capacity + slot];
        for (long j = part * span, end = p + span_counts[part * capacity + slot]; p < end; j++) {
            const real value = tiles[SLOT(slot) + PLACE(j, width) * TILE];
            if (value != 0) {
                indices[p] = j;
                values[p++] = value;
            }
        }
    }
}
