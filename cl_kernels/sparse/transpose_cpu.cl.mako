## Sparse transpose for CPUs, after the Virginia Tech slides. A work-item is a thread that owns a
## part: an equal share of the entries, whichever lines they lie in.
##
## `count` makes each part's histogram over bins of 2^shift indices. `add_up` and `scan` turn the
## histograms into each part's first slot in each bin. With bins of one index, `scatter` then places
## the entries, or `invert` and `gather` do. With wider bins, `spread` places them by bin, and `sort_bins`
## sorts each bin while it is in cache. Every step keeps the entries' order, so lines come out sorted.
##
## `slots` is [part][bin]. `count` sets `found` for an index out of range, and nothing may then be placed.
## Parameters: dtype; `packs`, whether a line's number and an index within a bin fit one int together.
<%namespace name="sparse" file="/sparse/matrix.mako"/>
${sparse.declare("cpu")}
${sparse.opaque(dtype)}
#define OWN_SLOTS (slots + get_group_id(0) * bins)

## Runs its body for each of the part's entries `i`, with its `line`.
<%def name="each_entry()">\
    const long end = GROUP_END(entries);
    for (long i = GROUP_FIRST(entries), line = LINE_OF(pointers, lines, i); i < end; line++) {
        PREFETCH(indices + i + 512);
        PREFETCH(values + i + 512);
        #pragma unroll 4
        for (const long stop = MIN(pointers[line + 1], end); i < stop; i++) {
${caller.body()}
        }
    }
</%def>

// Counts the different indices among `window` entries in a row, by their hashes.
__kernel void survey(__global const int *indices, const long entries, const long window,
                     __global int *different)
{
    ulong seen[2048] = {0};
    int count = 0;
    for (long i = GROUP_FIRST(entries - window), end = i + window; i < end; i++) {
        const uint hash = (uint)indices[i] * 2654435761u >> 15;
        count += ~seen[hash / 64] >> hash % 64 & 1;
        seen[hash / 64] |= 1ul << hash % 64;
    }
    different[get_group_id(0)] = count;
}

__kernel void count(__global const int *restrict indices, const long entries, const uint length,
                    const int shift, const long bins, __global int *restrict slots, __global int *found)
{
    __global int *own = OWN_SLOTS;
    for (long bin = 0; bin < bins; bin++)
        own[bin] = 0;
    const long end = GROUP_END(entries);
    for (long first = GROUP_FIRST(entries); first < end; first += 256) {
        const long count = MIN(256, end - first);
        __global const uint *block = (__global const uint *)indices + first;
        uint highest = 0;
        for (long i = 0; i < count; i++)
            highest = MAX(highest, block[i]);
        if (highest >= length) {
            atomic_or(found, 1);
            return;
        }
        long i = 0;
        for (; i + 16 <= count; i += 16) {
            PREFETCH(block + i + 1024);
% for j in range(16):
            own[block[i + ${j}] >> shift]++;
% endfor
        }
        for (; i < count; i++)
            own[block[i] >> shift]++;
    }
}

// Here and in `scan`, a work-item owns a span of the bins. There are as many spans as parts.
__kernel void add_up(const long bins, __global const int *slots, __global int *spans)
{
    int sum = 0;
    for (long part = 0; part < get_num_groups(0); part++)
        EACH(bin, bins)
            sum += slots[part * bins + bin];
    spans[get_group_id(0)] = sum;
}

__kernel void scan(const long bins, __global int *restrict slots, __global const int *spans,
                   __global int *restrict bin_starts)
{
    const long parts = get_num_groups(0);
    int sum = 0;
    for (long span = 0; span < get_group_id(0); span++)
        sum += spans[span];
    EACH(bin, bins) {
        bin_starts[bin] = sum;
        #pragma unroll 1
        for (long part = 0; part < parts; part++) {
            const int count = slots[part * bins + bin];
            slots[part * bins + bin] = sum;
            sum += count;
        }
    }
    if (get_group_id(0) == parts - 1)
        bin_starts[bins] = sum;
}

