## Sparse × sparse for CPUs, with a place for every index. See sparse/product_cpu.mako.
##
## A bit in `marks` says that an index was touched, and a bit in `word_marks` that a word of those
## was, so a line is read out in order without a sort. An item has `room` places, zeroed. A line that
## repeats the one before needs none of that: see product_shifts_cpu.mako.
##
## Parameters: dtype, clips, and
##   masks   B's indices lie close together, and are marked a word at a time from its "m_" form;
##   direct  a sum for every index would not stay in cache. A line's indices are found first, and
##           each term then goes straight to its slot, by the number of marks before its own;
##   sorts   lines are short and scattered: see product_buckets_cpu.mako.
<%namespace name="product" file="/sparse/product.mako"/>
<%namespace name="cpu" file="/sparse/product_cpu.mako"/>
<%namespace name="shifts" file="/sparse/product_shifts_cpu.mako"/>
<%namespace name="buckets" file="/sparse/product_buckets_cpu.mako"/>
${cpu.declare(dtype, clips)}
// A store that misses the cache holds up the stores to the accumulator behind it, unless it was fetched ahead.
#define FETCH_RESULT(slot) do { PREFETCH(c_indices + (slot) + 128); PREFETCH(c_values + (slot) + 128); } while (0)
${shifts.declare()}
${buckets.declare() if sorts else ""}

<%def name="b_forms()">__global const uchar *restrict shifted,
    __global const int *restrict m_pointers, __global const int *restrict m_indices,
    __global const ulong *restrict m_values</%def>

## Sets `bits` in the word `w` of marks, and adds it to the `words` that are `touched` if it is new.
<%def name="mark(w, bits)">\
                const ulong before = marks[${w}];
                marks[${w}] = before | ${bits};
                touched[words] = ${w};
                words += before == 0;
</%def>

// An item has room / 32 of `all_marks` and of `all_lists`.
#define OWN(all) (all + get_group_id(0) * (room / 32))

__kernel void symbolic(${cpu.arguments()}, ${b_forms()}, const long room,
                       __global ulong *restrict all_marks, __global uint *restrict all_lists,
                       __global ushort *restrict all_stamps, __global int *restrict counts)
{
    long previous = -2;
% if masks or direct:
    __global ulong *restrict marks = OWN(all_marks);
    __global uint *restrict touched = OWN(all_lists);
    EACH_LINE(line) {
${shifts.count()}
        long words = 0;
% if masks:
<%cpu:each_term fetch="m_indices m_values" prefix="m_">\
${mark("index", "m_values[q]")}
</%cpu:each_term>
% else:
<%cpu:each_term fetch="b_indices">\
${mark("index / 64", "1ul << index % 64")}
</%cpu:each_term>
% endif
        int count = 0;
        #pragma unroll 1
        for (long i = 0; i < words; i++) {
            count += BITS_SET(marks[touched[i]]);
            marks[touched[i]] = 0;
        }
        counts[line] = count;
    }
% else:
    // An index has been seen in this line if it carries the line's stamp.
    __global ushort *restrict stamps = all_stamps + get_group_id(0) * room;
    ushort stamp = USHRT_MAX;
    EACH_LINE(line) {
${shifts.count()}
        if (stamp++ == USHRT_MAX) {
            for (long i = 0; i < length; i++)
                stamps[i] = 0;
            stamp = 1;
        }
        int count = 0;
<%cpu:each_term fetch="b_indices">\
                count += stamps[index] != stamp;
                stamps[index] = stamp;
</%cpu:each_term>
        counts[line] = count;
    }
% endif
}

// Sorts the numbers of the touched words.
INLINE void put_in_order(__global uint *restrict touched, const long words, __global ulong *restrict word_marks)
{
    uint low = UINT_MAX, high = 0;
    for (long i = 0; i < words; i++) {
        const uint w = touched[i];
        word_marks[w / 64] |= 1ul << w % 64;
        low = MIN(low, w);
        high = MAX(high, w);
    }
    // Four are always written, since most marks have no more, and a loop of unknown length would
    // cost a wrong guess each time.
    for (long top = low / 64, filled = 0; top <= high / 64; top++) {
        ulong bits = word_marks[top];
        word_marks[top] = 0;
        const long stop = filled + BITS_SET(bits);
        do {
% for i in range(4):
            touched[filled++] = top * 64 + LOWEST_BIT(bits | 1ul << 63);
            bits &= bits - 1;
% endfor
        } while (bits);
        filled = stop;
    }
}

#define FEW_TERMS 12  // of a line that is quicker to build in place than through the marks

