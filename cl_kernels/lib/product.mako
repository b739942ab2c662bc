## What both families of the sparse product share. Line i of C is the sum, over the entries (k, a) of
## A's line i, of a times B's line k. For CSC operands, the host passes the right one as A.
##
## Terms are added in the order they are stored, and never fused, which is how SciPy adds them: the
## same sums then cancel to zero.
<%namespace name="sparse" file="sparse.mako"/>
<%namespace name="group" file="group.mako"/>

<%def name="operands()">${sparse.matrix("a_")}, ${sparse.matrix("b_")}, const long lines, const long length</%def>

## `bias` is null, or has an element for each line of C or, if `bias_along`, for each index.
<%def name="result()">${sparse.matrix("c_", "")}, __global int *restrict kept,
    __global const element *restrict bias, const int bias_along, __global const element *restrict cap\
</%def>

<%def name="declare(family, dtype, clips)">
#pragma OPENCL FP_CONTRACT OFF
${sparse.declare(family)}
${sparse.number(dtype)}

% if clips:
INLINE element clipped(const element x, const element cap) { return x < 0 ? 0 : x > cap ? cap : x; }
#define FINISHED(sum, line, index) clipped((sum) + bias[bias_along ? (index) : (line)], *cap)
% else:
#define FINISHED(sum, line, index) (sum)
% endif

// Counts each line's multiplications.
__kernel void weigh(${operands()}, __global long *restrict work)
{
    EACH(line, lines) {
        long sum = 0;
        for (int p = a_pointers[line]; p < a_pointers[line + 1]; p++)
            sum += b_pointers[a_indices[p] + 1] - b_pointers[a_indices[p]];
        work[line] = sum;
    }
}

// Copies C to D without its zeros. D's pointers are already made.
__kernel void compact(${sparse.matrix("c_")}, ${sparse.matrix("d_", "")}, const long lines,
                      const long entries, __local int *room)
{
% if family == "cpu":
    const long first = count_below(c_pointers, lines, GROUP_FIRST(entries));
    const long last = count_below(c_pointers, lines, GROUP_END(entries));
    // A zero is written too, and then written over: a branch here would be a coin toss.
    for (long i = c_pointers[first], slot = d_pointers[first], end = d_pointers[last]; slot < end; i++) {
        d_indices[slot] = c_indices[i];
        d_values[slot] = c_values[i];
        slot += IS_NONZERO(c_values[i]);
    }
% else:
    for (long line = get_group_id(0); line < lines; line += get_num_groups(0)) {
        long slot = d_pointers[line];
        for (long first = c_pointers[line]; first < c_pointers[line + 1]; first += get_local_size(0)) {
            const long i = first + get_local_id(0);
            const int stays = i < c_pointers[line + 1] && IS_NONZERO(c_values[i]);
${group.scan("int", "room", "stays", "before", "all")}
            if (stays) {
                d_indices[slot + before] = c_indices[i];
                d_values[slot + before] = c_values[i];
            }
            slot += all;
        }
    }
% endif
}
</%def>
