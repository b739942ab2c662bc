## Sets `found` if a value is NaN or infinite. Parameters: dtype, family.
<%namespace name="sparse" file="/sparse/matrix.mako"/>
${sparse.declare(family)}
${sparse.number(dtype)}

__kernel void find_infinite(__global const element *restrict values, const long entries, __global int *found)
{
    int any = 0;
    EACH(i, entries)
        any |= !IS_FINITE(values[i]);
    if (any)
        atomic_or(found, 1);
}
