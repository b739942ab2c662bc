## Checks a small matrix in one launch of one work-item. Parameter: the C type `index` of its arrays.
<%namespace name="sparse" file="/sparse/matrix.mako"/>
${sparse.declare("cpu")}
${sparse.soundness(index)}

__kernel void check(__global const ${index} *pointers, __global const ${index} *indices,
                    const long lines, const long length, const long entries, __global int *sound)
{
    *sound = is_sound(pointers, indices, lines, length, entries);
}
