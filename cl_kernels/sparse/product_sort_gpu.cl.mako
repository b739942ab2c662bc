## The short lines of sparse × sparse for GPUs. See product_gpu, which lists them, and sparse/product.mako.
##
## A work-group has ROOM for terms, and takes as many lines of one list as have a `slot` in that. An item
## works out one term at a time. Each slot is sorted by index, and equal indices by their first place, so
## their sum keeps its order.
##
## Parameters: dtype, clips, and the size of a slot for each list.
<%namespace name="product" file="/sparse/product.mako"/>
<%namespace name="sparse" file="/sparse/matrix.mako"/>
<%namespace name="group" file="/lib/group.mako"/>
${product.declare("gpu", dtype, clips)}
${sparse.search("count_below_local", "__local", "int")}
#define ROOM ${4 * slots[-1]}
#define EACH_ITEM(i, n) for (int i = get_local_id(0); i < (n); i += get_local_size(0))
#define SYNC barrier(CLK_LOCAL_MEM_FENCE)
#define INDEX(place) ((int)(keys[place] >> 32))  // -1 where there is no term

// Counts the bits from `from` to `to`, where `from` is a multiple of the slot and `to` is within it.
INLINE int bits_between(__local const uint *words, const int from, const int to)
{
    int count = 0;
    for (int bit = from; bit < to; bit += 32)
        count += popcount(words[bit / 32] >> bit % 32 << (32 - MIN(to - bit, 32)));
    return count;
}

% for name in ("symbolic", "numeric"):
__kernel SLICEABLE void ${name}_sort(${product.operands()},
    __global const int *lists, __global const int *sizes, const int groups,
    ${"__global int *counts" if name == "symbolic" else capture(product.result)})
{
    __local ulong keys[ROOM];        // a term's index, and then its first place
    __local int ends[ROOM];          // of the terms of each of A's entries, within the slot
    __local int b_ends[ROOM];        // where each such entry's line of B ends
    __local int a_firsts[ROOM / ${slots[0]}], a_counts[ROOM / ${slots[0]}];
    __local uint firsts[ROOM / 32];  // a bit for the first term of each index
% if name == "numeric":
    __local element terms[ROOM];
% endif
    const long tasks0 = 0;
% for list, slot in enumerate(slots):
    const long tasks${list + 1} = tasks${list} + CEIL_DIV((long)sizes[${list}], ROOM / ${slot});
% endfor
    for (long task = GROUP_NUMBER; task < tasks${len(slots)}; task += groups) {
        int list = 0, shift = ${slots[0].bit_length() - 1};
        long number = task;
% for list, slot in enumerate(slots[1:], 1):
        if (task >= tasks${list})
            list = ${list}, shift = ${slot.bit_length() - 1}, number = task - tasks${list};
% endfor
        const int slot = 1 << shift, own_lines = MIN(ROOM >> shift, sizes[list] - number * (ROOM >> shift));
        const int used = own_lines * slot;
        __global const int *own = lists + list * lines + number * (ROOM >> shift);
        SYNC;
        EACH_ITEM(r, own_lines) {
            a_firsts[r] = a_pointers[own[r]];
            a_counts[r] = a_pointers[own[r] + 1] - a_firsts[r];
        }
        SYNC;
        EACH_ITEM(e, used)
            if ((e & (slot - 1)) < a_counts[e >> shift]) {
                const int b_line = a_indices[a_firsts[e >> shift] + (e & (slot - 1))];
                b_ends[e] = b_pointers[b_line + 1];
                ends[e] = b_ends[e] - b_pointers[b_line];
            }
        EACH_ITEM(w, ROOM / 32)
            firsts[w] = 0;
        SYNC;
        EACH_ITEM(r, own_lines)
            for (int t = 1; t < a_counts[r]; t++)
                ends[r * slot + t] += ends[r * slot + t - 1];
        SYNC;
        EACH_ITEM(e, used) {
            const int term = e & (slot - 1), entries = a_counts[e >> shift];
            const int entry = count_below_local(ends + e - term, entries, term + 1);
            ulong key = ULONG_MAX;
            if (entry < entries) {
                const int q = b_ends[e - term + entry] - (ends[e - term + entry] - term);
                key = (ulong)b_indices[q] << 32 | e;
% if name == "numeric":
                terms[e] = MAD(ZERO, a_values[a_firsts[e >> shift] + entry], b_values[q]);
% endif
            }
            keys[e] = key;
        }
${group.sort("ulong", "keys", "used", "slot")}
        SYNC;
        EACH_ITEM(e, used)
            if (INDEX(e) >= 0 && (!(e & (slot - 1)) || INDEX(e - 1) != INDEX(e)))
                atomic_or(firsts + e / 32, 1u << e % 32);
        SYNC;
% if name == "symbolic":
        EACH_ITEM(r, own_lines)
            counts[own[r]] = bits_between(firsts, r * slot, (r + 1) * slot);
% else:
        EACH_ITEM(e, used)
            if (firsts[e / 32] >> e % 32 & 1) {
                const int line = own[e >> shift], start = e >> shift << shift, index = INDEX(e);
                element sum = ZERO;
                for (int same = e; same < start + slot && INDEX(same) == index; same++)
                    sum = ADD(sum, terms[(uint)keys[same]]);
                const int place = c_pointers[line] + bits_between(firsts, start, e);
                const element value = FINISHED(sum, line, index);
                c_indices[place] = index;
                c_values[place] = value;
                if (!IS_NONZERO(value))
                    atomic_dec(kept + line);
            }
% endif
    }
}
% endfor
