## Checks on a matrix's indices. Each kernel sets `found` if it finds what it looks for.
## A work-item owns a share of the entries. Parameters: family, and the C type `index`.
<%namespace name="sparse" file="/sparse/matrix.mako"/>
${sparse.declare(family)}

// Looks for an index outside 0..length. 64-bit indices are also copied to `narrow`.
__kernel void find_stray(__global const ${index} *restrict indices, const long entries, const int length,
                         __global int *restrict narrow, __global int *found)
{
    int stray = 0;
    EACH(i, entries) {
        stray |= (u${index})indices[i] >= (u${index})length;
% if index == "long":
        narrow[i] = indices[i];
% endif
    }
    if (stray)
        atomic_or(found, 1);
}

// Looks for a line whose indices fall.
__kernel void find_disorder(__global const int *pointers, const long lines,
                            __global const int *indices, const long entries, __global int *found)
{
    int falls = 0;
% if family == "cpu":
    // All falls in a run of lines, which are counted in vectors, less those from one line to the next.
    const long first = pointers[GROUP_FIRST(lines)];
    for (long i = first + 1, end = pointers[GROUP_END(lines)]; i < end; i++)
        falls += indices[i - 1] > indices[i];
    EACH(line, lines) {
        const long start = pointers[line];
        if (start > first && start < pointers[line + 1])
            falls -= indices[start - 1] > indices[start];
    }
% else:
    EACH(i, entries)
        if (!falls && i > 0 && indices[i - 1] > indices[i])
            falls = pointers[LINE_OF(pointers, lines, i)] != i;
% endif
    if (falls)
        atomic_or(found, 1);
}
