## Sparse transpose for GPUs: the slides' count, scan and place, on one digit of the index at a time,
## lowest first. A histogram then has DIGITS counters, however many columns there are.
##
## A work-group owns an equal share of the entries. `slots` is [digit][group]. Each pass moves an
## entry's key and number; `finish` fetches its line and value. Parameters: dtype, bits.
<%namespace name="sparse" file="/sparse/matrix.mako"/>
${sparse.declare("gpu")}
${sparse.opaque(dtype)}
#define DIGITS (1 << ${bits})
#define DIGIT(key) ((key) >> shift & (DIGITS - 1))
#define EACH_DIGIT(d) for (int d = get_local_id(0); d < DIGITS; d += get_local_size(0))

__kernel void count(__global const int *keys, const long entries, const int shift, __global int *counts)
{
    __local int histogram[DIGITS];
    EACH_DIGIT(d)
        histogram[d] = 0;
    barrier(CLK_LOCAL_MEM_FENCE);
    const long end = GROUP_END(entries);
    for (long i = GROUP_FIRST(entries) + get_local_id(0); i < end; i += get_local_size(0))
        atomic_inc(histogram + DIGIT(keys[i]));
    barrier(CLK_LOCAL_MEM_FENCE);
    EACH_DIGIT(d)
        counts[d * get_num_groups(0) + get_group_id(0)] = histogram[d];
}

// An atomic counter would hand out slots in any order. Instead, each item sets its own bit in its
// digit's `voters`, [word][digit], and its rank is the number of bits below that.
// Without `numbers`, the entries are still in their first order.
__kernel void place(__global const int *keys, __global const int *numbers, const long entries,
                    const int shift, __global const int *slots,
                    __global int *new_keys, __global int *new_numbers, __local uint *voters)
{
    __local int next[DIGITS];
    const int item = get_local_id(0), words = CEIL_DIV(get_local_size(0), 32);
    const long end = GROUP_END(entries);
    EACH_DIGIT(d) {
        next[d] = slots[d * get_num_groups(0) + get_group_id(0)];
        for (int w = 0; w < words; w++)
            voters[w * DIGITS + d] = 0;
    }
    for (long first = GROUP_FIRST(entries); first < end; first += get_local_size(0)) {
        const long i = first + item;
        const int key = i < end ? keys[i] : 0, digit = DIGIT(key);
        barrier(CLK_LOCAL_MEM_FENCE);
        if (i < end)
            atomic_or(voters + item / 32 * DIGITS + digit, 1u << item % 32);
        barrier(CLK_LOCAL_MEM_FENCE);
        if (i < end) {
            int slot = next[digit] + popcount(voters[item / 32 * DIGITS + digit] & ((1u << item % 32) - 1));
            for (int w = 0; w < item / 32; w++)
                slot += popcount(voters[w * DIGITS + digit]);
            new_keys[slot] = key;
            new_numbers[slot] = numbers ? numbers[i] : i;
        }
        barrier(CLK_LOCAL_MEM_FENCE);
        EACH_DIGIT(d)
            for (int w = 0; w < words; w++) {
                next[d] += popcount(voters[w * DIGITS + d]);
                voters[w * DIGITS + d] = 0;
            }
    }
}

// The entries' numbers are in t_indices, and their sorted indices in `keys`.
__kernel void finish(${sparse.matrix()}, const long lines, const long length, const long entries,
                     __global const int *keys, ${sparse.matrix("t_", "")})
{
    EACH(slot, entries) {
        const int i = t_indices[slot];
        t_indices[slot] = LINE_OF(pointers, lines, i);
        t_values[slot] = values[i];
    }
    EACH(index, length + 1)
        t_pointers[index] = count_below(keys, entries, index);
}

// Two steps of sorting each line: by index, then by the lines that `find_lines` gives, then `fetch`.
__kernel void find_lines(__global const int *pointers, const long lines, const long entries,
                         __global const int *numbers, __global int *keys)
{
    EACH(slot, entries)
        keys[slot] = LINE_OF(pointers, lines, numbers[slot]);
}

__kernel void fetch(${sparse.matrix()}, const long entries, __global const int *numbers,
                    __global int *t_indices, __global element *t_values)
{
    EACH(slot, entries) {
        t_indices[slot] = indices[numbers[slot]];
        t_values[slot] = values[numbers[slot]];
    }
}
