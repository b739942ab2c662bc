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
    EACH(i, entries)
        if (!falls && i > 0 && indices[i - 1] > indices[i])
            falls = pointers[LINE_OF(pointers, lines, i)] != i;
    if (falls)
        atomic_or(found, 1);
}
