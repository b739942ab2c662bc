## Sparse transpose for CPUs, after the Virginia Tech slides. A work-item is a thread that owns a
## part: an equal share of the entries, whichever lines they lie in.
##
## `transpose` has four phases (lib/phases.mako). COUNT makes each part's histogram over bins of 2^shift
## indices. ADD_UP and SCAN turn the histograms into each part's first slot in each bin. With bins of one
## index, PLACE then places the entries, or `invert` and `gather` do. With wider bins, `spread` places them
## by bin, and `sort_bins` sorts each bin while it is in cache. Every step keeps the entries' order, so
## lines come out sorted.
##
## `slots` is [part][bin]. A part uses only the bins from its lowest index to its highest, which in a banded
## matrix are few. Parameters: dtype; `packs`, whether a line's number and an index within a bin fit one int.
<%namespace name="sparse" file="/sparse/matrix.mako"/>
<%namespace name="phases" file="/lib/phases.mako"/>
${sparse.declare("cpu")}
${sparse.opaque(dtype)}
${phases.declare()}
#define OWN_SLOTS (slots + part * bins)
#define FEW 64     // entries that are placed together
#define BLOCK 512  // entries or bins that are taken through several loops together

// What a part tells the others: whether it met bad input, its range of bins, and the sum of its span.
typedef struct { int is_faulty, first, end, sum; } Note;
enum { COUNT, ADD_UP, SCAN, PLACE };

## Runs its body for each of the part's entries `i`, with its `line`.
<%def name="each_entry()">\
    const long end = SHARE(entries, part + 1, parts);
    for (long i = SHARE(entries, part, parts), line = LINE_OF(pointers, lines, i); i < end; line++) {
        PREFETCH(indices + i + 512);
        PREFETCH(values + i + 512);
        #pragma unroll 1
        for (const long stop = MIN(pointers[line + 1], end); i < stop; i++) {
${caller.body()}
        }
    }
</%def>

#define HASH(index) ((uint)(index) * 2654435761u >> 15)
#define IS_SEEN(index) (seen[HASH(index) / 64] >> HASH(index) % 64 & 1)

// Counts the streams of writes in each of `samples` runs of `window` entries. An index begins one unless it
// has been seen, or the index before it has, whose line lies next to its own.
__kernel void survey(__global const int *indices, const long entries, const long window, const long samples,
                     __global int *streams)
{
    EACH(sample, samples) {
        ulong seen[2048] = {0};
        int count = 0;
        for (long i = SHARE(entries - window, sample, samples), end = i + window; i < end; i++) {
            count += !(IS_SEEN(indices[i]) | IS_SEEN(indices[i] - 1u));
            seen[HASH(indices[i]) / 64] |= 1ul << HASH(indices[i]) % 64;
        }
        streams[sample] = count;
    }
}

OUTLINE Note count(__global const uint *restrict indices, const long entries, const uint length,
                   const int shift, __global int *restrict own)
{
    long first = indices[0] >> shift, end = first;
    for (long start = 0; start < entries; start += BLOCK) {
        const long size = MIN(BLOCK, entries - start);
        __global const uint *block = indices + start;
        uint lowest = UINT_MAX, highest = 0;
        for (long i = 0; i < size; i++) {
            lowest = MIN(lowest, block[i]);
            highest = MAX(highest, block[i]);
        }
        if (highest >= length)
            return (Note){1, 0, 0, 0};
        for (long bin = lowest >> shift; bin < first; bin++)
            own[bin] = 0;
        for (long bin = end; bin <= highest >> shift; bin++)
            own[bin] = 0;
        first = MIN(first, lowest >> shift);
        end = MAX(end, (highest >> shift) + 1l);
        long i = 0;
        for (; i + 16 <= size; i += 16) {
            PREFETCH(block + i + 1024);
% for j in range(16):
            own[block[i + ${j}] >> shift]++;
% endfor
        }
        #pragma unroll 1
        for (; i < size; i++)
            own[block[i] >> shift]++;
    }
    return (Note){0, first, end, 0};
}

