## Sparse × sparse for GPUs. See sparse/product.mako. A work-group owns a line of C, from a
## list of lines of like work, and all its scratch is local memory.
##
## A line with few multiplications collects its indices in a hash table and sorts them. One with many
## marks them in a bitmap, a window of indices at a time. Only integers are ever added atomically: for
## the values, the group takes A's entries in turn and spreads along B's line, which must be in order.
##
## Parameters: dtype, clips.
<%namespace name="product" file="/sparse/product.mako"/>
<%namespace name="sparse" file="/sparse/matrix.mako"/>
<%namespace name="group" file="/lib/group.mako"/>
${product.declare("gpu", dtype, clips)}
${sparse.search("count_below_local", "__local", "int")}
#define FREE INT_MAX
#define ITEM ((int)get_local_id(0))
#define ITEMS ((int)get_local_size(0))
#define EACH_ITEM(i, n) for (long i = ITEM; i < (n); i += ITEMS)
#define STAGED 64
#define SYNC barrier(CLK_LOCAL_MEM_FENCE)

// Puts each line on one of three lists, [list][lines], by how many entries it may have.
__kernel void classify(const long lines, const long length, __global const long *work,
                       const long small, const long medium, __global int *lists, __global int *sizes)
{
    EACH(line, lines) {
        const long most = MIN(work[line], length), list = (most > small) + (most > medium);
        if (most > 0)
            lists[list * lines + atomic_inc(sizes + list)] = line;
    }
}

<%def name="schedule()">__global const int *lists, const long first</%def>
#define OWN_LINE lists[first + get_group_id(0)]

## A's entries are fetched STAGED at a time, side by side, so that an item waits only for B's line.
<%def name="staging()">\
    __local int b_firsts[STAGED], b_ends[STAGED];
    const long a_first = a_pointers[line], a_count = a_pointers[line + 1] - a_first;
</%def>

## Runs its body for each term's `index`, in any order. A `team` of items takes a line of B.
<%def name="each_index()">\
        for (long done = 0; done < a_count; done += STAGED) {
            const int staged = MIN(STAGED, a_count - done);
            SYNC;
            EACH_ITEM(i, staged) {
                const int b_line = a_indices[a_first + done + i];
                b_firsts[i] = b_pointers[b_line];
                b_ends[i] = b_pointers[b_line + 1];
            }
            SYNC;
            for (int p = ITEM / team; p < staged; p += ITEMS / team)
                for (long q = (long)b_firsts[p] + ITEM % team, b_end = b_ends[p]; q < b_end; q += team) {
                    const int index = b_indices[q];
${caller.body()}
                }
        }
</%def>

## Collects the line's indices in `keys`, whose `size` is a power of two. `found` counts this item's.
<%def name="collect()">\
        SYNC;
        EACH_ITEM(i, size)
            keys[i] = FREE;
        SYNC;
        int found = 0;
<%self:each_index>\
                int before;
                for (uint place = (uint)index * 2654435761u >> 16;
                     (before = atomic_cmpxchg(keys + (place & (size - 1)), FREE, index)) != FREE && before != index;)
                    place++;
                found += before == FREE;
</%self:each_index>
</%def>

## Marks the line's indices from `low` on in `marks`, and leaves the least one past them in `beyond`.
## An item then owns the words from `first_word` to `last_word`, with `found` bits among them.
<%def name="mark()">\
        SYNC;
        EACH_ITEM(i, size)
            marks[i] = 0;
        if (ITEM == 0)
            *beyond = FREE;
        SYNC;
        int least = FREE;
<%self:each_index>\
                if (index >= low + 32l * size)
                    least = MIN(least, index);
                else if (index >= low)
                    atomic_or(marks + (index - low) / 32, 1u << (index - low) % 32);
</%self:each_index>
        atomic_min(beyond, least);
        SYNC;
        const int first_word = SHARE(size, ITEM, ITEMS), last_word = SHARE(size, ITEM + 1, ITEMS);
        int found = 0;
        for (int w = first_word; w < last_word; w++)
            found += popcount(marks[w]);
</%def>

