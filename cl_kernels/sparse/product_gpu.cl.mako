## Sparse × sparse for GPUs. See sparse/product.mako. The lines of C are put on `lists`, [list][lines], by
## their work. The short ones are for product_sort_gpu. Of the others a work-group takes one at a time, and
## all its scratch is local memory.
##
## A line of medium length collects its indices in a hash table and sorts them. A long one marks them in
## a bitmap, a window of indices at a time. Only integers are ever added atomically: for the values, the
## group takes A's entries in turn and spreads along B's line, which must be in order.
##
## `counts` arrives zeroed, and `kept` with the counts. Parameters: dtype, clips, and the short lists' slots.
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

#define HASH_LIST ${len(slots)}
#define DENSE_LIST ${len(slots) + 1}

// `work` becomes the most entries that each line may have.
__kernel void classify(${product.operands()}, const long short_terms, const long medium, __global const int *found,
                       __global int *lists, __global int *sizes, __global int *work)
{
    EACH(line, found && *found ? 0 : lines) {
        long terms = 0;
        for (int p = a_pointers[line]; p < a_pointers[line + 1]; p++)
            terms += b_pointers[a_indices[p] + 1] - b_pointers[a_indices[p]];
        const long slot = MAX(terms, a_pointers[line + 1] - a_pointers[line]);
        work[line] = MIN(terms, length);
        const int list = slot <= short_terms ? ${" + ".join(f"(slot > {most})" for most in slots[:-1])}
                       : work[line] <= medium ? HASH_LIST : DENSE_LIST;
        if (terms > 0)
            lists[list * lines + atomic_inc(sizes + list)] = line;
    }
}

<%def name="schedule()">__global const int *lists, __global const int *sizes, const int groups, const int team</%def>

## Runs its body for this group's share of a list, with `line` set. A's entries are fetched STAGED at a
## time, side by side, so that an item waits only for B's line.
<%def name="each_line(list)">\
    __local int b_firsts[STAGED], b_ends[STAGED];
    __local element factors[STAGED];
    for (long listed = GROUP_NUMBER, all = sizes[${list}]; listed < all; listed += groups) {
        const long line = lists[${list} * lines + listed];
        const long a_first = a_pointers[line], a_count = a_pointers[line + 1] - a_first;
${caller.body()}
    }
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
                uint place = (uint)index * 2654435761u >> 16;
                int before;
                do {  // Mesa 22 miscompiles a loop whose condition has the atomic in it
                    before = atomic_cmpxchg(keys + (place++ & (size - 1)), FREE, index);
                    found += before == FREE;
                } while (before != FREE && before != index);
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
        int zeros = 0;
        EACH_ITEM(i, count) {
            const element value = FINISHED(${sums}[i], line, ${sorted}[i]);
            c_indices[start + i] = ${sorted}[i];
            c_values[start + i] = value;
            zeros += !IS_NONZERO(value);
        }
        if (zeros)
            atomic_sub(kept + line, zeros);
</%def>

// A table that is at most four fifths full. A smaller one is sooner cleared and sorted.
#define TABLE_SIZE(count) MIN(most_size, 1 << (32 - clz((int)((count) + (count) / 4))))

__kernel SLICEABLE void symbolic_hash(${product.operands()}, ${schedule()}, __global const int *work,
                                      __global int *counts, __local int *keys, const int most_size)
{
<%self:each_line list="HASH_LIST">\
        const int size = TABLE_SIZE(work[line]);
${collect()}
        if (found)
            atomic_add(counts + line, found);
</%self:each_line>
}

__kernel SLICEABLE void numeric_hash(${product.operands()}, ${schedule()}, ${product.result()},
                                     __local int *keys, const int most_size, __local element *sums)
{
<%self:each_line list="HASH_LIST">\
        const long start = c_pointers[line], count = c_pointers[line + 1] - start;
        const int size = TABLE_SIZE(count);
${collect()}
${group.sort("int", "keys", "size", "size")}
${add_terms("count_below_local", "keys", "sums", "CLK_LOCAL_MEM_FENCE")}
</%self:each_line>
}

__kernel SLICEABLE void symbolic_dense(${product.operands()}, ${schedule()}, __global int *counts,
                                       __local uint *marks, const int most_size, __local int *beyond)
{
    const int size = most_size;
<%self:each_line list="DENSE_LIST">\
        for (long low = 0; low != FREE; low = *beyond) {
${mark()}
            if (found)
                atomic_add(counts + line, found);
        }
</%self:each_line>
}

__kernel SLICEABLE void numeric_dense(${product.operands()}, ${schedule()}, ${product.result()}, __local uint *marks,
                                      const int most_size, __local int *beyond, __local int *room)
{
    const int size = most_size;
<%self:each_line list="DENSE_LIST">\
        const long start = c_pointers[line], count = c_pointers[line + 1] - start;
        long filled = start;
        for (long low = 0; low != FREE; low = *beyond) {
${mark()}
${group.scan("int", "room", "found", "before", "in_window")}
            long slot = filled + before;
            for (int w = first_word; w < last_word; w++)
                for (uint bits = marks[w]; bits; bits &= bits - 1)
                    c_indices[slot++] = low + 32 * w + LOWEST_BIT(bits);
            filled += in_window;
        }
${add_terms("count_below", "(c_indices + start)", "(c_values + start)", "CLK_GLOBAL_MEM_FENCE")}
</%self:each_line>
}
