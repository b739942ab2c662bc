## Sets a buffer to zero, since the drivers' own command for that fails on some GPUs. The work-items
## take its elements side by side. Parameter: `element`, the C type that they write.

__kernel void clear(__global ${element} *values, const long count)
{
    for (long i = get_global_id(0); i < count; i += get_global_size(0))
        values[i] = 0;
}
