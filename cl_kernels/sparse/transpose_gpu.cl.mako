## Sparse transpose for GPUs: the slides' count, scan and place, on one digit of the index at a time,
## lowest first. A histogram then has DIGITS counters, however many columns there are.
##
## A work-group owns an equal share of the entries. `counts` is [digit][group]. Each pass moves an
## entry's key, its other index and its value. Parameters: dtype, bits.
<%namespace name="group" file="/lib/group.mako"/>
<%namespace name="sparse" file="/sparse/matrix.mako"/>
${sparse.declare("gpu")}
${sparse.opaque(dtype)}
#define DIGITS (1 << ${bits})
#define ROUND 2048  // entries
#define SYNC barrier(CLK_LOCAL_MEM_FENCE)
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

## Sets `starts` to the sums before each of the `size` elements of `counts`, which may be the same array.
## It declares their `total`.
<%def name="scan(counts, starts, size)">\
        const int from = SHARE(${size}, get_local_id(0), get_local_size(0));
        const int to = SHARE(${size}, get_local_id(0) + 1, get_local_size(0));
        int own = 0;
        for (int i = from; i < to; i++)
            own += ${counts}[i];
${group.scan("int", "room", "own", "before", "total")}
        for (int i = from, sum = before; i < to; i++) {
            const int count = ${counts}[i];
            ${starts}[i] = sum;
            sum += count;
        }
</%def>

// A work-group for each digit turns its counts into starts within that digit.
__kernel void scan_counts(__global int *counts, const int groups, __global int *totals, __local int *room)
{
    __global int *of_digit = counts + get_group_id(0) * groups;
${scan("of_digit", "of_digit", "groups")}
    if (get_local_id(0) == 0)
        totals[get_group_id(0)] = total;
}

// A round's entries are put in order in local memory, so that neighbours write to neighbouring slots.
// An atomic counter would rank them in any order. Instead, each item sets its own bit in its digit's
// `voters`, [word][digit], and its rank is the number of bits below that.
// Without `others`, the entries are still in their lines, which `pointers` gives.
__kernel void place(__global const int *keys, __global const int *others, __global const element *values,
                    __global const int *pointers, const long lines, const long entries, const int shift,
                    __global const int *counts, __global const int *totals,
                    __global int *new_keys, __global int *new_others, __global element *new_values,
                    __local uint *voters, __local int *room)
{
    __local int next[DIGITS], seen[DIGITS], starts[DIGITS];
    __local ushort ranks[ROUND], order[ROUND];
    const int item = get_local_id(0), items = get_local_size(0), words = CEIL_DIV(items, 32);
    {
${scan("totals", "next", "DIGITS")}
    }
    SYNC;
    EACH_DIGIT(d) {
        next[d] += counts[d * get_num_groups(0) + get_group_id(0)];
        seen[d] = 0;
        for (int w = 0; w < words; w++)
            voters[w * DIGITS + d] = 0;
    }
    for (long first = GROUP_FIRST(entries), end = GROUP_END(entries); first < end; first += ROUND) {
        const int size = MIN(ROUND, end - first);
        for (int done = 0; done < size; done += items) {
            const int e = done + item, digit = e < size ? DIGIT(keys[first + e]) : 0;
            SYNC;
            if (e < size)
                atomic_or(voters + item / 32 * DIGITS + digit, 1u << item % 32);
            SYNC;
            int below = 0, alike = 0;
            for (int w = 0; w < words; w++) {
                const uint bits = voters[w * DIGITS + digit];
                below += popcount(w < item / 32 ? bits : w == item / 32 ? bits & ((1u << item % 32) - 1) : 0);
                alike += popcount(bits);
            }
            if (e < size)
                ranks[e] = seen[digit] + below;
            SYNC;
            if (e < size && below == 0) {
                seen[digit] += alike;
                for (int w = 0; w < words; w++)
                    voters[w * DIGITS + digit] = 0;
            }
        }
        SYNC;
${scan("seen", "starts", "DIGITS")}
        SYNC;
        for (int e = item; e < size; e += items)
            order[starts[DIGIT(keys[first + e])] + ranks[e]] = e;
        SYNC;
        const long low = others ? 0 : LINE_OF(pointers, lines, first);
        const long high = others ? 0 : LINE_OF(pointers, lines, first + size - 1);
        for (int p = item; p < size; p += items) {
            const long i = first + order[p];
            const int key = keys[i], slot = next[DIGIT(key)] + p - starts[DIGIT(key)];
            new_keys[slot] = key;
            new_others[slot] = others ? others[i] : low + LINE_OF(pointers + low, high - low + 1, i);
            new_values[slot] = values[i];
        }
        SYNC;
        EACH_DIGIT(d) {
            next[d] += seen[d];
            seen[d] = 0;
        }
    }
}

__kernel void find_pointers(__global const int *keys, const long entries, const long length, __global int *t_pointers)
{
    EACH(index, length + 1)
        t_pointers[index] = count_below(keys, entries, index);
}
