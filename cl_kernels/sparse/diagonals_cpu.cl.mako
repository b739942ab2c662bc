## A CSR matrix times a vector for CPUs, by way of its diagonals. A work-item is a thread, and takes whole slices.
##
## A slice is LANES rows. If its entries lie on few diagonals, it is also kept as those: `d_pointers` says which
## are its own. Each has the column of its first row's place, a bit for each row that has an entry there, and a
## vec of values. A product then loads the vector's elements side by side, and reads no index for each entry.
## Parameters: dtype, lanes.
<%namespace name="sparse" file="/sparse/matrix.mako"/>
<%namespace name="types" file="/lib/types.mako"/>
${types.declare(dtype, lanes)}
${sparse.declare("cpu", basics=False)}
${sparse.number(dtype)}
${sparse.share_start("int")}
<% whole = "long" if dtype == "float64" else "int" %>
#define LANE_BITS ((${whole}${lanes})(${", ".join(str(1 << i) for i in range(lanes))}))

<%def name="diagonals(const)">\
__global const int *restrict d_pointers, __global ${const} int *restrict columns, __global ${const} ushort *restrict present,
    __global ${const} real *restrict d_values\
</%def>

// Writes each slice's diagonals. Without `columns` it only counts them, as 0 if over a third of their places
// would be empty, if one would leave the matrix, or if a row's indices do not rise.
__kernel void find_diagonals(${sparse.matrix()}, const long lines, const long length, __global int *counts, ${diagonals("")})
{
    EACH(slice, CEIL_DIV(lines, LANES)) {
        const long first = slice * LANES;
        const int is_whole = first + LANES <= lines && (!columns || counts[slice]);
        const long most = is_whole ? (pointers[first + LANES] - pointers[first]) * 3l / (2 * LANES) : 0;
        long count = 0, before = LONG_MIN;
        int next[LANES];
        for (int i = 0; most && i < LANES; i++)
            next[i] = pointers[first + i];
        for (; most; count++) {
            long column = LONG_MAX;
            #pragma unroll 1
            for (int i = 0; i < LANES; i++)
                column = next[i] < pointers[first + i + 1] ? MIN(column, (long)indices[next[i]] - i) : column;
            if (column == LONG_MAX)
                break;
            if (count == most || column <= before || column < 0 || column + LANES > length) {
                count = 0;
                break;
            }
            int bits = 0;
            #pragma unroll 1
            for (int i = 0; i < LANES; i++) {
                const int has = next[i] < pointers[first + i + 1] && indices[next[i]] - i == column;
                if (columns)
                    d_values[(d_pointers[slice] + count) * LANES + i] = has ? values[next[i]] : 0;
                bits |= has << i;
                next[i] += has;
            }
            if (columns)
                columns[d_pointers[slice] + count] = column, present[d_pointers[slice] + count] = bits;
            before = column;
        }
        counts[slice] = count;
    }
}

__kernel void gather(${sparse.matrix()}, const long lines, ${diagonals("const")},
                     __global const real *restrict b, __global real *restrict c)
{
    const long end = CEIL_DIV(share_start(pointers, lines, get_group_id(0) + 1, get_num_groups(0)), LANES);
    for (long slice = CEIL_DIV(share_start(pointers, lines, get_group_id(0), get_num_groups(0)), LANES); slice < end; slice++) {
        const long first = d_pointers[slice], last = d_pointers[slice + 1];
        if (first < last) {
            vec sum = (vec)(0);
            #pragma unroll 1
            for (long d = first; d < last; d++) {
                // An empty place must not meet an element that is not finite.
                const vec x = (LANE_BITS & (${whole})present[d]) != 0 ? LOAD(b + columns[d]) : (vec)(0);
                PREFETCH(d_values + (d + 32) * LANES);
                sum += LOAD(d_values + d * LANES) * x;
            }
            STORE(sum, c + slice * LANES);
            continue;
        }
        for (long line = slice * LANES; line < MIN(lines, (slice + 1) * LANES); line++) {
            real sum = 0;
            #pragma unroll 1
            for (long p = pointers[line]; p < pointers[line + 1]; p++)
                sum += values[p] * b[indices[p]];
            c[line] = sum;
        }
    }
}
