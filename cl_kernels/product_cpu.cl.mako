## Sparse × sparse for CPUs, after Mofrad et al. See lib/product.mako. `symbolic` counts each line's
## entries, and `numeric` fills them in, through a sparse accumulator.
##
## A work-item is a thread with an accumulator of its own. The lines are cut into `chunks` of equal
## work, and it takes those below `last_chunk` from a shared counter. `work` is the running count of
## multiplications. Scratch arrives zeroed, with `room` places for each item.
##
## The `dense` accumulator has a place for every index. A bit for each marks those that were touched,
## and a bit for each word of those lets a line be read out in order without a sort. The `hash`
## accumulator is a table twice the size of the line, with its keys sorted afterwards.
##
## Parameters: dtype, clips, accumulator.
<%namespace name="product" file="lib/product.mako"/>
<%namespace name="sparse" file="lib/sparse.mako"/>
${product.declare("cpu", dtype, clips)}

${sparse.share_start("long")}

<%def name="schedule()">__global const long *work, const long chunks, const long last_chunk,
    __global int *next_chunk, const long room</%def>

#define EACH_LINE(line) \
    for (long chunk; (chunk = atomic_inc(next_chunk)) < last_chunk;) \
        for (long line = share_start(work, lines, chunk, chunks), \
                  last_line = share_start(work, lines, chunk + 1, chunks); line < last_line; line++)

## Runs its body for each term of a line: a_values[p] times b_values[q], at `index`.
<%def name="each_term(values)">\
        for (long p = a_pointers[line], a_end = a_pointers[line + 1]; p < a_end; p++) {
            // B's lines lie anywhere, so they are fetched ahead: first where one starts, then itself.
            PREFETCH(b_pointers + a_indices[MIN(p + 16, a_last)]);
            const long ahead = b_pointers[a_indices[MIN(p + 8, a_last)]], k = a_indices[p];
            PREFETCH(b_indices + ahead);
            PREFETCH(b_indices + ahead + 15);
% if values:
            PREFETCH(b_values + ahead);
            PREFETCH(b_values + ahead + 64 / sizeof(element) - 1);
            const element a = a_values[p];
% endif
            #pragma unroll 1
            for (long q = b_pointers[k], b_end = b_pointers[k + 1]; q < b_end; q++) {
                const uint index = b_indices[q];
${caller.body()}
            }
        }
</%def>

<%def name="emit(slot, index, sum)">\
                const element value = FINISHED(${sum}, line, ${index});
                c_indices[${slot}] = ${index};
                c_values[${slot}] = value;
                nonzeros += IS_NONZERO(value);
</%def>

% if accumulator == "dense":
// An index has been seen in this line if it carries the line's stamp.
__kernel void symbolic(${product.operands()}, ${schedule()}, __global ushort *restrict all_stamps,
                       __global int *restrict counts)
{
    __global ushort *restrict stamps = all_stamps + get_group_id(0) * room;
    const long a_last = a_pointers[lines] - 1;
    ushort stamp = USHRT_MAX;
    EACH_LINE(line) {
        if (stamp++ == USHRT_MAX) {
            for (long i = 0; i < length; i++)
                stamps[i] = 0;
            stamp = 1;
        }
        int count = 0;
<%self:each_term values="${False}">\
                count += stamps[index] != stamp;
                stamps[index] = stamp;
</%self:each_term>
        counts[line] = count;
    }
}

// An item has room / 32 of `all_marks` and of `all_lists`.
__kernel void numeric(${product.operands()}, ${schedule()}, ${product.result()},
                      __global element *restrict all_sums, __global ulong *restrict all_marks,
                      __global uint *restrict all_lists)
{
    __global element *restrict sums = all_sums + get_group_id(0) * room;
    __global ulong *restrict marks = all_marks + get_group_id(0) * (room / 32);
    __global ulong *restrict word_marks = marks + room / 64;
    __global uint *restrict touched = all_lists + get_group_id(0) * (room / 32);
    const long a_last = a_pointers[lines] - 1;
    EACH_LINE(line) {
        long words = 0;
<%self:each_term values="${True}">\
                const ulong word = marks[index / 64];
                marks[index / 64] = word | 1ul << index % 64;
                touched[words] = index / 64;
                words += word == 0;
                sums[index] = MAD(sums[index], a, b_values[q]);
</%self:each_term>
        uint low = UINT_MAX, high = 0;
        for (long i = 0; i < words; i++) {
            const uint w = touched[i];
            word_marks[w / 64] |= 1ul << w % 64;
            low = MIN(low, w);
            high = MAX(high, w);
        }
        // The words again, now in order. Four are always written, since most marks have no more,
        // and a loop of unknown length would cost a wrong guess each time.
        words = 0;
        for (uint top = low / 64; top <= high / 64; top++) {
            ulong bits = word_marks[top];
            word_marks[top] = 0;
            const long stop = words + BITS_SET(bits);
            do {
% for i in range(4):
                touched[words + ${i}] = top * 64 + LOWEST_BIT(bits | 1ul << 63);
                bits &= bits - 1;
% endfor
                words += 4;
            } while (bits);
            words = stop;
        }
        int nonzeros = 0;
        for (long i = 0, slot = c_pointers[line]; i < words; i++) {
            const uint w = touched[i];
            ulong bits = marks[w];
            marks[w] = 0;
            do {
                const uint index = w * 64 + LOWEST_BIT(bits);
${emit("slot", "index", "sums[index]")}
                sums[index] = ZERO;
                slot++;
            } while (bits &= bits - 1);
        }
        kept[line] = nonzeros;
    }
}
% else:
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

__kernel void symbolic(${product.operands()}, ${schedule()}, __global uint *restrict all_keys,
                       __global int *restrict counts)
{
    __global uint *restrict keys = all_keys + get_group_id(0) * room;
    const long a_last = a_pointers[lines] - 1;
    EACH_LINE(line) {
        const uint size = TABLE_SIZE(MIN(work[line + 1] - work[line], length));
        int count = 0;
<%self:each_term values="${False}">\
                const uint place = find(keys, size, index + 1);
                count += keys[place] == 0;
                keys[place] = index + 1;
</%self:each_term>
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
__kernel void numeric(${product.operands()}, ${schedule()}, ${product.result()},
                      __global element *restrict all_sums, __global uint *restrict all_keys,
                      __global int *restrict all_lists)
{
    __global element *restrict sums = all_sums + get_group_id(0) * room;
    __global uint *restrict keys = all_keys + get_group_id(0) * room;
    __global int *touched = all_lists + get_group_id(0) * (room / 2 + 1);
    const long a_last = a_pointers[lines] - 1;
    EACH_LINE(line) {
        const long first = c_pointers[line], end = c_pointers[line + 1];
        const uint size = TABLE_SIZE(end - first);
        int count = 0, nonzeros = 0;
<%self:each_term values="${True}">\
                const uint place = find(keys, size, index + 1);
                touched[count] = index;
                count += keys[place] == 0;
                keys[place] = index + 1;
                sums[place] = MAD(sums[place], a, b_values[q]);
</%self:each_term>
        sort(touched, c_indices + first, count, length);
        for (long slot = first; slot < end; slot++) {
                const uint index = c_indices[slot], place = find(keys, size, index + 1);
${emit("slot", "index", "sums[place]")}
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
% endif