__kernel void scatter(${sparse.matrix()}, const long lines, const long entries,
                      const long bins, __global int *restrict slots, ${sparse.matrix("t_", "")})
{
    __global int *own = OWN_SLOTS;
<%self:each_entry>\
            const int slot = own[indices[i]]++;
            t_indices[slot] = line;
            t_values[slot] = values[i];
</%self:each_entry>
}

// Leaves in t_indices the number of the entry that belongs in each slot.
__kernel void invert(${sparse.matrix()}, const long lines, const long entries, const long bins,
                     __global int *restrict slots, __global int *restrict t_indices, __global int *restrict line_of)
{
    __global int *own = OWN_SLOTS;
<%self:each_entry>\
            t_indices[own[indices[i]]++] = i;
            line_of[i] = line;
</%self:each_entry>
}

__kernel void gather(__global const element *restrict values, const long entries,
                     __global const int *restrict line_of, ${sparse.matrix("t_", "")})
{
    EACH(slot, entries) {
        const int i = t_indices[slot];
        t_indices[slot] = line_of[i];
        t_values[slot] = values[i];
    }
}

// An entry's index within its bin travels in the low bits of t_indices, or else in `within`.
__kernel void spread(${sparse.matrix()}, const long lines, const long entries, const int shift,
                     const long bins, __global int *restrict slots, ${sparse.matrix("t_", "")},
                     __global ushort *restrict within)
{
    __global int *own = OWN_SLOTS;
    const uint mask = (1u << shift) - 1;
<%self:each_entry>\
            const uint index = indices[i];
            const long slot = own[index >> shift]++;
            // There are more streams here than the hardware follows by itself.
            PREFETCH(t_indices + slot + 16);
            PREFETCH(t_values + slot + 64 / sizeof(element));
% if packs:
            t_indices[slot] = (uint)line << shift | (index & mask);
% else:
            PREFETCH(within + slot + 32);
            t_indices[slot] = line;
            within[slot] = index & mask;
% endif
            t_values[slot] = values[i];
</%self:each_entry>
}

// A work-item owns the bins from its entry in `first_bins` to the next, and room for the largest of
// them from its entry in `rooms` on. `cursors` has 2^shift ints for each item.
__kernel void sort_bins(${sparse.matrix("t_", "")}, __global const ushort *restrict within,
                     const long length, const long entries, const int shift,
                     __global const int *bin_starts, __global const long *first_bins, __global const long *rooms,
                     __global uint *restrict all_keys, __global element *restrict all_values,
                     __global int *restrict cursors)
{
    const long item = get_group_id(0);
    const uint mask = (1u << shift) - 1;
    __global uint *restrict keys = all_keys + rooms[item];
    __global element *restrict values = all_values + rooms[item];
    __global int *restrict next = cursors + (item << shift);
<% place = "(keys[i] & mask)" if packs else "within[first + i]" %>
    for (long bin = first_bins[item]; bin < first_bins[item + 1]; bin++) {
        const long first = bin_starts[bin], count = bin_starts[bin + 1] - first;
        const long width = MIN(mask + 1l, length - (bin << shift));
        for (long j = 0; j < width; j++)
            next[j] = 0;
        for (long i = 0; i < count; i++) {
            keys[i] = t_indices[first + i];
            values[i] = t_values[first + i];
            next[${place}]++;
        }
        for (long j = 0, sum = first; j < width; j++) {
            const int here = next[j];
            t_pointers[(bin << shift) + j] = next[j] = sum;
            sum += here;
        }
        for (long i = 0; i < count; i++) {
            const int slot = next[${place}]++;
            t_indices[slot] = keys[i]${" >> shift" if packs else ""};
            t_values[slot] = values[i];
        }
    }
    if (item == 0)
        t_pointers[length] = entries;
}