// Adds a · b at `index` to a sorted line of `count` entries. Returns 1 if that makes a new entry.
INLINE int insert(__global int *indices, __global element *values, const long count, const int index,
                  const element a, const element b)
{
    long slot = count;
    #pragma unroll 1
    while (slot && indices[slot - 1] > index)
        slot--;
    if (slot && indices[slot - 1] == index) {
        values[slot - 1] = MAD(values[slot - 1], a, b);
        return 0;
    }
    int carried_index = index;
    element carried = MAD(ZERO, a, b);
    #pragma clang loop vectorize(disable) unroll(disable)
    for (; slot < count; slot++) {
        const int next_index = indices[slot];
        const element next = values[slot];
        indices[slot] = carried_index, values[slot] = carried;
        carried_index = next_index, carried = next;
    }
    indices[count] = carried_index, values[count] = carried;
    return 1;
}

// Finishes the sums in the slots first..end, and counts those that are not zero.
INLINE int finish(__global const int *c_indices, __global element *c_values, const long first, const long end,
                  const long line, __global const element *bias, const int bias_along, __global const element *cap)
{
    int nonzeros = 0;
    #pragma clang loop vectorize(disable) unroll(disable)
    for (long slot = first; slot < end; slot++) {
        c_values[slot] = FINISHED(c_values[slot], line, c_indices[slot]);
        nonzeros += IS_NONZERO(c_values[slot]);
    }
    return nonzeros;
}

// Unless the lines were `counted`, one thread takes them in turn and sets C's pointers as it goes.
__kernel void numeric(${cpu.arguments()}, ${b_forms()}, const long room, ${product.result()}, const int counted,
                      __global ulong *restrict all_marks, __global uint *restrict all_lists,
                      __global element *restrict all_sums, __global int *restrict all_slots)
{
    __global ulong *restrict marks = OWN(all_marks);
    __global uint *restrict touched = OWN(all_lists);
% if direct:
    __global int *restrict first_slots = OWN(all_slots);
% else:
    __global element *restrict sums = all_sums + get_group_id(0) * room;
% endif
    long previous = -2;
    EACH_LINE(line) {
${shifts.fill()}
        if (work[line + 1] - work[line] <= FEW_TERMS) {
            const long first = c_pointers[line];
            long end = first;
            FETCH_RESULT(first);
<%cpu:each_term fetch="">\
                end += insert(c_indices + first, c_values + first, end - first, index, a, b_values[q]);
</%cpu:each_term>
            kept[line] = finish(c_indices, c_values, first, end, line, bias, bias_along, cap);
            if (!counted)
                c_pointers[line + 1] = end;
            continue;
        }
${buckets.fill() if sorts else ""}
        long words = 0;
% if masks:
<%cpu:each_term fetch="m_indices m_values" prefix="m_">\
${mark("index", "m_values[q]")}
</%cpu:each_term>
% endif
% if masks and not direct:
<%cpu:each_term fetch="b_indices b_values" unroll="4">\
                sums[index] = MAD(sums[index], a, b_values[q]);
</%cpu:each_term>
% elif not masks:
<%cpu:each_term fetch="b_indices b_values">\
${mark("index / 64", "1ul << index % 64")}
% if not direct:
                sums[index] = MAD(sums[index], a, b_values[q]);
% endif
</%cpu:each_term>
% endif
        put_in_order(touched, words, marks + room / 64);
        int nonzeros = 0;
        long slot = c_pointers[line];
        for (long i = 0; i < words; i++) {
            const uint w = touched[i];
            ulong bits = marks[w];
% if direct:
            first_slots[w] = slot;
% else:
            marks[w] = 0;
% endif
            do {
                const uint index = w * 64 + LOWEST_BIT(bits);
                FETCH_RESULT(slot);
                c_indices[slot] = index;
% if direct:
                c_values[slot++] = ZERO;
% else:
                const element value = c_values[slot++] = FINISHED(sums[index], line, index);
                nonzeros += IS_NONZERO(value);
                sums[index] = ZERO;
% endif
            } while (bits &= bits - 1);
        }
        if (!counted)
            c_pointers[line + 1] = slot;
% if direct:
<%cpu:each_term fetch="${'b_indices b_values' if masks else ''}">\
                const long slot = first_slots[index / 64] + BITS_SET(marks[index / 64] & ((1ul << index % 64) - 1));
                c_values[slot] = MAD(c_values[slot], a, b_values[q]);
</%cpu:each_term>
        for (long i = 0; i < words; i++)
            marks[touched[i]] = 0;
        nonzeros = finish(c_indices, c_values, c_pointers[line], c_pointers[line + 1], line, bias, bias_along, cap);
% endif
        kept[line] = nonzeros;
    }
}
