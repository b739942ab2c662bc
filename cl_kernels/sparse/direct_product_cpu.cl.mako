## A whole product in two or three launches, around the passes of product_dense_cpu. Parameters: as there.
##
## A work-item is a thread, and each launch is a few phases (lib/phases.mako). `numbers` has a counter of
## chunks, the running count of terms, and then `shifted`. `scratch` is zero at first. It has every thread's
## marks, then their lists, and then their stamps or sums.
<%namespace name="product" file="/sparse/product.mako"/>
<%namespace name="sparse" file="/sparse/matrix.mako"/>
<%namespace name="phases" file="/lib/phases.mako"/>
<%include file="/sparse/product_dense_cpu.cl.mako"/>
${phases.declare()}
${sparse.soundness("int")}

#define WORK (numbers + 1)
#define SHIFTED ((__global uchar *)(WORK + lines + 1))
#define LISTS ((__global uint *)(scratch + parts * room / 32))
#define AFTER_LISTS (LISTS + parts * room / 32)
#define CHUNKS (parts == 1 ? 1 : 16 * parts)
#define SHARED a_pointers, a_indices, a_values, b_pointers, b_indices, b_values, lines, length, ${"\\"}
    WORK, CHUNKS, CHUNKS, (__global int *)numbers, SHIFTED, m_pointers, m_indices, m_values, room

<%def name="b_masks()">__global int *m_pointers, __global int *m_indices, __global ulong *m_values</%def>
<%def name="arguments()">${product.operands()}, ${b_masks()}, __global long *numbers,
    const long room, __global ulong *scratch, ${phases.arguments()}</%def>

// Counts the terms. That count is LONG_MAX if an operand is not sound. B's `b_entries` are -1 if it is known to be.
// If there is room for them, it also makes B's masks, as product_steps does.
__kernel void count_terms(${product.operands()}, ${b_masks()}, __global long *numbers, const long a_entries, const long b_lines,
                          const long b_entries, ${phases.arguments()})
{
<%phases:each>
        const long first = SHARE(lines, part, parts), end = SHARE(lines, part + 1, parts);
        if (phase == 0 && part == 0) {
            const int are_sound = is_sound(a_pointers, a_indices, lines, b_lines, a_entries)
                                  && (b_entries < 0 || is_sound(b_pointers, b_indices, b_lines, length, b_entries));
            numbers[0] = !are_sound, WORK[0] = 0, WORK[lines] = LONG_MAX;
        } else if (phase == 1 && !numbers[0]) {
            for (long line = first, terms = 0, p = a_pointers[line]; line < end; WORK[++line] = terms)
                #pragma unroll 1
                for (const long stop = a_pointers[line + 1]; p < stop; p++)
                    terms += b_pointers[a_indices[p] + 1] - b_pointers[a_indices[p]];
            for (long line = SHARE(b_lines, part, parts), last = SHARE(b_lines, part + 1, parts); line < last; line++)
                SHIFTED[line] = is_shifted(b_pointers, b_indices, line);
        } else if (phase == 2 && part && !numbers[0]) {
            long before = 0;  // Each part's last line keeps its own sum until the next phase.
            for (int other = 0; other < part; other++)
                before += WORK[SHARE(lines, other + 1, parts)];
            for (long line = first + 1; line < end; line++)
                WORK[line] += before;
        } else if (phase == 3 && part == 0 && !numbers[0]) {
            for (int other = 1; other < parts; other++)
                WORK[SHARE(lines, other + 1, parts)] += WORK[SHARE(lines, other, parts)];
        }
        if (phase == 2 && part == 0 && m_pointers && !numbers[0]) {
            m_pointers[0] = 0;
            for (long line = 0, slot = -1, q = 0; line < b_lines; m_pointers[++line] = slot + 1) {
                ulong bits = 0;
                #pragma unroll 1
                for (long stop = b_pointers[line + 1], word = -1; q < stop; q++) {
                    const uint index = b_indices[q], is_fresh = index / 64 != word;
                    m_indices[slot += is_fresh] = word = index / 64;
                    m_values[slot] = bits = (bits & (is_fresh - 1ul)) | 1ul << index % 64;
                }
            }
        }
</%phases:each>
}

// Fills C's pointers.
__kernel void count_all(${arguments()}, __global int *c_pointers)
{
<%phases:each>
        if (phase == 0) {
            symbolic(SHARED, scratch, LISTS, (__global ushort *)AFTER_LISTS, c_pointers + 1);
        } else if (part == 0) {
            numbers[0] = 0;
            for (long line = 0, sum = 0; line < lines; line++)
                c_pointers[line + 1] = sum += c_pointers[line + 1];
        }
</%phases:each>
}

OUTLINE void drop_zeros(${sparse.matrix("c_", "")}, const long lines, __global const int *kept)
{
    int has_zeros = 0;
    for (long line = 0; line < lines; line++)
        has_zeros |= kept[line] != c_pointers[line + 1] - c_pointers[line];
    // The lines between two that have zeros move together, since a loop for each would cost a wrong guess.
    for (long line = 0, i = 0, dropped = 0, start = 0; has_zeros && line < lines; line++) {
        const long end = c_pointers[line + 1];
        if (kept[line] != end - start || line == lines - 1) {
            for (i = dropped ? i : start; i < start; i++)
                c_indices[i - dropped] = c_indices[i], c_values[i - dropped] = c_values[i];
            #pragma unroll 1
            for (; i < end; i++) {
                c_indices[i - dropped] = c_indices[i], c_values[i - dropped] = c_values[i];
                dropped += !IS_NONZERO(c_values[i]);
            }
        }
        c_pointers[line + 1] = (start = end) - dropped;
    }
}

// Fills C, and drops its zeros in place. Unless its lines were `counted`, it has room for every term.
__kernel void fill_all(${arguments()}, ${sparse.matrix("c_", "")}, __global int *kept, const int counted)
{
<%phases:each>
        if (phase == 0)
            numeric(SHARED, c_pointers, c_indices, c_values, kept, 0, 0, 0, counted, scratch, LISTS,
                    (__global element *)AFTER_LISTS, 0);
        else if (part == 0)
            drop_zeros(c_pointers, c_indices, c_values, lines, kept);
</%phases:each>
}
