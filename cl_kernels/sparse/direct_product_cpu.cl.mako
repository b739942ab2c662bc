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
    WORK, CHUNKS, CHUNKS, (__global int *)numbers, SHIFTED, 0, 0, 0, room

<%def name="arguments()">${product.operands()}, __global long *numbers,
    const long room, __global ulong *scratch, ${phases.arguments()}</%def>

// Counts the terms. That count is LONG_MAX if an operand is not sound.
__kernel void count_terms(${product.operands()}, __global long *numbers,
                          const long a_entries, const long b_lines, const long b_entries)
{
    numbers[0] = WORK[0] = 0;
    WORK[lines] = LONG_MAX;
    if (is_sound(a_pointers, a_indices, lines, b_lines, a_entries)
        && is_sound(b_pointers, b_indices, b_lines, length, b_entries)) {
        for (long line = 0, terms = 0, p = 0; line < lines; WORK[++line] = terms)
            #pragma unroll 1
            for (; p < a_pointers[line + 1]; p++)
                terms += b_pointers[a_indices[p] + 1] - b_pointers[a_indices[p]];
        find_shifts(b_pointers, b_indices, b_lines, SHIFTED);
    }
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
    for (long line = 0, i = 0, slot = 0; has_zeros && line < lines; c_pointers[++line] = slot) {
        const long end = c_pointers[line + 1];
        if (slot + kept[line] == end)
            slot = i = end;
        #pragma unroll 1
        for (; i < end; i++) {
            c_indices[slot] = c_indices[i];
            c_values[slot] = c_values[i];
            slot += IS_NONZERO(c_values[i]);
        }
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
