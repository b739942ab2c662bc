## Sparse × sparse for CPUs, with a hash table for each line, whose keys are sorted afterwards.
## See sparse/product_cpu.mako. An item has `room` keys and sums, which arrive zeroed.
## Parameters: dtype, clips.
<%namespace name="product" file="/sparse/product.mako"/>
<%namespace name="cpu" file="/sparse/product_cpu.mako"/>
${cpu.declare(dtype, clips)}

// A key is an index plus 1, so that 0 is a free place.
INLINE uint find(__global const uint *keys, const uint size, const uint key)
{
    uint place = (ulong)(key * 2654435761u) * size >> 32;
    while (keys[place] != 0 & keys[place] != key)
        place = place + 1 == size ? 0 : place + 1;
    return place;
}

// A table is four times the size of its line while that fits, and at least twice.
#define TABLE_SIZE(count) MIN(4 * (long)(count), room)

__kernel void symbolic(${cpu.arguments()}, const long room, __global uint *restrict all_keys,
                       __global int *restrict counts)
{
    __global uint *restrict keys = all_keys + get_group_id(0) * room;
    EACH_LINE(line) {
        const uint size = TABLE_SIZE(MIN(work[line + 1] - work[line], length));
        int count = 0;
<%cpu:each_term fetch="b_indices">\
                const uint place = find(keys, size, index + 1);
                count += keys[place] == 0;
                keys[place] = index + 1;
</%cpu:each_term>
        for (long i = 0; i < size; i++)
            keys[i] = 0;
        counts[line] = count;
    }
}

// Sorts `count` different numbers below `length` from `from` into `to`, and spoils `from`.
OUTLINE void sort(__global int *from, __global int *to, const int count, const long length)
{
    if (count <= 192) {  // counting the smaller ones has no branches, and runs in vectors
        for (int i = 0; i < count; i += 8) {
% for lane in range(8):
            const int x${lane} = from[MIN(i + ${lane}, count - 1)];
            int rank${lane} = 0;
% endfor
            for (int j = 0; j < count; j++) {
% for lane in range(8):
                rank${lane} += from[j] < x${lane};
% endfor
            }
% for lane in range(8):
            to[rank${lane}] = x${lane};
% endfor
        }
        return;
    }
    __global int *const wanted = to;
    for (int shift = 0; (length - 1) >> shift; shift += 8) {
        int next[257] = {0};
        for (int i = 0; i < count; i++)
            next[(from[i] >> shift & 255) + 1]++;
        for (int digit = 1; digit < 256; digit++)
            next[digit] += next[digit - 1];
        for (int i = 0; i < count; i++)
            to[next[from[i] >> shift & 255]++] = from[i];
        __global int *const swap = from;
        from = to;
        to = swap;
    }
    for (int i = 0; from != wanted && i < count; i++)
        wanted[i] = from[i];
}

// An item has room / 2 + 1 of `all_lists`.
__kernel void numeric(${cpu.arguments()}, const long room, ${product.result()},
                      __global element *restrict all_sums, __global uint *restrict all_keys,
                      __global int *restrict all_lists)
{
    __global element *restrict sums = all_sums + get_group_id(0) * room;
    __global uint *restrict keys = all_keys + get_group_id(0) * room;
    __global int *touched = all_lists + get_group_id(0) * (room / 2 + 1);
    EACH_LINE(line) {
        const long first = c_pointers[line], end = c_pointers[line + 1];
        const uint size = TABLE_SIZE(end - first);
        int count = 0, nonzeros = 0;
<%cpu:each_term fetch="b_indices b_values">\
                const uint place = find(keys, size, index + 1);
                touched[count] = index;
                count += keys[place] == 0;
                keys[place] = index + 1;
                sums[place] = MAD(sums[place], a, b_values[q]);
</%cpu:each_term>
        sort(touched, c_indices + first, count, length);
        for (long slot = first; slot < end; slot++) {
            const uint index = c_indices[slot], place = find(keys, size, index + 1);
            c_values[slot] = FINISHED(sums[place], line, index);
            nonzeros += IS_NONZERO(c_values[slot]);
            sums[place] = ZERO;
        }
        for (long i = 0; i < size; i++)
            keys[i] = 0;
        kept[line] = nonzeros;
    }
}

// The most multiplications, and the most entries, of any line in this item's share.
__kernel void find_most(const long lines, __global const long *work, __global const int *counts,
                        __global long *most)
{
    long largest = 0;
    EACH(line, lines)
        largest = MAX(largest, counts ? counts[line] : work[line + 1] - work[line]);
    most[get_group_id(0)] = largest;
}
