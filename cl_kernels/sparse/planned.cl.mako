## The numeric pass of a product whose pattern is known. See sparse/product.mako.
##
## `slots` has each term's place within its line of C, so the pass needs no accumulator, search or sort.
## `work` is the running count of terms. A CPU's work-item takes lines with an equal share of them, and a
## GPU's takes one line at a time. Parameters: family, dtype, semiring.
<%namespace name="product" file="/sparse/product.mako"/>
<%namespace name="sparse" file="/sparse/matrix.mako"/>
<%namespace name="phases" file="/lib/phases.mako"/>
${product.declare(family, dtype, False)}
% if family == "cpu":
${sparse.share_start("long")}
#define OWN_LINES(line, part, parts) \
    for (long line = share_start(work, lines, part, parts), last_line = share_start(work, lines, part + 1, parts); \
         line < last_line; line++)
% else:
#define OWN_LINES(line, part, parts) EACH(line, lines)
% endif

<%def name="pattern()">\
__global const int *restrict a_pointers, __global const int *restrict a_indices, __global const int *restrict b_pointers,
    __global const int *restrict c_pointers, __global const int *restrict c_indices,
    __global const long *restrict work, const long lines\
</%def>

<%def name="values()">\
__global const ushort *restrict slots, __global const element *restrict a_values,
    __global const element *restrict b_values, __global element *restrict c_values\
</%def>
#define PATTERN a_pointers, a_indices, b_pointers, c_pointers, c_indices, work, lines

__kernel void find_slots(${pattern()}, __global const int *restrict b_indices, __global ushort *restrict slots)
{
    OWN_LINES(line, get_group_id(0), get_num_groups(0))
        for (long p = a_pointers[line], term = work[line], first = c_pointers[line]; p < a_pointers[line + 1]; p++)
            for (long q = b_pointers[a_indices[p]]; q < b_pointers[a_indices[p] + 1]; q++)
                slots[term++] = count_below(c_indices + first, c_pointers[line + 1] - first, b_indices[q]);
}

// Puts an operand's values in the order of the plan's own form of it.
__kernel void arrange(__global const element *restrict given, __global const int *restrict order, const long entries,
                      __global element *restrict values)
{
    EACH(i, entries)
        values[i] = given[order[i]];
}

// Fills a part of C. It also copies C's indices, if there is a `copy`.
INLINE void fill_lines(${pattern()}, ${values()}, __global int *restrict copy, const long part, const long parts)
{
    long cleared = -1;
    OWN_LINES(line, part, parts) {
% if family == "cpu":
        if (c_pointers[line + 1] > cleared) {  // Many short lines are cleared at once, in vectors.
            const long first = MAX(cleared, c_pointers[line]);
            cleared = MIN(c_pointers[line + 1] + 512l, c_pointers[last_line]);
% else:
        {
            const long first = c_pointers[line];
            cleared = c_pointers[line + 1];
% endif
            for (long i = first; i < cleared; i++)
                c_values[i] = ZERO;
            for (long i = first; copy && i < cleared; i++)
                copy[i] = c_indices[i];
        }
        __global element *sums = c_values + c_pointers[line];
        __global const ushort *slot = slots + work[line];
        for (long p = a_pointers[line], a_end = a_pointers[line + 1]; p < a_end; p++) {
            const element a = a_values[p];
            __global const element *b = b_values + b_pointers[a_indices[p]], *end = b_values + b_pointers[a_indices[p] + 1];
            #pragma unroll 1
            for (; b + 4 <= end; b += 4, slot += 4) {
% for i in range(4):
                sums[slot[${i}]] = MAD(sums[slot[${i}]], a, b[${i}]);
% endfor
            }
            #pragma unroll 1
            for (; b < end; b++, slot++)
                sums[*slot] = MAD(sums[*slot], a, *b);
        }
    }
}

__kernel void fill(${pattern()}, ${values()})
{
    fill_lines(PATTERN, slots, a_values, b_values, c_values, 0, get_group_id(0), get_num_groups(0));
}
% if family == "cpu":

${phases.declare()}
#define OWN(i, n) for (long i = SHARE(n, part, parts), i##_end = SHARE(n, part + 1, parts); i < i##_end; i++)

// A whole call in two phases. The first arranges B's values in `b_values` if there is an `order`, and compares
// the patterns: `known` has the pointers and indices of A and of B end to end, with these `sizes`. Unless it sets
// `differs`, the second fills C, in shares that `differs[1]` counts.
__kernel void multiply(${pattern()}, __global const ushort *slots, __global const element *a_values,
                       __global element *b_values, __global element *c_values, __global int *copy, __global const element *given,
                       __global const int *order, __global const int *known, __global const long *sizes,
                       ${", ".join(f"__global const int *seen{i}" for i in range(4))},
                       __global int *differs, ${phases.arguments()})
{
<%phases:each>
        if (phase == 0) {
            int difference = 0;
% for i in range(4):
            if (seen${i})
                OWN(i, sizes[${i}])
                    difference |= seen${i}[i] ^ known[${"".join(f"sizes[{j}] + " for j in range(i))}i];
% endfor
            if (difference)
                differs[0] = 1;
            #pragma clang loop vectorize(disable) unroll_count(4)
            OWN(i, order ? sizes[3] : 0)
                b_values[i] = given[order[i]];
        } else if (!differs[0]) {
            for (int share; (share = atomic_inc(differs + 1)) < 8 * parts - 7;)
                fill_lines(PATTERN, slots, a_values, order ? b_values : given, c_values, copy, share, 8 * parts - 7);
        }
</%phases:each>
}
% endif
