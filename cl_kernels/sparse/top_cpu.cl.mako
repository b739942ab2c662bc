## The largest entries of each line of sparse × sparse, or those above a threshold, for CPUs. See top.mako and product_cpu.mako.
##
## A thread has `room` sums, which arrive zeroed. It adds a line's terms with no other work, and then finds
## the sums again: by going through them all if the terms were many, and else through the terms.
## Parameter: dtype.
<%namespace name="cpu" file="/sparse/product_cpu.mako"/>
<%namespace name="sparse" file="/sparse/matrix.mako"/>
<%namespace name="top" file="/sparse/top.mako"/>
${cpu.declare(dtype, False)}
${top.declare(dtype)}
#define BLOCK 32  // sums that are compared together with the least that is kept so far

OUTLINE void add_line(__global element *restrict sums, const element a, __global const uint *restrict indices,
                      __global const element *restrict values, const long count)
{
    #pragma clang loop vectorize(disable) unroll_count(4)
    for (long q = 0; q < count; q++)
        sums[indices[q]] = MAD(sums[indices[q]], a, values[q]);
}

<%def name="add_terms()">\
            for (long p = a_pointers[line]; p < a_pointers[line + 1]; p++) {
                const long ahead = b_pointers[a_indices[MIN(p + 4, a_last)]], q = b_pointers[a_indices[p]];
                PREFETCH(b_pointers + a_indices[MIN(p + 8, a_last)]);
                PREFETCH(b_indices + ahead);
                PREFETCH(b_values + ahead);
                add_line(sums, a_values[p], (__global const uint *)b_indices + q, b_values + q, b_pointers[a_indices[p] + 1] - q);
            }
</%def>

__kernel void top(${cpu.arguments()}, ${sparse.matrix("c_", "")}, const long room, __global element *all_sums)
{
    __global element *sums = all_sums + get_group_id(0) * room;
    EACH_LINE(line) {
<%top:line line="line">\
${add_terms()}
            if (work[line + 1] - work[line] < length / 4) {
<%cpu:each_term fetch="">\
                OFFER(sums[index], index);
                sums[index] = ZERO;
</%cpu:each_term>
            } else {
                for (long first = 0; first < length; first += BLOCK) {
                    const element least = found < slots ? ZERO : best[0];
                    int matters = found < slots;
                    for (int i = 0; i < BLOCK; i++)
                        matters |= !(${"sums[first + i] <= least" if dtype.startswith("float") else "!IS_ABOVE(sums[first + i], least)"});
                    #pragma unroll 1
                    for (int i = 0; matters && i < BLOCK; i++)
                        OFFER(sums[first + i], first + i);
                    for (int i = 0; i < BLOCK; i++)
                        sums[first + i] = ZERO;
                }
            }
</%top:line>
    }
}

// Counts each line's entries above the `threshold`, and writes them. With a `cursor`, a line takes the next free
// slots, while the `capacity` lasts, and its pointer says where. A thread first lists them in its `room`.
__kernel void above(${cpu.arguments()}, ${sparse.matrix("c_", "")}, const long room, __global element *all_sums,
                    __global element *all_found, __global int *all_places, __global const element *threshold,
                    __global int *counts, __global int *cursor, const int capacity)
{
    __global element *sums = all_sums + get_group_id(0) * room, *found = all_found + get_group_id(0) * room;
    __global int *places = all_places + get_group_id(0) * room;
    const element least = *threshold;
#define PASSES(sum) (${"(sum) > least" if dtype.startswith("float") else "IS_ABOVE(sum, least)"})
#define TAKE(index) if (PASSES(sums[index]) && IS_NONZERO(sums[index])) places[count] = index, found[count++] = sums[index]
    EACH_LINE(line) {
        int count = 0;
${add_terms()}
        if (work[line + 1] - work[line] < length / 4) {
<%cpu:each_term fetch="">\
                TAKE(index);
                sums[index] = ZERO;
</%cpu:each_term>
            sort_by_index(found, places, count);
        } else {
            for (long first = 0; first < length; first += BLOCK) {
                int matters = 0;
                for (int i = 0; i < BLOCK; i++)
                    matters |= PASSES(sums[first + i]);
                #pragma unroll 1
                for (int i = 0; matters && i < BLOCK; i++)
                    TAKE(first + i);
                for (int i = 0; i < BLOCK; i++)
                    sums[first + i] = ZERO;
            }
        }
        counts[line] = count;
        if (cursor && (*cursor > capacity || count > capacity
                       || (c_pointers[line] = atomic_add(cursor, count)) > capacity - count))
            continue;
        for (long i = 0, slot = c_pointers[line]; i < count; i++)
            c_indices[slot + i] = places[i], c_values[slot + i] = found[i];
    }
}

// Copies lines that lie anywhere in C to D, whose pointers are made.
__kernel void collect(${sparse.matrix("c_")}, ${sparse.matrix("d_", "")}, const long lines)
{
    EACH(line, lines)
        for (long slot = d_pointers[line], i = c_pointers[line]; slot < d_pointers[line + 1]; slot++, i++)
            d_indices[slot] = c_indices[i], d_values[slot] = c_values[i];
}