## Adds the line's terms into `sums`, at the places that their indices have in `sorted`, and finishes.
## Equal indices in a line of B lie side by side, and the item with the first takes them all.
<%def name="add_terms(search, sorted, sums, fence)">\
        __local element factors[STAGED];
        EACH_ITEM(i, count)
            ${sums}[i] = ZERO;
        for (long entry = 0; entry < a_count; entry++) {
            const int staged = entry % STAGED;
            SYNC;
            EACH_ITEM(i, staged ? 0 : MIN(STAGED, a_count - entry)) {
                const int b_line = a_indices[a_first + entry + i];
                b_firsts[i] = b_pointers[b_line];
                b_ends[i] = b_pointers[b_line + 1];
                factors[i] = a_values[a_first + entry + i];
            }
            barrier(CLK_LOCAL_MEM_FENCE | ${fence});
            const long b_first = b_firsts[staged], b_end = b_ends[staged];
            for (long q = b_first + ITEM; q < b_end; q += ITEMS) {
                const int index = b_indices[q];
                if (q == b_first || b_indices[q - 1] != index) {
                    const long place = ${search}(${sorted}, count, index);
                    element sum = ${sums}[place];
                    long same = q;
                    do
                        sum = MAD(sum, factors[staged], b_values[same]);
                    while (++same < b_end && b_indices[same] == index);
                    ${sums}[place] = sum;
                }
            }
        }
        barrier(${fence});
        int nonzeros = 0;
        EACH_ITEM(i, count) {
            const element value = FINISHED(${sums}[i], line, ${sorted}[i]);
            c_indices[start + i] = ${sorted}[i];
            c_values[start + i] = value;
            nonzeros += IS_NONZERO(value);
        }
        if (nonzeros)
            atomic_add(kept + line, nonzeros);
</%def>

// `counts` and `kept` arrive zeroed.
__kernel void symbolic_hash(${product.operands()}, ${schedule()}, const int team, __global int *counts,
                            __local int *keys, const int size)
{
    const long line = OWN_LINE;
${staging()}
${collect()}
    if (found)
        atomic_add(counts + line, found);
}

__kernel void numeric_hash(${product.operands()}, ${schedule()}, const int team, ${product.result()},
                           __local int *keys, const int most_size, __local element *sums)
{
    const long line = OWN_LINE, start = c_pointers[line], count = c_pointers[line + 1] - start;
    // The count is known by now, and a smaller table is sooner sorted.
    const int size = MIN(most_size, 1 << (32 - clz((int)(count + count / 4))));
${staging()}
${collect()}
    // A bitonic sort, which leaves the free places last.
    for (int run = 2, reach = 1; run <= size; run *= reach == 1 ? 2 : 1, reach = reach == 1 ? run / 2 : reach / 2) {
        SYNC;
        for (int pair = ITEM; pair < size / 2; pair += ITEMS) {
            const int i = 2 * pair - (pair & (reach - 1)), x = keys[i], y = keys[i + reach];
            if ((x > y) == !(i & run)) {
                keys[i] = y;
                keys[i + reach] = x;
            }
        }
    }
${add_terms("count_below_local", "keys", "sums", "CLK_LOCAL_MEM_FENCE")}
}

__kernel void symbolic_dense(${product.operands()}, ${schedule()}, const int team, __global int *counts,
                             __local uint *marks, const int size, __local int *beyond)
{
    const long line = OWN_LINE;
${staging()}
    for (long low = 0; low != FREE; low = *beyond) {
${mark()}
        if (found)
            atomic_add(counts + line, found);
    }
}

__kernel void numeric_dense(${product.operands()}, ${schedule()}, const int team, ${product.result()},
                            __local uint *marks, const int size, __local int *beyond, __local int *room)
{
    const long line = OWN_LINE, start = c_pointers[line], count = c_pointers[line + 1] - start;
${staging()}
    long filled = start;
    for (long low = 0; low != FREE; low = *beyond) {
${mark()}
${group.scan("int", "room", "found", "before", "all")}
        long slot = filled + before;
        for (int w = first_word; w < last_word; w++)
            for (uint bits = marks[w]; bits; bits &= bits - 1)
                c_indices[slot++] = low + 32 * w + LOWEST_BIT(bits);
        filled += all;
    }
${add_terms("count_below", "(c_indices + start)", "(c_values + start)", "CLK_GLOBAL_MEM_FENCE")}
}