// Loops over each `part` and those of its bins that lie in from..to.
#define EACH_USED(bin, from, to) for (long part = 0; part < parts; part++) ${"\\"}
    for (long bin = MAX(from, notes[part].first), stop = MIN(to, notes[part].end); bin < stop; bin++)

// Here and in `scan`, a thread owns the span of bins from..to. There are as many spans as parts.
OUTLINE int add_up(__global const int *slots, const long bins, __global const Note *notes, const int parts,
                   const long from, const long to)
{
    int sum = 0;
    EACH_USED(bin, from, to)
        sum += OWN_SLOTS[bin];
    return sum;
}

OUTLINE void scan(__global int *restrict slots, const long bins, __global const Note *notes, const int parts,
                  const long from, const long to, int sum, __global int *restrict bin_starts)
{
    for (long first = from; first < to; first += BLOCK) {
        const long end = MIN(first + BLOCK, to);
        int next[BLOCK] = {0};
        EACH_USED(bin, first, end)
            next[bin - first] += OWN_SLOTS[bin];
        for (long bin = first; bin < end; bin++) {
            const int count = next[bin - first];
            bin_starts[bin] = next[bin - first] = sum;
            sum += count;
        }
        EACH_USED(bin, first, end) {
            const int count = OWN_SLOTS[bin];
            OWN_SLOTS[bin] = next[bin - first];
            next[bin - first] += count;
        }
    }
}

// Takes the entries a few at a time: their lines, then their slots, whose memory is fetched meanwhile, and
// then their stores. No loop then depends on the length of a short line.
OUTLINE void place(${sparse.matrix()}, const long lines, const long entries, const int part, const int parts,
                   __global int *restrict own, __global int *restrict t_indices, __global element *restrict t_values)
{
    int line_of[FEW + 8];
    uint slots[FEW];
    const long end = SHARE(entries, part + 1, parts);
    for (long first = SHARE(entries, part, parts), line = LINE_OF(pointers, lines, first); first < end; first += FEW) {
        const long size = MIN(FEW, end - first);
        for (long i = 0;; line++) {
            const long stop = MIN(pointers[line + 1] - first, size);
            #pragma clang loop vectorize(disable) unroll(disable)
            do {
                for (int k = 0; k < 8; k++)
                    line_of[i + k] = line;
            } while ((i += 8) < stop);
            if ((i = stop) == size)
                break;
        }
        #pragma clang loop vectorize(disable) unroll_count(4)
        for (long i = 0; i < size; i++) {
            const uint slot = slots[i] = own[(uint)indices[first + i]]++;
            PREFETCH(t_indices + slot);
            PREFETCH(t_values + slot);
        }
        #pragma clang loop vectorize(disable) unroll_count(4)
        for (long i = 0; i < size; i++) {
            t_indices[slots[i]] = line_of[i];
            t_values[slots[i]] = values[first + i];
        }
    }
}

// `all_notes` has a Note for each part. If any is faulty, the later phases do nothing. No part may be empty.
__kernel void transpose(${sparse.matrix()}, const long lines, const uint length, const long entries,
                        __global int *bin_starts, __global int *t_indices, __global element *t_values,
                        const int shift, const long bins, __global int *slots, __global int *all_notes,
                        ${phases.arguments()})
{
    __global Note *notes = (__global Note *)all_notes;
<%phases:each>
        const int stage = first_phase + phase;
        const long from = SHARE(bins, part, parts), to = SHARE(bins, part + 1, parts);
        int is_faulty = 0, before = 0;
        for (int other = 0; stage != COUNT && other < parts; other++)
            is_faulty |= notes[other].is_faulty;
        if (stage == COUNT) {
            const long first = SHARE(entries, part, parts), end = SHARE(entries, part + 1, parts);
            notes[part] = count((__global const uint *)indices + first, end - first, length, shift, OWN_SLOTS);
            for (long line = SHARE(lines, part, parts), last = SHARE(lines, part + 1, parts); line < last; line++)
                is_faulty |= pointers[line + 1] < pointers[line];
            notes[part].is_faulty |= is_faulty || pointers[0] != 0 || pointers[lines] != entries;
        } else if (stage == ADD_UP && part + 1 < parts && !is_faulty) {
            notes[part].sum = add_up(slots, bins, notes, parts, from, to);
        } else if (stage == SCAN && !is_faulty) {
            for (int other = 0; other < part; other++)
                before += notes[other].sum;
            scan(slots, bins, notes, parts, from, to, before, bin_starts);
            if (part == 0)
                bin_starts[bins] = entries;
        } else if (stage == PLACE && !is_faulty) {
            place(pointers, indices, values, lines, entries, part, parts, OWN_SLOTS, t_indices, t_values);
        }
</%phases:each>
}

