## Short lines whose indices are scattered over a long range. Reading their marks would cost in proportion
## to that range, so their terms are sorted instead: dealt into buckets by index, and then put right by
## insertion. Both steps are stable, so terms are still added in the order they are stored.
<%namespace name="cpu" file="/sparse/product_cpu.mako"/>

<%def name="declare()">
#define MOST_SORTED 255  // terms, so that a count fits a byte
#define BUCKETS 256

// Writes a line from its `count` terms. Returns 0, and writes nothing, if 16 of them share a bucket.
OUTLINE int sort_terms(const uint *restrict keys, const element *restrict terms, const int count,
                       __global int *restrict indices, __global element *restrict values)
{
    uint low = UINT_MAX, high = 0, sorted[MOST_SORTED];
    for (int i = 0; i < count; i++) {
        low = MIN(low, keys[i]);
        high = MAX(high, keys[i]);
    }
    const ulong scale = ((ulong)BUCKETS << 32) / (high - low + 1ul);
    ulong words[BUCKETS / 8] = {0}, crowded = 0;
    uchar *starts = (uchar *)words, buckets[MOST_SORTED], ranks[MOST_SORTED], order[MOST_SORTED];
    #pragma unroll 2
    for (int i = 0; i < count; i++) {
        buckets[i] = (keys[i] - low) * scale >> 32;
        ranks[i] = starts[buckets[i]]++;
    }
    for (ulong i = 0, before = 0; i < BUCKETS / 8; i++) {  // one product sums eight bytes, lowest first
        const ulong own = words[i], through = (own + before) * 0x0101010101010101ul;
        crowded |= own & 0xf0f0f0f0f0f0f0f0ul;
        words[i] = through - own;
        before = through >> 56;
    }
    if (crowded)
        return 0;
    #pragma unroll 2
    for (int i = 0; i < count; i++) {
        const int place = starts[buckets[i]] + ranks[i];
        sorted[place] = keys[i];
        order[place] = i;
    }
    for (int i = 1; i < count; i++) {
        const uint key = sorted[i];
        if (key >= sorted[i - 1])
            continue;
        const uchar term = order[i];
        int place = i;
        #pragma unroll 1
        do
            sorted[place] = sorted[place - 1], order[place] = order[place - 1];
        while (--place && sorted[place - 1] > key);
        sorted[place] = key, order[place] = term;
    }
    for (int i = 0, slot = -1; i < count; i++)
        if (i && sorted[i] == sorted[i - 1]) {
            values[slot] = ADD(values[slot], terms[order[i]]);
        } else {
            indices[++slot] = sorted[i];
            values[slot] = terms[order[i]];
        }
    return 1;
}
</%def>

## A part of the numeric pass's loop, which goes on to the next line if it has made this one.
<%def name="fill()">\
        if (work[line + 1] - work[line] <= MOST_SORTED) {
            uint keys[MOST_SORTED];
            element terms[MOST_SORTED];
            int count = 0;
<%cpu:each_term fetch="b_indices b_values">\
                keys[count] = index;
                terms[count++] = MAD(ZERO, a, b_values[q]);
</%cpu:each_term>
            const long first = c_pointers[line];
            if (sort_terms(keys, terms, count, c_indices + first, c_values + first)) {
                kept[line] = finish(c_indices, c_values, first, c_pointers[line + 1], line, bias, bias_along, cap);
                continue;
            }
        }
</%def>
