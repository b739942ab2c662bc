## Sparse × sparse at the places of a mask, for CPUs. See masked.cl.mako and product_cpu.mako.
##
## A thread marks a line's places in its `room` / 64 words of marks, which arrive zeroed, and notes their slots.
## It then goes through the terms, or where a line of B is much the longer, searches that for each place.
## If lines are too long to have `marks`, it searches the mask's line for each term. B is in order.
## Parameters: dtype, marks, semiring.
<%namespace name="cpu" file="/sparse/product_cpu.mako"/>
${cpu.declare(dtype, False)}
typedef uchar truth;
#define ADD_TERM(slot) (c_values[slot] = MAD(c_values[slot], a, b_values[q])${", stays && (stays[slot] = 1)" if semiring else ""})
#define SEARCH_COST 16  // terms that can be tested in the time of one search

__kernel void masked(${cpu.arguments()}, __global const int *restrict c_pointers, __global const int *restrict c_indices,
                     __global element *restrict c_values, const long room, __global ulong *restrict all_marks,
                     __global int *restrict all_slots, __global truth *restrict stays)
{
    __global ulong *restrict marks = all_marks + get_group_id(0) * (room / 64);
    __global int *restrict slots = all_slots + get_group_id(0) * room;
    EACH_LINE(line) {
        const long first = c_pointers[line], end = c_pointers[line + 1];
        if (first == end)
            continue;
        #pragma clang loop vectorize(disable) unroll(disable)
        for (long slot = end - 1; slot >= first; slot--) {
% if marks:
            const uint index = c_indices[slot];
            marks[index / 64] |= 1ul << index % 64;
            slots[index] = slot;
% endif
            c_values[slot] = ZERO;
        }
        const uint last = c_indices[end - 1];
        for (long p = a_pointers[line], a_end = a_pointers[line + 1]; p < a_end; p++) {
            PREFETCH(b_pointers + a_indices[MIN(p + 16, a_last)]);
            PREFETCH(b_indices + b_pointers[a_indices[MIN(p + 8, a_last)]]);
            const element a = a_values[p];
            long q = b_pointers[a_indices[p]];
            const long b_end = b_pointers[a_indices[p] + 1];
            if (b_end - q > ${"SEARCH_COST" if marks else 1} * (end - first)) {
                for (long slot = first; slot < end; slot++)
                    for (q += count_below(b_indices + q, b_end - q, c_indices[slot]); q < b_end && b_indices[q] == c_indices[slot]; q++)
                        ADD_TERM(slot);
                continue;
            }
            #pragma unroll 1
            for (uint index; q < b_end && (index = b_indices[q]) <= last; q++) {
% if marks:
                if (marks[index / 64] >> index % 64 & 1)
                    ADD_TERM(slots[index]);
% else:
                const long slot = first + count_below(c_indices + first, end - first, index);
                if (c_indices[slot] == index)
                    ADD_TERM(slot);
% endif
            }
        }
% if marks:
        #pragma unroll 1
        for (long slot = first; slot < end; slot++)
            marks[(uint)c_indices[slot] / 64] = 0;
% endif
    }
}