// Leaves in t_indices the number of the entry that belongs in each slot.
__kernel void invert(${sparse.matrix()}, const long lines, const long entries, const long bins,
                     __global int *restrict slots, __global int *restrict t_indices, __global int *restrict line_of)
{
    const long part = get_group_id(0), parts = get_num_groups(0);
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

// A bin's entries wait in a Batch until they fill whole cache lines. Else the bins would be more streams of
// writes than the hardware can follow. An entry's index within its bin travels in the low bits of its
// key, or else in `within`.
#define BATCH 32
typedef struct { element values[BATCH]; int keys[BATCH]; ushort within[BATCH]; } Batch;
#ifdef NATIVE
#define PAST_CACHE(value, p) __builtin_nontemporal_store(value, p)
#else
#define PAST_CACHE(value, p) (*(p) = (value))
#endif

INLINE void stream(__global void *restrict to, __global const void *restrict from, const int bytes)
{
    for (int i = 0; i < bytes / 32; i++)
        PAST_CACHE(((__global const uint8 *)from)[i], (__global uint8 *)to + i);
}

// Writes out the slots first..end, which lie in one batch.
OUTLINE void send(__global const Batch *restrict batch, const long first, const long end,
                  __global int *restrict t_indices, __global element *restrict t_values, __global ushort *restrict within)
{
    if (end - first == BATCH) {
        stream(t_values + first, batch->values, sizeof(batch->values));
        stream(t_indices + first, batch->keys, sizeof(batch->keys));
        if (${int(not packs)})
            stream(within + first, batch->within, sizeof(batch->within));
        return;
    }
    for (long slot = first; slot < end; slot++) {
        t_values[slot] = batch->values[slot % BATCH];
        t_indices[slot] = batch->keys[slot % BATCH];
        if (${int(not packs)})
            within[slot] = batch->within[slot % BATCH];
    }
}

// `all_batches` has a Batch for each part and bin, and `all_sent` the first slot that is not yet written out.
__kernel void spread(${sparse.matrix()}, const long lines, const long entries, const int shift,
                     const long bins, __global int *restrict slots, ${sparse.matrix("t_", "")},
                     __global ushort *restrict within, __global const int *all_notes,
                     __global uchar *restrict all_batches, __global int *restrict all_sent)
{
    const long part = get_group_id(0), parts = get_num_groups(0);
    const Note note = ((__global const Note *)all_notes)[part];
    __global int *own = OWN_SLOTS, *sent = all_sent + part * bins;
    __global Batch *batches = (__global Batch *)all_batches + part * bins;
    const uint mask = (1u << shift) - 1;
    for (long bin = note.first; bin < note.end; bin++)
        sent[bin] = own[bin];
<%self:each_entry>\
            const uint index = indices[i], bin = index >> shift, slot = own[bin]++;
            __global Batch *batch = batches + bin;
% if packs:
            batch->keys[slot % BATCH] = (uint)line << shift | (index & mask);
% else:
            batch->keys[slot % BATCH] = line;
            batch->within[slot % BATCH] = index & mask;
% endif
            batch->values[slot % BATCH] = values[i];
            if (slot % BATCH == BATCH - 1) {
                send(batch, sent[bin], slot + 1, t_indices, t_values, within);
                sent[bin] = slot + 1;
            }
</%self:each_entry>
    for (long bin = note.first; bin < note.end; bin++)
        send(batches + bin, sent[bin], own[bin], t_indices, t_values, within);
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
