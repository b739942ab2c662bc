## Exclusive prefix sums: starts[i] is the sum of counts[0..i), for i up to and including `size`.
## A work-group owns a span. `add_up` sums each span, and `scan` starts from the spans before its own.
## Parameters: family, and the C type `integer`.
<%namespace name="sparse" file="/sparse/matrix.mako"/>
<%namespace name="group" file="/lib/group.mako"/>
${sparse.declare(family)}

__kernel void add_up(__global const ${integer} *counts, const long size, __global long *spans,
                     __local long *room)
{
    const long end = GROUP_END(size);
    long sum = 0;
    for (long i = GROUP_FIRST(size) + get_local_id(0); i < end; i += get_local_size(0))
        sum += counts[i];
${group.sum("room", "sum")}
    if (get_local_id(0) == 0)
        spans[get_group_id(0)] = room[0];
}

// `total` is the last sum again, in 64 bits, for a caller that must know whether it overflowed.
__kernel void scan(__global const ${integer} *restrict counts, const long size, __global const long *spans,
                   __global ${integer} *restrict starts, __global long *total, __local long *room)
{
    const long end = GROUP_END(size);
    long sum = 0;
    for (long span = get_local_id(0); span < get_group_id(0); span += get_local_size(0))
        sum += spans[span];
% if family == "cpu":
    for (long i = GROUP_FIRST(size); i < end; i++) {
        starts[i] = sum;
        sum += counts[i];
    }
% else:
${group.sum("room", "sum")}
    barrier(CLK_LOCAL_MEM_FENCE);
    sum = room[0];
    for (long first = GROUP_FIRST(size); first < end; first += get_local_size(0)) {
        const long i = first + get_local_id(0), own = i < end ? counts[i] : 0;
${group.scan("long", "room", "own", "before", "all")}
        if (i < end)
            starts[i] = sum + before;
        sum += all;
    }
% endif
    if (get_global_id(0) == get_global_size(0) - 1)
        starts[size] = *total = sum;
}
