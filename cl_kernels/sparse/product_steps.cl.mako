## The steps before and after a sparse product's two passes. See sparse/product.mako.
## A work-item owns a share of the lines. Parameters: family, dtype.
<%namespace name="product" file="/sparse/product.mako"/>
<%namespace name="sparse" file="/sparse/matrix.mako"/>
<%namespace name="group" file="/lib/group.mako"/>
${product.declare(family, dtype, False)}

// Counts each line's multiplications.
__kernel void count_terms(${product.operands()}, __global long *restrict work)
{
    EACH(line, lines) {
        long sum = 0;
        for (int p = a_pointers[line]; p < a_pointers[line + 1]; p++)
            sum += b_pointers[a_indices[p] + 1] - b_pointers[a_indices[p]];
        work[line] = sum;
    }
}

// Estimates how far apart the indices of some lines lie, from the ends of the first lines of B that each takes.
__kernel void sample_spans(${product.operands()}, const long samples, __global int *restrict spans)
{
    EACH(sample, samples) {
        const long line = LINE_OF(a_pointers, lines, SHARE(a_pointers[lines], 2 * sample + 1, 2 * samples));
        int low = INT_MAX, high = 0;
        for (long p = a_pointers[line]; p < MIN(a_pointers[line + 1], a_pointers[line] + 256l); p++) {
            const int first = b_pointers[a_indices[p]], last = b_pointers[a_indices[p] + 1] - 1;
            if (first <= last) {
                low = MIN(low, MIN(b_indices[first], b_indices[last]));
                high = MAX(high, MAX(b_indices[first], b_indices[last]));
            }
        }
        spans[sample] = MAX(high - low, 0);
    }
}

// Whether one of C's entries is kept: by its flag in `stays`, or without those if it is not zero.
#define STAYS(i) (stays ? stays[i] : IS_NONZERO(c_values[i]))
typedef uchar truth;

__kernel void count_kept(${sparse.matrix("c_")}, __global const truth *restrict stays, const long lines, __global int *restrict kept)
{
    EACH(line, lines) {
        int count = 0;
        for (long p = c_pointers[line]; p < c_pointers[line + 1]; p++)
            count += STAYS(p);
        kept[line] = count;
    }
}

// Copies C to D, whose pointers are already made. A line with one more slot ends with its element of `last`.
__kernel void widen(${sparse.matrix("c_")}, ${sparse.matrix("d_", "")}, const long lines, const long length,
                    __global const element *last)
{
    EACH(line, lines)
        for (long p = c_pointers[line], slot = d_pointers[line]; slot < d_pointers[line + 1]; p++, slot++) {
            const int is_new = p == c_pointers[line + 1];
            d_indices[slot] = is_new ? length : c_indices[p];
            d_values[slot] = is_new ? last[line] : c_values[p];
        }
}

// Copies C to D without its zeros. D's pointers are already made.
__kernel void compact(${sparse.matrix("c_")}, ${sparse.matrix("d_", "")}, const long lines,
                      const long entries, __global const truth *restrict stays, __local int *room)
{
% if family == "cpu":
    const long first = count_below(c_pointers, lines, GROUP_FIRST(entries));
    const long last = count_below(c_pointers, lines, GROUP_END(entries));
    // A zero is written too, and then written over: a branch here would be a coin toss.
    for (long i = c_pointers[first], slot = d_pointers[first], end = d_pointers[last]; slot < end; i++) {
        d_indices[slot] = c_indices[i];
        d_values[slot] = c_values[i];
        slot += STAYS(i);
    }
% else:
    for (long line = get_group_id(0); line < lines; line += get_num_groups(0)) {
        long slot = d_pointers[line];
        for (long first = c_pointers[line]; first < c_pointers[line + 1]; first += get_local_size(0)) {
            const long i = first + get_local_id(0);
            const int is_kept = i < c_pointers[line + 1] && STAYS(i);
${group.scan("int", "room", "is_kept", "before", "all")}
            if (is_kept) {
                d_indices[slot + before] = c_indices[i];
                d_values[slot + before] = c_values[i];
            }
            slot += all;
        }
    }
% endif
}

// Writes B in the "m_" form: for each run of indices in one word, the word's number and their bits.
// Without m_pointers, it only counts each line's runs.
__kernel void make_masks(__global const int *b_pointers, __global const int *b_indices, const long b_lines,
                         __global int *counts, __global const int *m_pointers,
                         __global int *m_indices, __global ulong *m_values)
{
    EACH(line, b_lines) {
        long slot = m_pointers ? m_pointers[line] - 1 : 0;
        ulong bits = 0;
        for (long q = b_pointers[line], end = b_pointers[line + 1], word = -1; q < end; q++) {
            const uint index = b_indices[q];
            const int fresh = index / 64 != word;
            slot += fresh;
            word = index / 64;
            if (m_pointers) {
                m_indices[slot] = word;
                m_values[slot] = bits = (fresh ? 0 : bits) | 1ul << index % 64;
            }
        }
        if (!m_pointers)
            counts[line] = slot;
    }
}
